// What OpenVINO does not load, or computes wrongly, and that has no other spelling here.
#include "targets/limits.h"

#include <unordered_set>

#include "ops/operators.h"
#include "ops/window_attributes.h"
#include "targets/openvino/faults.h"

namespace tensorferry::openvino {
namespace {

bool lacks_rank(const Node& node) {
  if (std::ranges::any_of(node.inputs(), [](Value x) { return x && x.is_blocked(); })) return false;
  return has_value(node, [](const Type& type) { return type.is_tensor() && !type.shape; });
}

bool gives_output(const Node& node, DType dtype) {
  const auto is_result = [](const Use& use) { return use.node->is_terminator() && !use.node->graph()->owner(); };
  return std::ranges::any_of(node.outputs(),
                             [&](Value y) { return y.dtype() == dtype && std::ranges::any_of(y.uses(), is_result); });
}

// It also clamps an infinite input to the largest float32.
bool shows_float64(const Node& node) {
  const auto is_double_input = [](Value x) {
    return x && x.dtype() == DType::kF64 && !x.constant() && !x.producer() && !x.graph()->owner();
  };
  return gives_output(node, DType::kF64) || (node.op == Op::kIsInf && is_double_input(node.input(0)));
}

// Indices and ids fit 32 bits. Numbers that go from an input through arithmetic to an output need not.
bool returns_int64_arithmetic(const Node& node) {
  if (!gives_output(node, DType::kI64)) return false;
  std::unordered_set<Value, ValueHash> seen[2];
  std::vector<std::pair<const Node*, bool>> pending = {{&node, false}};
  while (!pending.empty()) {
    const auto [user, was_computed] = pending.back();
    pending.pop_back();
    const bool computes = (is_broadcasting(user->op) && user->op != Op::kWhere) || is_layer(user->op) ||
                          user->op.is(Op::kAbs, Op::kClip, Op::kCumSum, Op::kNeg, Op::kRelu);
    if (!computes && !moves_elements(user->op)) continue;
    const bool is_computed = was_computed || computes;
    for (const Value x : computes ? user->inputs() : Values{user->input(0)}) {
      if (!x || x.constant() || x.dtype() != DType::kI64 || !seen[is_computed].insert(x).second) continue;
      if (x.producer()) pending.emplace_back(x.producer(), is_computed);
      if (!x.producer() && is_computed) return true;
    }
  }
  return false;
}

// A constant is clamped to int32. That does no harm to a bound, or to the ends of int64, which stand for no bound.
bool has_long_constant(const Node& node) {
  using enum Op::Id;

  if (node.op.is(kClip, kLoop, kMax, kMin, kNonMaxSuppression, kSlice)) return false;
  const bool may_pass_bounds = node.op.is(kConcat, kWhere);
  return std::ranges::any_of(node.inputs(), [&](Value x) {
    if (!x || !x.constant() || (x.dtype() != DType::kI64 && x.dtype() != DType::kU32)) return false;
    const Facts facts = ValueFacts().of(x);
    return (facts.low < INT32_MIN || facts.high > INT32_MAX) && !(may_pass_bounds && facts.magnitude() > kNoBound);
  });
}

bool has_uint64(const Node& node) {
  return has_value(node, [](const Type& type) { return type.dtype == DType::kU64; });
}

bool has_short_levels(const Node& quantizer) {
  return has_value(quantizer, [](const Type& type) { return is_integer(type.dtype) && bit_width(type.dtype) == 16; });
}

bool is_on_integers(const Node& node) { return is_integer(node.input(0).dtype()); }

bool has_odd_kernel(const Node& convolution) {
  constexpr int64_t kMostAxes = 5;
  return convolution.input(1).rank() > kMostAxes || !static_values(convolution.input(1).shape());
}

// It counts a last window that starts in the padding, and LpPool scales the ones that reach beyond it.
bool rounds_windows_up_wrongly(const Node& pool) {
  if (!pool.attrs.flag("ceil_mode")) return false;
  const Ints& kernel = pool.attrs.ints("kernel_shape");
  const WindowAttributes window(pool.attrs, kernel.size());
  for (size_t i = 0; i < kernel.size() && !window.same(); ++i) {
    const auto axis = static_cast<int64_t>(i) + 2;
    const Dim reach = window.reach(i, kernel[i]);
    const Dim covered = (pool.output().dim(axis) - 1) * window.strides[i] + reach;
    const bool all_start_inside = provably_less_equal(window.strides[i] + window.pads[i + kernel.size()], reach);
    if (!all_start_inside && !provably_less_equal(pool.input(0).dim(axis) + window.padding(i), covered)) return true;
  }
  return pool.op == Op::kLpPool;
}

bool has_odd_sampling(const Node& resize) {
  const std::string transformation = resize.attrs.text("coordinate_transformation_mode", "");
  return transformation == "tf_crop_and_resize" || transformation == "half_pixel_symmetric" ||
         resize.attrs.flag("antialias") || resize.attrs.flag("exclude_outside") ||
         resize.attrs.text("keep_aspect_ratio_policy", "stretch") != "stretch";
}

// Where the sizes vary, it gives no error, and leaves the result unwritten.
bool resizes_other_axes(const Node& resize) {
  const Value x = resize.input(0);
  const auto changes = [&](int64_t axis) { return resize.output().dim(axis) != x.dim(axis); };
  if (x.rank() < 4) return false;
  const bool may_be_channels_last = resize.attrs.text("mode", "") != "cubic" && !changes(-1);
  return x.rank() > 5 || changes(0) || (changes(1) && !may_be_channels_last);
}

}  // namespace

std::vector<Limit> limits() {
  using enum Op::Id;
  return {
      {{}, lacks_rank, "a tensor of unknown rank", "give the inputs their shapes with --inputs"},
      {{}, shows_float64, "float64 results, since it computes in float32", "export the model in float32"},
      {{}, returns_int64_arithmetic, "arithmetic from an int64 input to an output, since it keeps 32 bits", kUseInt32},
      {{}, has_long_constant, "a constant beyond int32", kUseInt32},
      {{}, has_uint64, "uint64, since it keeps 32 bits", kUseInt32},
      {{kEinsum, kPow, kReduceL1, kReduceL2, kReduceMean, kReduceSumSquare},
       is_on_integers,
       "this operator on integers, since it computes in float32"},
      {{kSqueeze, kUnsqueeze}, [](const Node& n) { return varies(n.optional_input(1)); }, "computed axes"},
      {{kPad}, [](const Node& n) { return n.attrs.text("mode", "") == "wrap"; }, "a Pad that both cuts and wraps"},
      {{kDequantizeLinear, kQuantizeLinear}, has_short_levels, "quantization to 16 bits by a computed scale"},
      {{kConv, kConvTranspose}, has_odd_kernel, "a kernel whose size varies, or that has over three axes"},
      {{kLpPool, kMaxPool}, rounds_windows_up_wrongly, "the last window of this pool with ceil_mode"},
      {{kResize}, has_odd_sampling, "a Resize that crops, antialiases, keeps the aspect ratio or excludes the outside"},
      {{kResize}, resizes_other_axes, "a Resize that may change the batch or the channels", kFixSizes},
      {{kGridSample}, [](const Node& n) { return n.input(0).rank() != 4; }, "a GridSample of volumes"},
      {{kNonMaxSuppression},
       [](const Node& n) { return !varies(n.input(0)) && !varies(n.input(1)); },
       "the suppression of constant boxes"},
  };
}

}  // namespace tensorferry::openvino
