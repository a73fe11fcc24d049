// Operators that read or change a shape, or make a tensor from one.
#include "frontends/tensorflow/lowerings/indexing.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/complex.h"
#include "ops/exact.h"
#include "recipes/scans.h"

namespace tensorferry::tf {
namespace {

Values shapes(Builder& b, const SourceOp& op) {
  Values results;
  for (const Value x : op.inputs) results.push_back(b.cast(b.shape_of(x), op.attrs.dtype("out_type")));
  return results;
}

Values size(Builder& b, const SourceOp& op) {
  return {b.cast(b.op(Op::kSize, {op.input(0)}), op.attrs.dtype("out_type"))};
}

Value rank(Builder& b, Value x) { return b.cast(b.op(Op::kSize, {b.shape_of(x)}), DType::kI32); }

Values ensure_shape(Builder& b, const SourceOp& op) {
  const auto& shape = op.attrs.type("shape").shape;
  return {shape ? b.assume(op.input(0), *shape) : op.input(0)};
}

// Old graphs give a scalar for a shape of one axis.
Value as_shape(Builder& b, Value shape) { return shape.has_rank() ? flatten(b, shape) : b.assume_rank(shape, 1); }

Value reshape(Builder& b, Value x, Value shape) { return b.reshape_to(x, as_shape(b, shape)); }

Value expand_dims(Builder& b, Value x, Value axis) {
  if (const auto known = axis.constant_ints()) return b.unsqueeze(x, *known);
  return b.op(Op::kUnsqueeze, {x, as_int64(b, b.reshape(axis, {1}))});
}

Values squeeze(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Ints& axes = op.attrs.ints("squeeze_dims");
  if (!axes.empty()) return {b.squeeze(x, x.has_rank() ? other_axes(other_axes(axes, x.rank()), x.rank()) : axes)};
  if (!x.has_rank() || !static_values(x.shape())) return {b.op(Op::kSqueeze, {x})};
  Dims kept = x.shape();
  std::erase(kept, 1);
  return {b.reshape(x, kept)};
}

// ONNX has the permutation as an attribute. One that varies becomes a list of row-major positions.
Value transpose(Builder& b, Value x, Value perm) {
  if (const auto known = perm.constant_ints()) return b.transpose(x, normalize_axes(*known, std::ssize(*known)));
  if (const auto count = static_length(perm)) x = b.assume_rank(x, *count);
  if (x.rank() < 2) return x;
  Dims strides;
  for (int64_t i = 0; i < x.rank(); ++i) strides.push_back(product(sublist(x.shape(), i + 1)));
  const Dims sizes = sizes_from(b, b.gather(b.shape_of(x), perm), x.rank());
  const Value steps = b.gather(b.dims(strides), perm);
  Value offsets = b.dim(0);
  for (int64_t i = 0; i < x.rank(); ++i) {
    offsets = b.add(offsets, b.mul(positions(b, sizes[i], x.rank() - 1 - i), b.gather(steps, i)));
  }
  return b.gather(flatten(b, x), offsets);
}

Value conjugate_transpose(Builder& b, Value x, Value perm) { return transpose(b, conjugate(b, x), perm); }

Value invert_permutation(Builder& b, Value perm) {
  perm = b.assume_rank(perm, 1);
  if (const auto known = perm.constant_ints(); known && is_permutation(*known)) {
    return b.cast(b.ints(inverse_permutation(*known)), perm.dtype());
  }
  return b.op(Op::kScatterElements, {perm, perm, b.iota(perm.dim(0), perm.dtype())});
}

Values data_format_dim_map(Builder& b, const SourceOp& op) {
  const std::string from = op.attrs.text("src_format");
  const std::string to = op.attrs.text("dst_format");
  Ints places;
  for (const char letter : from) places.push_back(static_cast<int64_t>(to.find(letter)));
  if (from.size() != to.size() || !is_permutation(places)) refuse("its two formats do not have the same letters");
  return {b.gather(b.cast(b.ints(places), op.input(0).dtype()), op.input(0))};
}

Value fill(Builder& b, Value shape, Value element) { return b.fill(as_shape(b, shape), as_scalar(b, element)); }

Value zeros_like(Builder& b, Value x) { return b.full_like(x, 0); }
Value ones_like(Builder& b, Value x) { return b.full_like(x, 1); }

Values empty(Builder& b, const SourceOp& op) { return {fill(b, op.input(0), b.scalar(0, op.attrs.dtype("dtype")))}; }

Value broadcast_to(Builder& b, Value x, Value shape) {
  shape = as_shape(b, shape);
  return static_length(shape) ? b.broadcast_to(x, b.sizes(shape)) : b.expand(x, shape);
}

// Both shapes with leading ones, to the length of the longer.
std::pair<Value, Value> aligned_shapes(Builder& b, const SourceOp& op) {
  const Value x = b.assume_rank(op.input(0), 1);
  const Value y = b.assume_rank(op.input(1), 1);
  const Dim length = max(x.dim(0), y.dim(0));
  const auto aligned = [&](Value shape) {
    return b.concat({b.full({length - shape.dim(0)}, 1, shape.dtype()), shape}, 0);
  };
  return {aligned(x), aligned(y)};
}

Values broadcast_args(Builder& b, const SourceOp& op) {
  if (static_length(op.input(0)) && static_length(op.input(1))) {
    return {b.cast(b.dims(broadcast(b.sizes(op.input(0)), b.sizes(op.input(1)))), op.input(0).dtype())};
  }
  const auto [x, y] = aligned_shapes(b, op);
  return {b.where(b.equal(x, 1), y, x)};
}

// The axes of size 1 in each shape, or none at all if the shapes are equal.
Values broadcast_gradient_args(Builder& b, const SourceOp& op) {
  const auto [x, y] = aligned_shapes(b, op);
  const auto axes_to_sum = [&](Value shape, Value other) {
    const Value differences = b.reduce(Op::kReduceSum, b.cast(b.not_equal(shape, other), DType::kI64), {0});
    const Value lengths_differ = b.not_equal(b.op(Op::kSize, {op.input(0)}), b.op(Op::kSize, {op.input(1)}));
    const Value summed = b.logical_and(b.equal(shape, 1), b.logical_or(b.greater(differences, 0), lengths_differ));
    return b.cast(true_positions(b, summed), shape.dtype());
  };
  return {axes_to_sum(x, y), axes_to_sum(y, x)};
}

Values range(Builder& b, const SourceOp& op) {
  const Value start = as_scalar(b, op.input(0));
  const Value limit = as_scalar(b, op.input(1));
  const Value step = as_scalar(b, op.input(2));
  if (!is_float(start.dtype())) return {b.op(Op::kRange, {start, limit, step})};
  if (start.constant() && limit.constant() && step.constant()) return {range_by_multiplying(b, start, limit, step)};
  return {b.op(Op::kRange, {start, limit, step}, exact())};
}

Values lin_space(Builder& b, const SourceOp& op) {
  const Value start = as_scalar(b, op.input(0));
  const Value stop = as_scalar(b, op.input(1));
  const Dim count = size_from(b, op.input(2));
  const Value last = number(b, max(count - 1, 1), start.dtype());
  const Value index = b.iota(count, start.dtype());
  return {b.where(b.equal(index, last), stop, b.add(b.mul(index, b.div(b.sub(stop, start), last)), start))};
}

// ONNX's OneHot counts negative indices from the end, where TensorFlow's gives no class.
Values one_hot(Builder& b, const SourceOp& op) {
  const auto [indices, depth, on, off] = op.first<4>();
  const int64_t axis = op.attrs.integer("axis");
  const int64_t trailing = axis < 0 ? -1 - axis : indices.rank() - axis;
  const DType index_type = indices.dtype() == DType::kI32 ? DType::kI32 : DType::kI64;
  const Value classes = positions(b, size_from(b, depth), trailing, index_type);
  const Value hot = b.equal(b.unsqueeze(b.cast(indices, index_type), axis == 0 ? Ints() : Ints{axis}), classes);
  if (on.uniform() == 1.0 && off.uniform() == 0.0) return {b.cast(hot, on.dtype())};
  return {b.where(hot, as_scalar(b, on), as_scalar(b, off))};
}

Value unravel_index(Builder& b, Value indices, Value dims) {
  return b.cast(move_axis(b, coordinates_of(b, as_int64(b, indices), as_int64(b, b.assume_rank(dims, 1))), -1, 0),
                indices.dtype());
}

}  // namespace

LoweringTable shape_lowerings() {
  return {
      {"BroadcastArgs", broadcast_args},
      {"BroadcastGradientArgs", broadcast_gradient_args},
      {"BroadcastTo", binary<broadcast_to>},
      {"ConjugateTranspose", binary<conjugate_transpose>},
      {"DataFormatDimMap", data_format_dim_map},
      {"Empty", empty},
      {"EnsureShape", ensure_shape},
      {"ExpandDims", binary<expand_dims>},
      {"Fill", binary<fill>},
      {"InvertPermutation", unary<invert_permutation>},
      {"LinSpace", lin_space},
      {"OneHot", one_hot},
      {"OnesLike", unary<ones_like>},
      {"Range", range},
      {"Rank", unary<rank>},
      {"Reshape", binary<reshape>},
      {"Shape", shapes},
      {"ShapeN", shapes},
      {"Size", size},
      {"Squeeze", squeeze},
      {"Transpose", binary<transpose>},
      {"UnravelIndex", binary<unravel_index>},
      {"ZerosLike", unary<zeros_like>},
  };
}

}  // namespace tensorferry::tf
