// Reductions, scans and ranking.
#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/exact.h"

namespace tensorferry::tf {
namespace {

// No axes means that nothing is reduced, where ONNX by default reduces all.
Value reduce_by(Builder& b, std::string_view name, Value x, const SourceOp& op) {
  const Value axes = op.input(1);
  const bool picks = name == "ReduceMax" || name == "ReduceMin";
  const Attributes kept = {{"keepdims", op.attrs.flag("keep_dims")}};
  const Attributes attrs = (picks ? is_float(x.dtype()) : is_integer(x.dtype())) ? exact(kept) : kept;
  if (const auto known = axes.constant_ints())
    return reduce_with_attributes(b, name, x, *known, kept.flag("keepdims"), attrs);
  if (const Node* range = (axes.produced_by(Op::kCast) ? axes.producer()->input(0) : axes).produced_by(Op::kRange)) {
    // tf.reduce_sum(x) on an unknown rank is spelt with range(rank(x)).
    const Value rank = b.cast(b.op(Op::kSize, {b.shape_of(op.input(0))}), range->input(1).dtype());
    if (range->input(0).uniform() == 0.0 && range->input(1) == rank && range->input(2).uniform() == 1.0) {
      return b.op(name, {x}, attrs);
    }
  }
  return b.op(name, {x, as_int64(b, flatten(b, axes))}, attrs.with("noop_with_empty_axes", 1));
}

template <Name OpName>
Values reduce(Builder& b, const SourceOp& op) {
  return {reduce_by(b, OpName, op.input(0), op)};
}

// Sums serve every opset, and have a value for no elements.
Values any(Builder& b, const SourceOp& op) {
  return {b.cast(reduce_by(b, "ReduceSum", b.cast(op.input(0), DType::kF32), op), DType::kBool)};
}

Values all(Builder& b, const SourceOp& op) {
  return {b.equal(reduce_by(b, "ReduceSum", b.cast(b.logical_not(op.input(0)), DType::kF32), op), 0)};
}

// TensorFlow sums integers in 64 bits and truncates the quotient. Only for floats is the mean of nothing NaN.
Values mean(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const bool is_filled = x.type().provably_has_elements();
  if (!is_integer(x.dtype()) && (!is_complex(x.dtype()) || is_filled)) return {reduce_by(b, "ReduceMean", x, op)};
  const Value sum = reduce_by(b, "ReduceSum", is_complex(x.dtype()) ? x : as_int64(b, x), op);
  const Value count = b.max(b.div(b.op(Op::kSize, {x}), b.max(b.op(Op::kSize, {sum}), 1)), 1);
  return {b.cast(b.div(sum, b.cast(count, sum.dtype())), x.dtype())};
}

Values euclidean_norm(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Value magnitude = is_complex(x.dtype()) ? b.abs(x) : widened(b, x);
  const Value sum = reduce_by(b, "ReduceSum", b.mul(magnitude, magnitude), op);
  return {b.cast(b.sqrt(is_integer(x.dtype()) ? b.cast(sum, DType::kF64) : sum), x.dtype())};
}

Value l2_loss(Builder& b, Value x) { return b.mul(b.op(Op::kReduceSum, {b.mul(x, x)}, {{"keepdims", 0}}), 0.5); }

Values arg_extremum(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  return for_axis(b, op.input(1), x, [&](int64_t axis) {
    Value index = b.op(op.op, {x}, exact({{"axis", axis}, {"keepdims", 0}}));
    if (x.has_rank()) index = b.assume(index, pick(x.shape(), other_axes({axis}, x.rank())));
    return Values{b.cast(index, op.attrs.dtype("output_type"))};
  });
}

Values cumulative_sum(Builder& b, const SourceOp& op) {
  const Attributes attrs = {{"exclusive", op.attrs.flag("exclusive")}, {"reverse", op.attrs.flag("reverse")}};
  return {b.op(Op::kCumSum, {op.input(0), as_scalar(b, op.input(1))}, attrs)};
}

Values cumulative_product(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Attributes attrs = {{"exclusive", op.attrs.flag("exclusive")}, {"reverse", op.attrs.flag("reverse")}};
  return for_axis(b, op.input(1), x, [&](int64_t axis) {
    const Value products = b.op(Op::kCumProd, {x, b.dim(axis)}, attrs);
    return Values{x.has_rank() ? b.assume(products, x.shape()) : products};
  });
}

Values top_k(Builder& b, const SourceOp& op) {
  const Dim k = op.op == "TopK" ? Dim(op.attrs.integer("k")) : size_from(b, op.input(1));
  // ONNX's checker rejects a constant k of 0.
  const Value none = k == 0 ? b.slice_axis(op.input(0), -1, 0, 0) : Value();
  const Values top = none ? Values{none, b.fill(b.shape_of(none), b.dim(0))}
                          : b.op_with_outputs(Op::kTopK, 2, {op.input(0), b.dims({k})});
  return {top[0], b.cast(top[1], op.attrs.has("index_type") ? op.attrs.dtype("index_type") : DType::kI32)};
}

Values nth_element(Builder& b, const SourceOp& op) {
  const Value k = b.dims({size_from(b, op.input(1)) + 1});
  return {
      b.gather(b.op_with_outputs(Op::kTopK, 2, {op.input(0), k}, {{"largest", op.attrs.flag("reverse")}})[0], -1, -1)};
}

// Ties count as inside. A row that is not finite, or a target that is no class, gives false.
Values in_top_k(Builder& b, const SourceOp& op) {
  const Value scores = b.assume_rank(op.input(0), 2);
  const Value k = op.op == "InTopK" ? b.dim(op.attrs.integer("k")) : as_int64(b, as_scalar(b, op.input(2)));
  const Value is_target = b.equal(b.unsqueeze(as_int64(b, b.assume_rank(op.input(1), 1)), {1}), b.iota(scores.dim(1)));
  const auto count = [&](Value flags) { return b.reduce(Op::kReduceSum, as_int64(b, flags), {1}); };
  const Value target_score = b.reduce(Op::kReduceSum, b.where(is_target, scores, 0), {1}, true);
  const Value is_finite = b.equal(count(emit(b, "IsFinite", {scores})), b.dim(scores.dim(1)));
  const Value is_valid = b.logical_and(is_finite, b.equal(count(is_target), 1));
  return {b.logical_and(is_valid, b.less(count(b.greater(scores, target_score)), k))};
}

}  // namespace

LoweringTable reduction_lowerings() {
  return {
      {"All", all},
      {"Any", any},
      {"ArgMax", arg_extremum},
      {"ArgMin", arg_extremum},
      {"Cumprod", cumulative_product},
      {"Cumsum", cumulative_sum},
      {"EuclideanNorm", euclidean_norm},
      {"InTopK", in_top_k},
      {"InTopKV2", in_top_k},
      {"L2Loss", unary<l2_loss>},
      {"Max", reduce<"ReduceMax">},
      {"Mean", mean},
      {"Min", reduce<"ReduceMin">},
      {"NthElement", nth_element},
      {"Prod", reduce<"ReduceProd">},
      {"Sum", reduce<"ReduceSum">},
      {"TopK", top_k},
      {"TopKV2", top_k},
  };
}

}  // namespace tensorferry::tf
