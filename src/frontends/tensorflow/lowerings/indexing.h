// Scattering and selecting rows, which segments, sparse and ragged tensors are all built on.
#pragma once

#include "frontends/tensorflow/lowerings/operands.h"

namespace tensorferry::tf {

/// Combines row i of `updates` into row `ids[i]` of `base`, in order. `reduction` is ONNX's: none, add, mul, max, min.
Value scatter_rows(Builder& b, Value base, Value ids, Value updates, std::string_view reduction);
/// How often each number below `count` occurs in `ids`, as int64.
Value occurrences(Builder& b, Value ids, const Dim& count);
/// One more than the largest element, and 0 if there is none.
Dim count_covering(Builder& b, Value ids);
/// The positions at which a vector of flags is true.
Value true_positions(Builder& b, Value flags);
/// [count, rank]: the coordinates at which a tensor of flags is true, in row-major order.
Value true_coordinates(Builder& b, Value flags);
/// The kept elements of a matrix, moved to the left in each row, as a sparse tensor: coordinates, values and shape.
Values compacted_rows(Builder& b, Value matrix, Value is_kept);
/// The order that sorts a vector; equal elements keep theirs.
Value sorting_order(Builder& b, Value keys);
/// From [..., rank] coordinates to row-major positions in a tensor of this shape, and back.
Value linear_positions(Builder& b, Value coordinates, const Dims& shape);
Value coordinates_of(Builder& b, Value linear, const Dims& shape);
/// The same for a shape whose length may vary.
Value linear_positions(Builder& b, Value coordinates, Value shape);
Value coordinates_of(Builder& b, Value linear, Value shape);
/// 0 and the running sums of the lengths.
Value splits_from_lengths(Builder& b, Value lengths);
Value lengths_from_splits(Builder& b, Value splits);
/// For each of the `count` values that the splits divide, its row.
Value rows_from_splits(Builder& b, Value splits, const Dim& count);
/// A vector with axes of size 1 behind it, so that it broadcasts along the rows of `x`.
Value along_rows(Builder& b, Value vector, Value x);

}  // namespace tensorferry::tf
