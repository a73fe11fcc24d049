#include "recipes/windows.h"

namespace tensorferry {
namespace {

// Leaves `gap` fillers after every element of an axis, the last included.
Value spread(Builder& b, Value x, int64_t axis, const Dim& gap, Operand filler) {
  Dims after(x.rank() + 1, 0);
  after[axis + 1] = gap;
  Dims shape = x.shape();
  shape[axis] = shape[axis] * (gap + 1);
  return b.reshape(b.pad(b.unsqueeze(x, {axis + 1}), Dims(after.size(), 0), after, filler), shape);
}

void check_padding_count(const Dims& list, int64_t count) {
  if (std::ssize(list) != count) refuse("it has {} paddings in place of {}", list.size(), count);
}

}  // namespace

Padding Padding::from_pairs(const Dims& pairs, int64_t rank) {
  check_padding_count(pairs, 2 * rank);
  Padding padding{.interior = Dims(rank, 0)};
  for (int64_t i = 0; i < rank; ++i) {
    padding.low.push_back(pairs[2 * i]);
    padding.high.push_back(pairs[2 * i + 1]);
  }
  return padding;
}

// It pads first and cuts afterwards, since a cut may reach into the padding of the other side.
Value padded(Builder& b, Value x, const Padding& padding, Operand filler) {
  const int64_t rank = x.rank();
  for (const Dims& list : {padding.low, padding.high, padding.interior}) check_padding_count(list, rank);
  Dims before, after, shape, starts, ends;
  Ints cut_axes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim& gap = padding.interior[axis];
    if (provably_less_equal(gap, -1)) refuse("its interior padding is negative");
    const Dim inner = gap == 0 ? x.dim(axis) : max(x.dim(axis) * (gap + 1) - gap, 0);
    if (gap != 0 && x.dim(axis) != inner) x = spread(b, x, axis, gap, filler);
    const Dim high = padding.high[axis] + inner - x.dim(axis);
    shape.push_back(inner + padding.low[axis] + padding.high[axis]);
    before.push_back(max(padding.low[axis], 0));
    after.push_back(max(high, 0));
    if (before.back() == padding.low[axis] && after.back() == high) continue;
    cut_axes.push_back(axis);
    starts.push_back(max(-padding.low[axis], 0));
    ends.push_back(starts.back() + max(shape.back(), 0));
  }
  if (contains(x.shape(), 0)) return b.full(shape, filler, x.dtype());
  return rank == 0 ? x : b.assume(b.slice(b.pad(x, before, after, filler), cut_axes, starts, ends), shape);
}

Dim window_count(const Dim& size, const Dim& window, int64_t stride, int64_t dilation) {
  if (stride < 1 || dilation < 1) refuse("it has a stride or dilation below 1");
  return max(floor_div(size - (window - 1) * dilation - 1, stride) + 1, 0);
}

Value unfolded(Builder& b, Value x, int64_t axis, const Dim& window, int64_t stride, int64_t dilation) {
  const Value starts = b.mul(b.unsqueeze(b.iota(window_count(x.dim(axis), window, stride, dilation)), {1}), stride);
  return b.gather(x, b.add(starts, b.mul(b.iota(window), dilation)), axis);
}

Value groups_to_second_axis(Builder& b, Value x, int64_t groups) {
  if (groups == 1) return x;
  const Dim each = floor_div(x.dim(0), groups);
  const Dims rest = sublist(x.shape(), 2);
  const Ints swap = concatenated({1, 0}, axis_range(2, x.rank() + 1));
  const Value split = b.reshape(x, concatenated({groups, each, x.dim(1)}, rest));
  return b.reshape(b.transpose(split, swap), concatenated({each, x.dim(1) * groups}, rest));
}

Value transposed_kernel(Builder& b, Value kernel, int64_t groups) {
  const Ints spatial = axis_range(2, kernel.rank());
  return b.transpose(groups_to_second_axis(b, b.reverse(kernel, spatial), groups), concatenated({1, 0}, spatial));
}

Value sums_of_neighbours(Builder& b, Value x, int64_t radius) {
  const Value index = b.iota(x.dim(-1));
  const Value distance = b.abs(b.sub(b.unsqueeze(index, {1}), index));
  return b.matmul(x, b.cast(b.less_equal(distance, radius), x.dtype()));
}

}  // namespace tensorferry
