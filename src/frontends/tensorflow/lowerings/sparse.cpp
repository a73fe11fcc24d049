// Sparse tensors, which are a matrix of coordinates, a vector of values and a shape.
#include "frontends/tensorflow/lowerings/indexing.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/complex.h"

namespace tensorferry::tf {
namespace {

struct Sparse {
  Value coordinates, values;
  Dims shape;

  Sparse(Builder& b, Value given_coordinates, Value given_values, Value given_shape)
      : coordinates(as_int64(b, b.assume_rank(given_coordinates, 2))),
        values(b.assume_rank(given_values, 1)),
        shape(static_length(given_shape) ? b.sizes(given_shape)
                                         : sizes_from(b, given_shape, coordinates.dim(1).value())) {}
  Sparse(Builder& b, const SourceOp& op) : Sparse(b, op.input(0), op.input(1), op.input(2)) {}

  Value places(Builder& b) const { return linear_positions(b, coordinates, shape); }
  Value added_to(Builder& b, Value dense) const {
    return b.reshape(scatter_rows(b, flatten(b, dense), places(b), values, "add"), shape);
  }
  Values picked(Builder& b, Value entries) const {
    return {b.gather(coordinates, entries), b.gather(values, entries), b.dims(shape)};
  }
};

Values sparse_to_dense(Builder& b, const SourceOp& op) {
  auto [coordinates, given_shape, values, filler] = op.first<4>();
  if (coordinates.rank() < 2) coordinates = b.unsqueeze(flatten(b, coordinates), {1});
  const Sparse sparse(b, coordinates, b.broadcast_to(values, {coordinates.dim(0)}), given_shape);
  const Value base = b.broadcast_to(as_scalar(b, filler), sparse.shape);
  return {emit(b, "TensorScatterUpdate",
               {base, b.assume(sparse.coordinates, {Dim::unknown(), std::ssize(sparse.shape)}), sparse.values})};
}

Values sparse_reshape(Builder& b, const SourceOp& op) {
  const Value old_shape = b.assume_rank(op.input(1), 1);
  const Value given = b.assume_rank(op.input(2), 1);
  const auto size_of = [&](Value shape) { return b.reduce(Op::kReduceProd, shape, {0}); };
  const Value shape = b.where(b.less(given, 0), b.div(size_of(old_shape), b.max(b.abs(size_of(given)), 1)), given);
  return {coordinates_of(b, linear_positions(b, b.assume_rank(op.input(0), 2), old_shape), shape), shape};
}

Values reorder(Builder& b, const SourceOp& op) {
  const Sparse sparse(b, op);
  return sparse.picked(b, sorting_order(b, sparse.places(b)));
}

// Each empty row gets an entry in its first column, and the entries are then ordered by row.
Values fill_empty_rows(Builder& b, const SourceOp& op) {
  Sparse sparse(b, op);
  if (sparse.shape.empty()) refuse("its tensor has no rows");
  const Dim count = size_along(b, sparse.values, 0);
  const Value is_empty = b.equal(occurrences(b, b.gather(sparse.coordinates, 0, 1), sparse.shape[0]), 0);
  const Value added = b.pad(true_coordinates(b, is_empty), {0, 0}, {0, std::ssize(sparse.shape) - 1});
  sparse.coordinates = b.concat({sparse.coordinates, added}, 0);
  sparse.values = b.concat({sparse.values, b.broadcast_to(as_scalar(b, op.input(3)), {added.dim(0)})}, 0);
  const Value order = sorting_order(b, b.gather(sparse.coordinates, 0, 1));
  const Values filled = sparse.picked(b, order);
  return {filled[0], filled[1], is_empty, b.slice_axis(emit(b, "InvertPermutation", {order}), 0, 0, count)};
}

Values sparse_slice(Builder& b, const SourceOp& op) {
  Sparse sparse(b, op);
  const Dims starts = sizes_from(b, op.input(3), std::ssize(sparse.shape));
  const Dims sizes = sizes_from(b, op.input(4), std::ssize(sparse.shape));
  for (size_t i = 0; i < starts.size(); ++i) sparse.shape[i] = min(max(sparse.shape[i] - starts[i], 0), sizes[i]);
  sparse.coordinates = b.sub(sparse.coordinates, b.dims(starts));
  const Value inside = b.logical_and(b.greater(sparse.coordinates, -1), b.less(sparse.coordinates, b.dims(sizes)));
  return sparse.picked(b, true_positions(b, emit(b, "All", {inside, b.dim(1)})));
}

Values sparse_concat(Builder& b, const SourceOp& op) {
  const size_t count = op.inputs.size() / 3;
  Sparse all(b, op.input(0), op.input(count), op.input(2 * count));
  const int64_t axis = normalize_axis(op.attrs.integer("concat_dim"), std::ssize(all.shape));
  for (size_t i = 1; i < count; ++i) {
    const Sparse part(b, op.input(i), op.input(count + i), op.input(2 * count + i));
    Dims offset(all.shape.size(), 0);
    offset[axis] = all.shape[axis];
    all.coordinates = b.concat({all.coordinates, b.add(part.coordinates, b.dims(offset))}, 0);
    all.values = b.concat({all.values, part.values}, 0);
    all.shape[axis] = all.shape[axis] + pick(part.shape, {axis})[0];
  }
  return all.picked(b, sorting_order(b, all.places(b)));
}

Values add_to_dense(Builder& b, const SourceOp& op) { return {Sparse(b, op).added_to(b, op.input(3))}; }

// Groups equal row-major positions.
struct Groups {
  /// The distinct positions in order, and which of them each entry has.
  Value places, ids;

  Groups(Builder& b, Value all) {
    const Values found = b.op_with_outputs(Op::kUnique, 3, {all});
    places = b.assume_rank(found[0], 1);
    ids = b.assume(found[2], all.shape());
  }

  /// `reduction` is add or max.
  Value combined(Builder& b, Value values, std::string_view reduction) const {
    const Value neutral = reduction == "add" ? b.scalar(0, values.dtype()) : lowest(b, values.dtype());
    return scatter_rows(b, b.broadcast_to(neutral, places.shape()), ids, values, reduction);
  }
};

// Only stored entries count, and a group without any gives 0.
template <Name Reduction>
Values sparse_reduce(Builder& b, const SourceOp& op) {
  const Sparse sparse(b, op);
  const int64_t rank = std::ssize(sparse.shape);
  const Value is_kept = b.equal(amounts_by_axis(b, op.input(3), b.dim(1), rank), 0);
  Value shape = b.where(is_kept, b.dims(sparse.shape), 1);
  const Groups groups(b, linear_positions(b, b.where(is_kept, sparse.coordinates, 0), shape));
  const Value values = groups.combined(b, sparse.values, Reduction);
  const Dim count = product(b.sizes(shape));
  if (!op.attrs.flag("keep_dims")) shape = b.gather(shape, true_positions(b, is_kept));
  if (op.op.ends_with("Sparse")) return {coordinates_of(b, groups.places, shape), values, shape};
  return {b.reshape_to(scatter_rows(b, b.full({count}, 0, values.dtype()), groups.places, values, "none"), shape)};
}

// Over the stored entries of each row. The results come in row-major order, whatever that of the entries.
Values sparse_softmax(Builder& b, const SourceOp& op) {
  const Sparse sparse(b, op);
  if (sparse.shape.empty()) refuse("its tensor has no rows");
  const Value order = sorting_order(b, sparse.places(b));
  const Groups rows(b, b.div(b.gather(sparse.places(b), order), b.dim(sparse.shape.back())));
  const Value x = b.gather(sparse.values, order);
  const Value powers = b.exp(b.sub(x, b.gather(rows.combined(b, x, "max"), rows.ids)));
  return {b.div(powers, b.gather(rows.combined(b, powers, "add"), rows.ids))};
}

// An entry that only one operand has meets 0. A sum of two entries is dropped if it is below the threshold.
template <Name OpName>
Values combine(Builder& b, const SourceOp& op) {
  const Sparse x(b, op);
  const Sparse y(b, op.input(3), op.input(4), op.input(2));
  const Groups both(b, b.concat({x.places(b), y.places(b)}, 0));
  const Values ids = b.split(both.ids, 0, {x.coordinates.dim(0), y.coordinates.dim(0)});
  const Value zeros = b.full(both.places.shape(), 0, x.values.dtype());
  const Value values = b.op(OpName.text, {scatter_rows(b, zeros, ids[0], x.values, "none"),
                                          scatter_rows(b, zeros, ids[1], y.values, "none")});
  const Sparse result(b, coordinates_of(b, both.places, x.shape), values, b.dims(x.shape));
  if (!op.optional_input(6)) return {result.coordinates, result.values};
  const Value is_single = b.equal(occurrences(b, both.ids, both.places.dim(0)), 1);
  const Value is_large = b.greater_equal(b.abs(values), as_scalar(b, op.input(6)));
  return result.picked(b, true_positions(b, b.logical_or(is_single, is_large)));
}

// The first parts are one longer where the size does not divide.
Values sparse_split(Builder& b, const SourceOp& op) {
  const Sparse sparse(b, op.input(1), op.input(2), op.input(3));
  const int64_t count = op.attrs.integer("num_split");
  if (count < 1) refuse("it splits into {} parts", count);
  const int64_t axis = normalize_axis(constant_integer(op, 0, "axis"), std::ssize(sparse.shape));
  Dims starts(sparse.shape.size(), 0);
  Dims sizes = sparse.shape;
  Values results(3 * count);
  for (int64_t i = 0; i < count; ++i) {
    sizes[axis] = ceil_div(sparse.shape[axis] - i, count);
    const Values part =
        emit_all(b, "SparseSlice", {op.input(1), op.input(2), op.input(3), b.dims(starts), b.dims(sizes)});
    for (int64_t j = 0; j < 3; ++j) results[j * count + i] = part[j];
    starts[axis] = starts[axis] + sizes[axis];
  }
  return results;
}

// The rows of a ragged tensor are those of a sparse one with a single axis.
Values fill_empty_ragged_rows(Builder& b, const SourceOp& op) {
  const Value coordinates = b.unsqueeze(b.assume_rank(op.input(0), 1), {1});
  Values filled =
      emit_all(b, "SparseFillEmptyRows", {coordinates, op.input(1), b.reshape(op.input(2), {1}), op.input(3)});
  filled[0] = b.squeeze(filled[0], {1});
  return filled;
}

// The dense operand broadcasts to the sparse one, and is read only where that has entries.
template <Name OpName>
Values combine_with_dense(Builder& b, const SourceOp& op) {
  const Sparse sparse(b, op);
  const Value dense = op.input(3);
  const Dims shape =
      concatenated(Dims(std::max<int64_t>(std::ssize(sparse.shape) - dense.rank(), 0), 1), dense.shape());
  const Value places = linear_positions(b, b.min(sparse.coordinates, b.sub(b.dims(shape), 1)), shape);
  return {b.op(OpName.text, {sparse.values, b.gather(flatten(b, dense), places)})};
}

Values multiply_by_dense(Builder& b, const SourceOp& op) {
  const Sparse sparse(b, op.input(0), op.input(1), b.reshape(op.input(2), {2}));
  const bool transposed = op.attrs.flag("adjoint_a");
  Value dense = b.assume_rank(op.input(3), 2);
  if (op.attrs.flag("adjoint_b")) dense = conjugate(b, b.transpose(dense, {1, 0}));
  const Value weights = b.unsqueeze(transposed ? conjugate(b, sparse.values) : sparse.values, {1});
  const Value terms = b.mul(b.gather(dense, b.gather(sparse.coordinates, transposed ? 0 : 1, 1)), weights);
  const Value zeros = b.full({sparse.shape[transposed ? 1 : 0], dense.dim(1)}, 0, dense.dtype());
  return {scatter_rows(b, zeros, b.gather(sparse.coordinates, transposed ? 1 : 0, 1), terms, "add")};
}

}  // namespace

LoweringTable sparse_lowerings() {
  return {
      {"RaggedFillEmptyRows", fill_empty_ragged_rows},
      {"SparseAdd", combine<"Add">},
      {"SparseConcat", sparse_concat},
      {"SparseDenseCwiseAdd", combine_with_dense<"Add">},
      {"SparseDenseCwiseDiv", combine_with_dense<"Div">},
      {"SparseDenseCwiseMul", combine_with_dense<"Mul">},
      {"SparseFillEmptyRows", fill_empty_rows},
      {"SparseReduceMax", sparse_reduce<"max">},
      {"SparseReduceMaxSparse", sparse_reduce<"max">},
      {"SparseReduceSum", sparse_reduce<"add">},
      {"SparseReduceSumSparse", sparse_reduce<"add">},
      {"SparseReorder", reorder},
      {"SparseReshape", sparse_reshape},
      {"SparseSlice", sparse_slice},
      {"SparseSoftmax", sparse_softmax},
      {"SparseSparseMaximum", combine<"Max">},
      {"SparseSparseMinimum", combine<"Min">},
      {"SparseSplit", sparse_split},
      {"SparseTensorDenseAdd", add_to_dense},
      {"SparseTensorDenseMatMul", multiply_by_dense},
      {"SparseToDense", sparse_to_dense},
  };
}

}  // namespace tensorferry::tf
