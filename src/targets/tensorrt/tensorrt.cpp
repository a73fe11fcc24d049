// The documented limits of TensorRT.
#include "targets/tensorrt/tensorrt.h"
#include "targets/legalise.h"
#include "targets/limits.h"
#include "targets/onnxruntime/onnxruntime.h"

namespace tensorferry::tensorrt {
namespace {

bool carries_changing_shape(const Node& loop) {
  for (size_t i = 2; i < loop.inputs().size(); ++i) {
    const Value start = loop.input(i);
    const Value carried = loop.region(0).arguments()[i];
    if (!start.has_rank() || !carried.has_rank() || start.shape() != carried.shape()) return true;
  }
  return false;
}

bool scans_without_count(const Node& loop) {
  if (loop.outputs().size() + 2 == loop.inputs().size()) return false;
  const Value count = loop.optional_input(0);
  return !count || count.uniform() >= static_cast<double>(INT32_MAX) || loop.region(0).results()[0].uniform() != 1.0;
}

bool computes_in_uint8(const Node& node) {
  const auto is_end = [](const Use& use) { return use.node->is_terminator(); };
  return std::any_of(node.outputs().begin(), node.outputs().end(), [&](Value y) {
    return y.dtype() == DType::kU8 && (node.op != Op::kCast || !std::all_of(y.uses().begin(), y.uses().end(), is_end));
  });
}

bool has_zero_point(const Node& node) { return node.optional_input(2) && node.input(2).uniform() != 0.0; }

bool is_batch_first(const Node& node) { return node.attrs.flag("layout"); }

Ops lacking_operators() {
  using enum Op::Id;
  return {kAffineGrid,    kBitShift,   kBitwiseAnd, kBitwiseNot,
          kBitwiseOr,     kBitwiseXor, kCompress,   kDynamicQuantizeLinear,
          kMatMulInteger, kMaxRoiPool, kMaxUnpool,  kUnique};
}

std::vector<Limit> limits() {
  return {
      {{Op::kQuantizeLinear}, has_zero_point, "a zero point other than 0", "pass --dequantize"},
      {{Op::kDequantizeLinear}, has_zero_point, "a zero point other than 0", "pass --dequantize"},
      {{}, computes_in_uint8, "uint8 inside a model"},
      {{Op::kCumSum}, [](const Node& n) { return varies(n.input(1)); }, "a computed axis"},
      {{Op::kPad}, [](const Node& n) { return varies(n.optional_input(3)); }, "computed axes"},
      {{Op::kTopK}, [](const Node& n) { return n.input(1).uniform() >= 3840.0; }, "a K of 3840 or more"},
      {{Op::kResize}, [](const Node& n) { return n.attrs.text("mode", "") == "cubic"; }, "cubic resizing"},
      {{Op::kResize}, [](const Node& n) { return n.attrs.flag("antialias"); }, "antialiasing"},
      {{Op::kLSTM}, is_batch_first, "the batch-first layout"},
      {{Op::kLoop}, carries_changing_shape, "a carried value whose shape may change", kFixSizes},
      {{Op::kLoop}, scans_without_count, "scan outputs of a loop that may end early"},
  };
}

}  // namespace

Target target(Release release) {
  Target t = compiler_target("tensorrt", "TensorRT", {Evidence::kDocuments, "10.1"});
  t.release = release;
  t.newest_opset = 20;
  t.narrows_float64 = true;
  t.lacking = concatenated(t.lacking, lacking_operators());
  t.limits = concatenated(t.limits, limits());
  onnxruntime::presume_like_kernels(t);
  return t;
}

}  // namespace tensorferry::tensorrt
