#include "recipes/scans.h"

namespace tensorferry {

// Each step combines an element with the one `distance` before it, and doubles the distance.
Value running_combination(Builder& b, Value x, int64_t axis, const Attributes& attrs, Value neutral,
                          const std::function<Value(Value, Value)>& combine) {
  axis = normalize_axis(axis, x.rank());
  const Dim size = x.dim(axis);
  const auto shifted = [&](Value y, const Dim& distance) {
    const Dims none(x.rank(), 0);
    Dims margin = none;
    margin[axis] = distance;
    const Value moved = attrs.flag("reverse") ? b.slice_axis(b.pad(y, none, margin, neutral), axis, distance, INT64_MAX)
                                              : b.slice_axis(b.pad(y, margin, none, neutral), axis, 0, size);
    return b.assume(moved, x.shape());
  };
  Value result = attrs.flag("exclusive") ? shifted(x, 1) : x;
  constexpr int64_t kLongestUnrolled = 8;
  if (size.is_static() && size.value() <= kLongestUnrolled) {
    for (int64_t distance = 1; distance < size.value(); distance *= 2)
      result = combine(result, shifted(result, distance));
    return result;
  }
  const auto step = [&](const Values& state) {
    return Values{combine(state[0], shifted(state[0], b.sizes(state[1])[0])), b.mul(state[1], 2)};
  };
  const auto is_unfinished = [&](const Values& state) { return b.less(state[1], b.dim(size)); };
  return b.assume(b.while_loop({result, b.dim(1)}, is_unfinished, step)[0], x.shape());
}

Value picked_classes(Builder& b, Value chances, Value fractions, DType dtype) {
  const Value sums = b.op(Op::kCumSum, {chances, b.dim(1)});
  const Value targets = b.mul(fractions, b.slice_axis(sums, 1, -1, INT64_MAX));
  return b.reduce(Op::kReduceSum, b.cast(b.less_equal(b.unsqueeze(sums, {1}), b.unsqueeze(targets, {2})), dtype), {2});
}

Value range_by_multiplying(Builder& b, Value start, Value limit, Value step) {
  const Value count = b.cast(b.op(Op::kCeil, {b.abs(b.div(b.sub(limit, start), step))}), DType::kI64);
  return b.add(b.mul(b.iota(b.sizes(count).at(0), start.dtype()), step), start);
}

}  // namespace tensorferry
