// Operators that rearrange elements in a way that the shapes alone decide.
#include "frontends/stablehlo/lowerings/common.h"
#include "frontends/stablehlo/lowerings/tables.h"

namespace tensorferry::hlo {
namespace {

// The declared shape of the result. A dynamic operator has the sizes that are not static in an input.
Dims result_shape(Builder& b, const SourceOp& op, size_t input) {
  Dims shape = op.node().output().shape();
  if (static_values(shape)) return shape;
  const Dims computed = of_length(b.sizes(op.input(input)), std::ssize(shape), "sizes");
  for (size_t i = 0; i < shape.size(); ++i) {
    if (!shape[i].is_static()) shape[i] = computed[i];
  }
  return shape;
}

// What the caller passes to a module.
Values argument(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Type& declared = op.node().output().type();
  bool fits = x.dtype() == declared.dtype;
  for (size_t i = 0; declared.shape && x.has_rank() && i < std::min(declared.shape->size(), x.shape().size()); ++i) {
    fits &= !provably_differ(x.shape()[i], (*declared.shape)[i]);
  }
  if (!fits) refuse("it takes {}, and is given {}", to_string(declared), to_string(x.type()));
  return {declared.shape ? b.assume(x, *declared.shape) : x};
}

Values results(Builder&, const SourceOp& op) { return op.inputs; }

Values token(Builder& b, const SourceOp&) { return {b.scalar(0, DType::kBool)}; }

// jnp.empty, whose elements are not defined.
Values allocate(Builder& b, const SourceOp& op) { return {b.full(result_shape(b, op, 0), 0, result_dtype(op))}; }

Values broadcast_in_dim(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Dims shape = result_shape(b, op, 1);
  const Ints& axes = op.attrs.ints("broadcast_dimensions");
  // Broadcasting adds leading axes by itself.
  const bool trailing =
      product(x.shape()) != product(shape) && axes == axis_range(std::ssize(shape) - x.rank(), std::ssize(shape));
  return {b.broadcast_to(trailing ? x : placed_at(b, x, axes, std::ssize(shape)), shape)};
}

Values prepend_axes(Builder& b, const SourceOp& op) {
  return {b.broadcast_to(op.input(0), concatenated(to_dims(op.attrs.ints("broadcast_sizes")), op.input(0).shape()))};
}

Values iota(Builder& b, const SourceOp& op) {
  const Dims shape = result_shape(b, op, 0);
  const int64_t axis = normalize_axis(op.attrs.integer("iota_dimension"), std::ssize(shape));
  return {b.broadcast_to(iota_along(b, shape[axis], axis, std::ssize(shape), result_dtype(op)), shape)};
}

Values reshape(Builder& b, const SourceOp& op) { return {b.reshape(op.input(0), result_shape(b, op, 1))}; }
Values transpose(Builder& b, const SourceOp& op) { return {b.transpose(op.input(0), op.attrs.ints("permutation"))}; }
Values concatenate(Builder& b, const SourceOp& op) { return {b.concat(op.inputs, op.attrs.integer("dimension"))}; }
Values reverse(Builder& b, const SourceOp& op) { return {b.reverse(op.input(0), op.attrs.ints("dimensions"))}; }

Values dimension_size(Builder& b, const SourceOp& op) {
  return {b.cast(b.dim(op.input(0).dim(op.attrs.integer("dimension"))), DType::kI32)};
}

Value sliced(Builder& b, Value x, const Dims& starts, const Dims& limits, const Ints& strides) {
  for (const Dims& list : {starts, limits, to_dims(strides)}) of_length(list, x.rank(), "bounds");
  Ints axes;
  Dims shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (strides[axis] < 1) refuse("it has a stride below 1");
    if (starts[axis] != 0 || limits[axis] != x.dim(axis) || strides[axis] != 1) axes.push_back(axis);
    shape.push_back(ceil_div(limits[axis] - starts[axis], strides[axis]));
  }
  return b.assume(b.slice(x, axes, pick(starts, axes), pick(limits, axes), pick(strides, axes)), shape);
}

Values slice(Builder& b, const SourceOp& op) {
  return {sliced(b, op.input(0), to_dims(op.attrs.ints("start_indices")), to_dims(op.attrs.ints("limit_indices")),
                 op.attrs.ints("strides"))};
}

// With symbolic sizes, JAX spells dynamic_slice as a slice from min(max(starts, 0), shape - sizes).
std::optional<Values> as_dynamic_slice(Builder& b, const SourceOp& op) {
  const auto [x, starts, limits, strides] = op.first<4>();
  const Node* sum = limits.produced_by(Op::kAdd);
  const Node* upper = starts.produced_by(Op::kMin);
  const Node* lower = upper ? upper->input(0).produced_by(Op::kMax) : nullptr;
  if (!sum || sum->input(0) != starts || !lower || lower->input(1).uniform() != 0.0 || strides.uniform() != 1.0)
    return std::nullopt;
  const auto each_axis = [&](Value list) { return b.broadcast_to(list, {x.rank()}); };
  const Value sizes = each_axis(sum->input(1));
  if (b.add(each_axis(upper->input(1)), sizes).elements() != x.shape()) return std::nullopt;
  return lower_as(b, op, "dynamic_slice",
                  concatenated(concatenated({x}, elements_of(b, lower->input(0), x.rank())), {sizes}));
}

Value extent_between(Builder& b, Value starts, Value limits) {
  const Node* sum = limits.produced_by(Op::kAdd);
  const bool adds_to_starts = sum && sum->input(0) == starts && identical(sum->input(1).type(), starts.type());
  return adds_to_starts ? sum->input(1) : b.sub(limits, starts);
}

Values real_dynamic_slice(Builder& b, const SourceOp& op) {
  const auto [x, starts, limits, strides] = op.first<4>();
  if (auto window = as_dynamic_slice(b, op)) return *window;
  const Dims declared = op.node().output().shape();
  // Bounds that depend on the data are those of a dynamic_slice, which moves its window back into the operand.
  const auto known_starts = starts.elements();
  if (strides.uniform() == 1.0 && (!known_starts || any_unknown(*known_starts))) {
    const Values window = concatenated(elements_of(b, starts, x.rank()), {extent_between(b, starts, limits)});
    return {b.assume(lower_as(b, op, "dynamic_slice", concatenated({x}, window))[0], declared)};
  }
  if (strides.constant())
    return {b.assume(sliced(b, x, b.sizes(starts), b.sizes(limits), strides.constant()->ints()), declared)};
  const auto wide = [&](Value list) { return b.cast(list, DType::kI64); };
  return {b.assume(b.op(Op::kSlice, {x, wide(starts), wide(limits), b.ints(axis_range(0, x.rank())), wide(strides)}),
                   declared)};
}

Values pad(Builder& b, const SourceOp& op) {
  const auto list = [&](std::string_view name) { return to_dims(op.attrs.ints(name)); };
  return {padded(b, op.input(0), {list("edge_padding_low"), list("edge_padding_high"), list("interior_padding")},
                 op.input(1))};
}

Values dynamic_pad(Builder& b, const SourceOp& op) {
  const auto [x, filler, low, high, interior] = op.first<5>();
  return {padded(b, x, {b.integers(low), b.integers(high), b.sizes(interior)}, filler)};
}

}  // namespace

LoweringTable shape_lowerings() {
  return {
      {"after_all", token},
      {"argument", argument},
      {"broadcast", prepend_axes},
      {"broadcast_in_dim", broadcast_in_dim},
      {"concatenate", concatenate},
      {"create_token", token},
      {"custom_call.AllocateBuffer", allocate},
      {"dynamic_broadcast_in_dim", broadcast_in_dim},
      {"dynamic_iota", iota},
      {"dynamic_pad", dynamic_pad},
      {"dynamic_reshape", reshape},
      {"get_dimension_size", dimension_size},
      {"iota", iota},
      {"pad", pad},
      {"real_dynamic_slice", real_dynamic_slice},
      {"reshape", reshape},
      {"results", results},
      {"reverse", reverse},
      {"slice", slice},
      {"transpose", transpose},
  };
}

}  // namespace tensorferry::hlo
