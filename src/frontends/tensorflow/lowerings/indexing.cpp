#include "frontends/tensorflow/lowerings/indexing.h"

#include "ops/exact.h"

namespace tensorferry::tf {
namespace {

Value strides_of(Builder& b, const Dims& shape) {
  Dims strides;
  for (int64_t i = 0; i < std::ssize(shape); ++i) strides.push_back(product(sublist(shape, i + 1)));
  return b.dims(strides);
}

Value strides_of(Builder& b, Value shape) {
  if (shape.elements()) return strides_of(b, b.sizes(shape));
  const Value index = b.iota(shape.dim(0));
  return b.reduce(Op::kReduceProd, b.where(b.greater(index, b.unsqueeze(index, {1})), shape, 1), {1});
}

}  // namespace

Value along_rows(Builder& b, Value vector, Value x) {
  if (x.has_rank()) return b.unsqueeze(vector, axis_range(1, x.rank()));
  const Value ones = b.fill(b.sub(b.shape_of(b.shape_of(x)), 1), b.dim(1));
  return b.reshape_to(vector, b.concat({b.shape_of(vector), ones}, 0));
}

Value scatter_rows(Builder& b, Value base, Value ids, Value updates, std::string_view reduction) {
  const Value spread = b.expand(along_rows(b, as_int64(b, ids), updates), b.shape_of(updates));
  if (reduction == "none") return b.op(Op::kScatterElements, {base, spread, updates});
  const Attributes attrs = {{"reduction", reduction}};
  const bool picks = reduction == "max" || reduction == "min";
  return b.op(Op::kScatterElements, {base, spread, updates}, picks ? exact(attrs) : attrs);
}

Value occurrences(Builder& b, Value ids, const Dim& count) {
  return scatter_rows(b, b.full({count}, 0, DType::kI64), ids, b.full({ids.dim(0)}, 1, DType::kI64), "add");
}

Dim count_covering(Builder& b, Value ids) {
  const Value all = b.concat({as_int64(b, flatten(b, ids)), b.ints({-1})}, 0);
  return size_from(b, b.add(b.reduce(Op::kReduceMax, all, {0}, true), 1));
}

Value true_positions(Builder& b, Value flags) {
  const auto known = flags.constant_ints();
  if (!known) return b.squeeze(b.op(Op::kNonZero, {b.assume_rank(flags, 1)}), {0});
  Ints found = axis_range(0, std::ssize(*known));
  std::erase_if(found, [&](int64_t i) { return (*known)[i] == 0; });
  return b.ints(found);
}

Value true_coordinates(Builder& b, Value flags) {
  if (flags.has_rank() && flags.rank() == 0) return b.full({size_from(b, as_int64(b, flags)), 0}, 0, DType::kI64);
  if (flags.constant()) return coordinates_of(b, true_positions(b, flatten(b, flags)), flags.shape());
  return b.transpose(b.op(Op::kNonZero, {flags}), {1, 0});
}

Values compacted_rows(Builder& b, Value matrix, Value is_kept) {
  const Value found = true_coordinates(b, is_kept);
  const Value columns =
      b.op(Op::kGatherND, {b.op(Op::kCumSum, {as_int64(b, is_kept), b.dim(1)}, {{"exclusive", 1}}), found});
  return {b.stack({b.gather(found, 0, 1), columns}, 1), b.op(Op::kGatherND, {matrix, found}),
          b.dims({matrix.dim(0), count_covering(b, columns)})};
}

Value sorting_order(Builder& b, Value keys) {
  if (keys.dim(0) == 0) return b.ints({});
  return b.op_with_outputs(Op::kTopK, 2, {keys, b.dims({keys.dim(0)})}, {{"largest", 0}})[1];
}

Value linear_positions(Builder& b, Value coordinates, const Dims& shape) {
  if (shape.empty()) return b.full(sublist(coordinates.shape(), 0, -1), 0, DType::kI64);
  return b.reduce(Op::kReduceSum, b.mul(as_int64(b, coordinates), strides_of(b, shape)), {coordinates.rank() - 1});
}

Value linear_positions(Builder& b, Value coordinates, Value shape) {
  return b.reduce(Op::kReduceSum, b.mul(as_int64(b, coordinates), strides_of(b, shape)), {-1});
}

Value coordinates_of(Builder& b, Value linear, const Dims& shape) { return coordinates_of(b, linear, b.dims(shape)); }

Value coordinates_of(Builder& b, Value linear, Value shape) {
  return b.mod(b.div(b.unsqueeze(linear, {-1}), b.max(strides_of(b, shape), 1)), b.max(shape, 1));
}

Value splits_from_lengths(Builder& b, Value lengths) {
  return b.op(Op::kCumSum, {b.concat({b.ints({0}), as_int64(b, lengths)}, 0), b.dim(0)});
}

Value lengths_from_splits(Builder& b, Value splits) {
  splits = as_int64(b, b.assume_rank(splits, 1));
  const Value ends = b.slice_axis(splits, 0, 1, INT64_MAX);
  return b.sub(ends, b.assume(b.slice_axis(splits, 0, 0, -1), ends.shape()));
}

// A value's row is the number of rows that end at or before it.
Value rows_from_splits(Builder& b, Value splits, const Dim& count) {
  const Value ends = b.slice_axis(b.assume_rank(splits, 1), 0, 1, INT64_MAX);
  return b.slice_axis(b.op(Op::kCumSum, {occurrences(b, ends, count + 1), b.dim(0)}), 0, 0, count);
}

}  // namespace tensorferry::tf
