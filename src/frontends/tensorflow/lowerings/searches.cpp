// Operators that find, deduplicate or decode elements.
#include "frontends/tensorflow/lowerings/indexing.h"
#include "frontends/tensorflow/lowerings/tables.h"

namespace tensorferry::tf {
namespace {

Value where(Builder& b, Value x) { return true_coordinates(b, b.cast(x, DType::kBool)); }

// The distinct elements or slices, where each occurs first, which of them each one is, and how often each occurs.
Values find_distinct(Builder& b, Value x, std::optional<int64_t> axis) {
  Attributes attrs = {{"sorted", 0}};
  if (axis) attrs.set("axis", *axis);
  const Values found = b.op_with_outputs(Op::kUnique, 4, {x}, attrs);
  const Value firsts = b.assume_rank(found[1], 1);
  return {found[0], firsts, b.assume(found[2], {x.dim(axis.value_or(0))}), b.assume(found[3], firsts.shape())};
}

Values unique(Builder& b, const SourceOp& op) {
  const Value axes = op.optional_input(1);
  if (axes && !static_length(axes)) refuse("whether it has an axis must be known before the model runs");
  const auto along = [&](Value x, std::optional<int64_t> axis) {
    const Values found = find_distinct(b, x, axis);
    const DType dtype = op.attrs.dtype("out_idx");
    return Values{axis ? b.gather(x, found[1], *axis) : found[0], b.cast(found[2], dtype), b.cast(found[3], dtype)};
  };
  const Value x = op.input(0);
  if (!axes || static_length(axes) == 0 || (x.has_rank() && x.rank() == 1))
    return along(b.assume_rank(x, 1), std::nullopt);
  return for_axis(b, axes, x, [&](int64_t axis) { return along(x, axis); });
}

// Numbered in the order of their first occurrence, the elements of y come before all that only x has.
Values list_difference(Builder& b, const SourceOp& op) {
  const Value x = b.assume_rank(op.input(0), 1);
  const Value y = b.assume_rank(op.input(1), 1);
  const Values found = find_distinct(b, b.concat({y, x}, 0), std::nullopt);
  const Value first_seen = b.gather(found[1], b.slice_axis(found[2], 0, y.dim(0), INT64_MAX));
  const Value kept = true_positions(b, b.greater_equal(first_seen, b.dim(y.dim(0))));
  return {b.gather(x, kept), b.cast(kept, op.attrs.dtype("out_idx"))};
}

// Each row of the last axis is a set. Numbering all elements in sorted order turns a set into a row of flags.
Values set_operation(Builder& b, const SourceOp& op) {
  const auto [x, y] = op.first<2>();
  const Dims groups = sublist(x.shape(), 0, -1);
  const Dim count = product(groups);
  const Value both = b.reshape(b.concat({x, y}, -1), {count, x.dim(-1) + y.dim(-1)});
  const Values sorted = b.op_with_outputs(Op::kUnique, 3, {flatten(b, both)});
  const Value elements = b.assume_rank(sorted[0], 1);
  const Values numbers = b.split(b.reshape(sorted[2], both.shape()), 1, {x.dim(-1), y.dim(-1)});
  const auto members = [&](Value set) {
    const Value none = b.full({count, elements.dim(0)}, 0, DType::kBool);
    return b.op(Op::kScatterElements, {none, set, b.full(set.shape(), 1, DType::kBool)}, {{"axis", 1}});
  };
  const std::string& kind = op.attrs.text("set_operation");
  const Value in_x = kind == "b-a" ? b.logical_not(members(numbers[0])) : members(numbers[0]);
  const Value in_y = kind == "a-b" ? b.logical_not(members(numbers[1])) : members(numbers[1]);
  const Value kept = kind == "union" ? b.logical_or(in_x, in_y) : b.logical_and(in_x, in_y);
  const Values sets = compacted_rows(b, b.broadcast_to(elements, {count, elements.dim(0)}), kept);
  if (groups.size() == 1) return sets;
  const Value indices =
      b.concat({coordinates_of(b, b.gather(sets[0], 0, 1), groups), b.slice_axis(sets[0], 1, 1, 2)}, 1);
  return {indices, sets[1], b.dims(concatenated(groups, {b.sizes(sets[2])[1]}))};
}

// A binary search for all values at once: each step advances those whose probe still lies before them.
Values search_sorted(Builder& b, const SourceOp& op) {
  const Value sorted = b.assume_rank(op.input(0), 2);
  const Value values = b.assume_rank(op.input(1), 2);
  const Value size = b.dim(sorted.dim(1));
  const Value start = b.full(values.shape(), 0, DType::kI64);
  const auto halve = [&](const Values& state) {
    const Value step = b.div(b.add(state[1], 1), 2);
    const Value next = b.add(state[0], step);
    const Value probe = b.op(Op::kGatherElements, {sorted, b.sub(b.min(next, size), 1)}, {{"axis", 1}});
    const Value is_before = op.op == "LowerBound" ? b.less(probe, values) : b.logical_not(b.less(values, probe));
    return Values{b.where(b.logical_and(is_before, b.less_equal(next, size)), next, state[0]), b.sub(state[1], step)};
  };
  const Values found = b.while_loop(
      {start, size}, [&](const Values& state) { return b.greater(state[1], 0); }, halve);
  return {b.cast(b.assume(found[0], values.shape()), op.attrs.dtype("out_type"))};
}

// A value on a boundary belongs to the upper bucket, and NaN to the last.
Values bucketize(Builder& b, const SourceOp& op) {
  const Floats& boundaries = op.attrs.reals("boundaries");
  const Value x = b.cast(op.input(0), op.input(0).dtype() == DType::kF64 ? DType::kF64 : DType::kF32);
  const Value limits = b.constant(Tensor::from_floats(x.dtype(), {std::ssize(boundaries)}, boundaries));
  const Value above = b.cast(b.less(b.unsqueeze(x, {-1}), limits), DType::kI32);
  return {b.sub(boundaries.size(), b.reduce(Op::kReduceSum, above, {-1}))};
}

}  // namespace

LoweringTable search_lowerings() {
  return {
      {"Bucketize", bucketize},

      {"DenseToDenseSetOperation", set_operation},
      {"ListDiff", list_difference},
      {"LowerBound", search_sorted},
      {"Unique", unique},
      {"UniqueV2", unique},
      {"UniqueWithCounts", unique},
      {"UniqueWithCountsV2", unique},
      {"UpperBound", search_sorted},
      {"Where", unary<where>},
  };
}

}  // namespace tensorferry::tf
