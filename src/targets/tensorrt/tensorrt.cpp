// What TensorRT takes. The newest release is tried in its RTX edition, and older ones follow their documents.
#include "targets/tensorrt/tensorrt.h"

#include "ops/operators.h"
#include "targets/integer_types.h"
#include "targets/limits.h"
#include "targets/onnxruntime/onnxruntime.h"
#include "targets/single_precision.h"
#include "targets/tensorrt/faults.h"

namespace tensorferry::tensorrt {
namespace {

constexpr Release kFirstWithBfloat16 = {9, 2};
constexpr Release kFirstWithInt64 = {10, 0};
constexpr Release kFirstWithOpset24 = {10, 15};

int newest_opset_of(Release release) {
  return release >= kFirstWithOpset24 ? 24 : release >= kFirstWithInt64 ? 20 : release >= kFirstWithBfloat16 ? 19 : 17;
}

void add_kernel_types(Target& t) {
  using enum DType;
  using enum Op::Id;
  const Ops takes_any = {kCast, kDequantizeLinear, kIdentity, kQuantizeLinear};
  const Ops lacks_bfloat16 = {kCelu, kDeformConv, kGridSample, kHardSwish, kLpNormalization,
                              kMish, kNonZero,    kRange,      kRoiAlign,  kShrink};
  const Ops lacks_integers = {kEinsum, kErf, kGemm, kMatMul, kMaxPool, kNonZero, kPRelu, kRelu, kResize};
  // A Where of bools parses, and then some models do not build.
  const Ops lacks_bool = {kDepthToSpace, kEqual,           kNonZero,   kPad,          kReduceMax, kReduceMin,
                          kResize,       kScatterElements, kScatterND, kSpaceToDepth, kWhere};
  for (int id = 0; is_standard(static_cast<Op::Id>(id)); ++id) {
    const auto op = static_cast<Op::Id>(id);
    if (contains(takes_any, op)) continue;
    t.add_kernels({op}, {kF32});
    if (op != kRange && op != kCelu) t.add_kernels({op}, {kF16});
    if (t.release >= kFirstWithBfloat16 && !contains(lacks_bfloat16, op)) t.add_kernels({op}, {kBF16});
    if (!contains(lacks_integers, op)) t.add_kernels({op}, {kI32, kI64});
    if (!contains(lacks_bool, op)) t.add_kernels({op}, {kBool});
  }
}

Ops lacking_operators(Release release) {
  using enum Op::Id;
  // Its Attention builds only for some types and sizes. It fuses the decomposition where it can, and runs it anywhere.
  const Ops always = {kAffineGrid,    kAttention,  kBitShift,
                      kBitwiseAnd,    kBitwiseNot, kBitwiseOr,
                      kBitwiseXor,    kCompress,   kDynamicQuantizeLinear,
                      kMatMulInteger, kMaxRoiPool, kMaxUnpool,
                      kTensorScatter, kUnique};
  return release >= kFirstWithInt64 ? always : concatenated(always, {kHardmax});
}

// Sizes that only have other names, as those of a state and of its input do, are taken to be equal.
bool carries_changing_shape(const Node& loop) {
  for (size_t i = 2; i < loop.inputs().size(); ++i) {
    const Value start = loop.input(i);
    const Value carried = loop.region(0).arguments()[i];
    const Value next = loop.region(0).results()[i - 1];
    if (!start.has_rank() || !carried.has_rank() || !next.has_rank()) return true;
    for (int64_t axis = 0; axis < start.rank(); ++axis) {
      const Dim& size = next.dim(axis);
      const bool is_renamed = size.as_atom() && !start.dim(axis).is_static() &&
                              (size.is_global() || size.as_atom()->kind == Atom::Kind::kBroadcast);
      if (start.dim(axis) != carried.dim(axis) && !is_renamed) return true;
    }
  }
  return false;
}

template <DType... Lacking>
bool has_type(const Node& node) {
  return has_value(node, [](const Type& type) { return ((type.dtype == Lacking) || ...); });
}

bool has_inner_bytes(const Node& node) {
  const auto is_end = [](const Use& use) { return use.node->is_terminator() && !use.node->graph()->owner(); };
  return std::ranges::any_of(
      node.outputs(), [&](Value y) { return y.dtype() == DType::kU8 && !std::ranges::all_of(y.uses(), is_end); });
}

bool returns_constant_bytes(const Node& identity) {
  return identity.input(0).constant() && has_type<DType::kI8, DType::kU8>(identity);
}

bool reads_size_of_branch(const Node& shape) {
  const Value x = shape.input(0);
  if (!x.produced_by(Op::kIf) || !x.has_rank()) return false;
  const auto is_named = [](const Dim& size) { return size.is_global() && !size.is_static(); };
  return !std::ranges::all_of(x.shape(), &Dim::is_global) && std::ranges::any_of(x.shape(), is_named);
}

bool has_no_rank(const Node& node) {
  return has_value(node, [](const Type& type) { return type.is_tensor() && !type.shape; });
}

bool has_too_many_axes(const Node& node) {
  return has_value(node, [](const Type& type) { return type.shape && type.shape->size() > 8; });
}

bool has_dilated_window(const Node& pool) { return element_count(pool.attrs.ints("dilations", {})) != 1; }
bool has_many_spatial_axes(const Node& node) { return node.input(0).has_rank() && node.input(0).rank() > 5; }

bool has_other_coordinates(const Node& resize) {
  const std::string mode = resize.attrs.text("coordinate_transformation_mode", "");
  return mode == "tf_crop_and_resize" || mode == "half_pixel_symmetric" ||
         resize.attrs.text("keep_aspect_ratio_policy", "stretch") != "stretch";
}

bool has_unlike_directions(const Node& layer) {
  const Strings activations = layer.attrs.has("activations") ? layer.attrs.texts("activations") : Strings();
  const auto half = std::ssize(activations) / 2;
  return layer.attrs.text("direction", "") == "bidirectional" &&
         sublist(activations, 0, half) != sublist(activations, half);
}

bool needs_64_bits(const Node& node) {
  return !node.op.is(Op::kSlice, Op::kClip, Op::kLoop) && std::ranges::any_of(node.inputs(), [](Value x) {
    const bool is_small = x && x.dtype() == DType::kI64 && x.constant() && x.constant()->count() <= kSmallTensor;
    return is_small &&
           std::ranges::any_of(x.constant()->ints(), [](int64_t n) { return n < INT32_MIN || n > INT32_MAX; });
  });
}

std::vector<Limit> limits(Release release) {
  using enum DType;
  using enum Op::Id;
  const Ops pools = {kAveragePool, kLpPool, kMaxPool};
  const Ops recurrent = {kGRU, kLSTM, kRNN};
  std::vector<Limit> rows = {
      {{}, has_type<kF64>, "float64", "export the model in float32"},
      {{},
       has_type<kI16, kU16, kU32, kU64, kU4, kI2, kU2>,
       "an input or output of this integer type",
       "export the model with int32 there; for a JAX key, take an int32 seed or the noise itself"},
      {{}, has_type<kF8E4M3FNUZ, kF8E5M2, kF8E5M2FNUZ>, "this type of 8-bit floats"},
      {{}, has_inner_bytes, "uint8 inside a model"},
      {{}, has_late_size, "a size that changes in a loop, or that an input of floats or bools gives"},
      {{kIf}, is_inner_branch_of_any_size, "a branch inside a branch on sizes that vary", kFixSizes},
      {{kIdentity}, returns_constant_bytes, "a constant output of bytes"},
      {{kShape}, reads_size_of_branch, "a size that a branch decides, beside sizes that vary", kFixSizes},
      {{kConv, kConvTranspose},
       [](const Node& n) { return !n.input(1).has_rank() || !static_values(n.input(1).shape()); },
       "a kernel whose size varies",
       kFixSizes},
      {{kLpPool, kGlobalLpPool}, [](const Node& n) { return n.attrs.integer("p", 2) > 2; }, "this norm"},
      {{}, has_no_rank, "a tensor of unknown rank", kFixSizes},
      {{}, has_too_many_axes, "more than 8 axes"},
      {concatenated(pools, {kConv, kConvTranspose}), has_many_spatial_axes, "windows of more than 3 axes"},
      {pools, has_dilated_window, "dilations in a pool"},
      {{kCumSum}, [](const Node& n) { return varies(n.input(1)); }, "computed axes"},
      {{kSqueeze, kUnsqueeze}, [](const Node& n) { return varies(n.optional_input(1)); }, "computed axes"},
      {{kPad, kSlice}, [](const Node& n) { return varies(n.optional_input(3)); }, "computed axes"},
      {{kOneHot}, [](const Node& n) { return varies(n.input(1)); }, "a computed depth"},
      {{kDropout},
       [](const Node& n) { return n.optional_input(2) && n.input(2).uniform() != 0.0; },
       "dropout in training"},
      {{kLRN},
       [](const Node& n) { return n.attrs.integer("size") % 2 == 0 || n.attrs.integer("size") > 15; },
       "this size of LRN"},
      {{kLayerNormalization},
       [](const Node& n) { return n.outputs().size() > 1; },
       "the statistics of a normalization"},
      {{kResize}, [](const Node& n) { return n.attrs.flag("antialias"); }, "antialiasing"},
      {{kResize}, has_other_coordinates, "this way of resizing"},
      {recurrent, [](const Node& n) { return n.attrs.flag("layout") || n.attrs.flag("input_forget"); },
       "this form of a recurrent layer"},
      {recurrent, has_unlike_directions, "other activations in each direction"},
      {{kLoop}, carries_changing_shape, "a carried value whose shape may change"},
      {{kLoop}, scans_without_count, "scan outputs of a loop without a count"},
  };
  if (release < kFirstWithBfloat16)
    rows.push_back({{}, has_type<kBF16>, "bfloat16", "export the model in float16 or float32"});
  if (release < kFirstWithInt64) {
    rows.push_back({{},
                    needs_64_bits,
                    "integers of more than 32 bits, which random bits need",
                    "export the model with its noise as an input"});
  }
  return rows;
}

}  // namespace

Target target(Release release) {
  Target t = compiler_target("tensorrt", "TensorRT", kDocumented);
  t.release = release;
  t.newest_opset = newest_opset_of(release);
  t.lacking = concatenated(t.lacking, lacking_operators(release));
  if (release >= kFirstWithOpset24) std::erase(t.lacking, Op::kSTFT);
  t.limits = concatenated(t.limits, limits(release));
  add_kernel_types(t);
  onnxruntime::presume_open_corners(t);
  for (const auto family : {control_flow_faults, product_faults, quantization_faults, selection_faults})
    t.add_faults(family());
  t.add_faults({{"other integers and bits", kShown, {}, CuredIn{"plain-integers"}},
                {"float64", kDocumented, {}, CuredIn{"single-precision"}}});
  t.composites = attention_spellings();
  // It fuses a quantizer only with the dequantizer right behind it.
  std::erase_if(t.spellings, [](const RewriteRule& rule) { return rule.name.ends_with(" integers"); });
  t.early_passes = {{"single-precision", in_single_precision}};
  t.late_passes = {{"symmetric-quantizers", with_symmetric_quantizers},
                   {"plain-integers", with_plain_integers},
                   {"control-flow", with_simple_control_flow}};
  return t;
}

}  // namespace tensorferry::tensorrt
