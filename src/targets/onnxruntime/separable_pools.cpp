// Pools that ONNX Runtime has no kernel for, as one reduction for each axis. windows.cpp has the rarer forms.
#include <cmath>

#include "ops/infer.h"
#include "targets/onnxruntime/faults.h"
#include "targets/windows.h"

namespace tensorferry::onnxruntime {
namespace {

// Whether padding counts like any element, so that each axis can be pooled on its own.
bool is_separable(const Node& pool) {
  const Value x = pool.input(0);
  return x.has_rank() && is_float(x.dtype()) && pool.outputs().size() == 1 && !pool.attrs.flag("ceil_mode") &&
         (pool.op == Op::kMaxPool || pool.attrs.flag("count_include_pad"));
}

bool is_separable_over_many_axes(const Node& pool) {
  return is_separable(pool) && pool.attrs.ints("kernel_shape").size() > kMostPooledAxes;
}

// MaxPool has a kernel for float64, but its guards for NaN and -inf take more nodes than these reductions.
bool is_separable_in_float64(const Node& pool) {
  return is_separable(pool) && pool.input(0).dtype() == DType::kF64 &&
         (pool.op == Op::kAveragePool || is_marked_exact(pool));
}

struct Slide {
  int64_t axis;
  Dim taps, low, high;
  int64_t stride, dilation;
};

// Reductions take any layout, and minima too. So they go in front of what made `x` fit for a pool, which then cancels
// with what follows the pool.
Value reduce_slides(Builder& b, Op reduction, Value x, std::vector<Slide> slides, const Attributes& marks) {
  if (const Node* negation = x.produced_by(Op::kNeg); negation && reduction == Op::kReduceMax) {
    return b.neg(reduce_slides(b, Op::kReduceMin, negation->input(0), slides, marks));
  }
  if (const Node* transpose = x.produced_by(Op::kTranspose); transpose && transpose->input(0).has_rank()) {
    const Ints perm = transpose_permutation(call_of(*transpose));
    for (Slide& slide : slides) slide.axis = perm[slide.axis];
    return b.transpose(reduce_slides(b, reduction, transpose->input(0), slides, marks), perm);
  }
  if (const Node* unsqueeze = x.produced_by(Op::kUnsqueeze); unsqueeze && unsqueeze->input(0).has_rank()) {
    const Ints added = unsqueeze->input(1).constant_ints().value_or(axis_range(0, x.rank()));
    const Ints kept = other_axes(added, x.rank());
    const auto is_kept = [&](const Slide& slide) { return contains(kept, slide.axis); };
    if (!slides.empty() && std::ranges::all_of(slides, is_kept)) {
      for (Slide& slide : slides) slide.axis = std::ranges::find(kept, slide.axis) - kept.begin();
      return b.unsqueeze(reduce_slides(b, reduction, unsqueeze->input(0), slides, marks), added);
    }
  }
  Padding padding{Dims(x.rank(), 0), Dims(x.rank(), 0), Dims(x.rank(), 0)};
  for (const Slide& slide : slides) {
    padding.low[slide.axis] = slide.low;
    padding.high[slide.axis] = slide.high;
  }
  x = padded(b, x, padding, reduction == Op::kReduceSum ? 0 : reduction == Op::kReduceMin ? INFINITY : -INFINITY);
  for (const Slide& slide : slides) {
    const Value taps = unfolded(b, x, slide.axis, slide.taps, slide.stride, slide.dilation);
    x = reduce_with_attributes(b, reduction, taps, {slide.axis + 1}, false, marks);
  }
  return x;
}

Values pool_axis_by_axis(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const Dims kernel = to_dims(call.attrs.ints("kernel_shape"));
  const WindowAttributes window(call.attrs, kernel.size());
  const Padding padding = padding_of(window, x, kernel);
  std::vector<Slide> slides;
  for (int64_t i = 0; i < std::ssize(kernel); ++i) {
    const Slide slide{
        i + 2, kernel[i], padding.low[i + 2], padding.high[i + 2], window.strides[i], window.dilations[i]};
    if (slide.taps != 1 || slide.stride != 1 || slide.low != 0 || slide.high != 0) slides.push_back(slide);
  }
  if (call.op == Op::kMaxPool) return {reduce_slides(b, Op::kReduceMax, x, slides, call.attrs)};
  return {b.div(reduce_slides(b, Op::kReduceSum, x, slides, {}), product(kernel).value())};
}

}  // namespace

Faults separable_pool_faults() {
  const Ops pools = {Op::kAveragePool, Op::kMaxPool};
  return {
      {"pools of four axes", kShown, pools, BeforeOptimising{is_separable_over_many_axes, pool_axis_by_axis}},
      {"pools of float64", kShown, pools, BeforeOptimising{is_separable_in_float64, pool_axis_by_axis}},
  };
}

}  // namespace tensorferry::onnxruntime
