// Ragged tensors, which are flat values with one vector of row splits for each ragged axis.
#include "frontends/tensorflow/lowerings/indexing.h"
#include "frontends/tensorflow/lowerings/tables.h"

namespace tensorferry::tf {
namespace {

// Rows of these lengths, laid end to end.
struct Rows {
  Value splits;
  /// For each value: its row, and its position in that row.
  Value row, column;
};

Rows rows_of(Builder& b, Value splits, const Dim& count) {
  splits = as_int64(b, b.assume_rank(splits, 1));
  const Value row = b.assume(rows_from_splits(b, splits, count), {count});
  return {splits, row, b.sub(b.iota(count), b.gather(splits, row))};
}

Rows rows_of(Builder& b, Value splits) {
  return rows_of(b, splits, size_from(b, b.gather(b.assume_rank(splits, 1), -1)));
}

Values ragged_range(Builder& b, const SourceOp& op) {
  const Value shape = b.shape_of(flatten(b, b.add(b.add(op.input(0), op.input(1)), op.input(2))));
  const Value starts = b.expand(op.input(0), shape);
  const Value steps = b.expand(op.input(2), shape);
  const auto rounded_up = [&](Value step) {
    const Value span = b.sub(as_int64(b, op.input(1)), as_int64(b, starts));
    return b.div(b.add(span, b.sub(step, b.op(Op::kSign, {step}))), step);
  };
  const Value lengths = is_float(steps.dtype()) ? b.op(Op::kCeil, {b.div(b.sub(op.input(1), starts), steps)})
                                                : rounded_up(as_int64(b, steps));
  const Rows rows = rows_of(b, splits_from_lengths(b, b.max(lengths, 0)));
  const Value values =
      b.add(b.gather(starts, rows.row), b.mul(b.cast(rows.column, steps.dtype()), b.gather(steps, rows.row)));
  return {b.cast(rows.splits, op.attrs.dtype("Tsplits")), values};
}

// The rows chosen on one level choose those on the next, and at last the values.
Values ragged_gather(Builder& b, const SourceOp& op) {
  const Value indices = op.input(op.inputs.size() - 1);
  const DType dtype = op.attrs.dtype("Tsplits");
  Values results;
  for (int64_t axis = 1; axis < indices.rank(); ++axis) {
    const Value boundaries = b.iota(product(sublist(indices.shape(), 0, axis)) + 1);
    results.push_back(b.cast(b.mul(boundaries, b.dim(indices.dim(axis))), dtype));
  }
  Value chosen = as_int64(b, flatten(b, indices));
  for (const Value splits : sublist(op.inputs, 0, -2)) {
    const Rows rows = rows_of(b, splits_from_lengths(b, b.gather(lengths_from_splits(b, splits), chosen)));
    results.push_back(b.cast(rows.splits, dtype));
    chosen = b.add(b.gather(b.gather(as_int64(b, splits), chosen), rows.row), rows.column);
  }
  results.push_back(b.gather(op.input(op.inputs.size() - 2), chosen));
  return results;
}

// The coordinates of each flat value in the dense tensor, and the least shape that holds them all.
struct Placement {
  Value coordinates;
  Dims shape;

  Placement(Builder& b, const Dim& rows) : coordinates(positions(b, rows, 1)), shape{rows} {}
  void descend(Builder& b, const Rows& rows) {
    coordinates = b.concat({b.gather(coordinates, rows.row), b.unsqueeze(rows.column, {1})}, 1);
    shape.push_back(count_covering(b, rows.column));
  }
};

Values ragged_to_sparse(Builder& b, const SourceOp& op) {
  const Value values = op.input(op.inputs.size() - 1);
  Placement placement(b, b.assume_rank(op.input(0), 1).dim(0) - 1);
  for (size_t i = 0; i + 1 < op.inputs.size(); ++i) {
    const bool is_last = i + 2 == op.inputs.size();
    placement.descend(b, rows_of(b, op.input(i), size_along(b, op.input(i + 1), 0) - (is_last ? 0 : 1)));
  }
  Value coordinates = placement.coordinates;
  const Dims inner = sublist(values.shape(), 1);
  if (!inner.empty()) {
    const Value places = coordinates_of(b, b.iota(product(values.shape())), values.shape());
    coordinates = b.concat({b.gather(coordinates, b.gather(places, 0, 1)), b.slice_axis(places, 1, 1, INT64_MAX)}, 1);
  }
  return {coordinates, flatten(b, values), b.dims(concatenated(placement.shape, inner))};
}

Placement placement_of(Builder& b, const SourceOp& op) {
  const Strings& kinds = op.attrs.texts("row_partition_types");
  if (kinds.empty()) refuse("it has no row partition");
  const bool has_count = kinds[0] == "FIRST_DIM_SIZE";
  Placement placement(b, has_count ? size_from(b, op.input(3)) : b.assume_rank(op.input(3), 1).dim(0) - 1);
  for (size_t i = has_count ? 1 : 0; i < kinds.size(); ++i) {
    const Value partition = as_int64(b, b.assume_rank(op.input(3 + i), 1));
    if (kinds[i] == "ROW_SPLITS") {
      const bool is_last = i + 1 == kinds.size();
      placement.descend(b, is_last ? rows_of(b, partition, size_along(b, op.input(1), 0)) : rows_of(b, partition));
    } else if (kinds[i] == "VALUE_ROWIDS") {
      const Value splits = splits_from_lengths(b, occurrences(b, partition, placement.coordinates.dim(0)));
      placement.descend(b, {splits, partition, b.sub(b.iota(partition.dim(0)), b.gather(splits, partition))});
    } else {
      refuse("its rows are partitioned by {}", quote(kinds[i]));
    }
  }
  return placement;
}

// The shape may cut rows short or leave sizes open with -1. What is cut off goes to one more row, which is dropped.
Values ragged_to_dense(Builder& b, const SourceOp& op) {
  const auto [given_shape, values, filler] = op.first<3>();
  const Placement placement = placement_of(b, op);
  Dims outer = placement.shape;
  const Dims given = given_shape.rank() == 0 ? Dims() : sublist(b.integers(given_shape), 0, std::ssize(outer));
  for (size_t i = 0; i < given.size(); ++i) outer[i] = max(given[i], 0) + one_if_positive(-given[i]) * outer[i];
  const Dims inner = sublist(values.shape(), 1);
  if (outer == placement.shape)
    return {b.op(Op::kScatterND, {b.broadcast_to(filler, concatenated(outer, inner)), placement.coordinates, values})};
  const Dim count = product(outer);
  const Value is_cut = emit(b, "Any", {b.greater_equal(placement.coordinates, b.dims(outer)), b.dim(1)});
  const Value places = b.where(is_cut, b.dim(count), linear_positions(b, placement.coordinates, outer));
  const Value dense = scatter_rows(b, b.broadcast_to(filler, concatenated({count + 1}, inner)), places, values, "none");
  return {b.reshape(b.slice_axis(dense, 0, 0, count), concatenated(outer, inner))};
}

}  // namespace

LoweringTable ragged_lowerings() {
  return {
      {"RaggedGather", ragged_gather},
      {"RaggedRange", ragged_range},
      {"RaggedTensorToSparse", ragged_to_sparse},
      {"RaggedTensorToTensor", ragged_to_dense},
  };
}

}  // namespace tensorferry::tf
