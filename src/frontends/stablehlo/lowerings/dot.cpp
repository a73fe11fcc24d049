// dot_general and its older spellings.
#include "frontends/stablehlo/lowerings/common.h"
#include "frontends/stablehlo/lowerings/tables.h"

namespace tensorferry::hlo {
namespace {

struct Factor {
  Value value;
  Ints batch, summed, free;

  Factor(Value x, Ints batch_axes, Ints summed_axes)
      : value(x),
        batch(std::move(batch_axes)),
        summed(std::move(summed_axes)),
        free(remaining_axes(concatenated(batch, summed), x.rank())) {}

  Dims sizes(const Ints& axes) const { return pick(value.shape(), axes); }
  Dim size(const Ints& axes) const { return product(sizes(axes)); }
  Value arranged(Builder& b, const Ints& first, const Ints& second, const Dims& shape) const {
    return b.reshape(b.transpose(value, concatenated(concatenated(batch, first), second)), shape);
  }

  /// Whether it is a stack of matrices whose rows are summed, and that would be transposed on every run. So are the
  /// weights of a scanned layer.
  bool is_stack_larger_than(const Factor& other) const {
    const Dim count = product(value.shape());
    const Dim other_count = product(other.value.shape());
    return batch.empty() && !value.constant() && summed.size() == 1 && summed[0] > 0 && summed[0] < value.rank() - 1 &&
           count.is_static() && (!other_count.is_static() || other_count.value() < count.value());
  }
};

// The result has the free axes of `x`, then those of `stack`.
Value product_with_stack(Builder& b, const Factor& x, const Factor& stack) {
  const Ints outer = sublist(stack.free, 0, stack.summed[0]);
  const Ints inner = sublist(stack.free, stack.summed[0]);
  const Value rows = x.arranged(b, x.free, x.summed, {x.size(x.free), x.size(x.summed)});
  const Value matrices = b.reshape(stack.value, {stack.size(outer), stack.size(stack.summed), stack.size(inner)});
  const Dims shape = concatenated(concatenated(stack.sizes(outer), x.sizes(x.free)), stack.sizes(inner));
  const Value result = b.reshape(matrix_product(b, rows, matrices), shape);
  const Ints own = axis_range(std::ssize(outer), std::ssize(outer) + std::ssize(x.free));
  return b.transpose(result, concatenated(own, other_axes(own, result.rank())));
}

Value contracted(Builder& b, const Factor& x, const Factor& y) {
  of_length(y.batch, std::ssize(x.batch), "batch axes");
  of_length(y.summed, std::ssize(x.summed), "contracted axes");
  if (y.is_stack_larger_than(x)) return product_with_stack(b, x, y);
  if (x.is_stack_larger_than(y)) {
    const Value swapped = product_with_stack(b, y, x);
    return b.transpose(swapped,
                       concatenated(axis_range(std::ssize(y.free), swapped.rank()), axis_range(0, std::ssize(y.free))));
  }
  const Dims batch = x.sizes(x.batch);
  // MatMul itself takes several axes of rows, if the right factor is one matrix.
  const Dims rows = batch.empty() && !x.free.empty() ? x.sizes(x.free) : Dims{x.size(x.free)};
  const Value left = x.arranged(b, x.free, x.summed, concatenated(concatenated(batch, rows), {x.size(x.summed)}));
  const Value right =
      y.arranged(b, y.summed, y.free, concatenated(y.sizes(y.batch), {y.size(y.summed), y.size(y.free)}));
  return b.reshape(matrix_product(b, left, right), concatenated(concatenated(batch, x.sizes(x.free)), y.sizes(y.free)));
}

// Floats are multiplied in the widest of the three types, and integers in that of the result.
Values dot_of(Builder& b, const SourceOp& op, const Attributes& axes) {
  DType dtype = result_dtype(op);
  for (const Value x : op.first<2>()) {
    if (is_float(x.dtype()) && !holds_exactly(dtype, x.dtype()))
      dtype = holds_exactly(x.dtype(), dtype) ? x.dtype() : DType::kF32;
  }
  const auto factor = [&](size_t i, const std::string& side) {
    return Factor(b.cast(op.input(i), dtype), axes.ints(side + "_batching_dimensions", {}),
                  axes.ints(side + "_contracting_dimensions", {}));
  };
  const Factor left = factor(0, "lhs");
  return {b.cast(contracted(b, left, factor(1, "rhs")), result_dtype(op))};
}

Values dot_general(Builder& b, const SourceOp& op) { return dot_of(b, op, op.attrs); }

Values dot(Builder& b, const SourceOp& op) {
  return dot_of(
      b, op, {{"lhs_contracting_dimensions", Ints{op.input(0).rank() - 1}}, {"rhs_contracting_dimensions", Ints{0}}});
}

Values einsum(Builder& b, const SourceOp& op) {
  return {as_in_tensorflow(b, "Einsum", op.inputs,
                           {{"equation", op.attrs.text("einsum_config")}, {"N", op.inputs.size()}})};
}

}  // namespace

LoweringTable dot_lowerings() {
  return {{"dot", dot}, {"dot_general", dot_general}, {"einsum", einsum}, {"unary_einsum", einsum}};
}

}  // namespace tensorferry::hlo
