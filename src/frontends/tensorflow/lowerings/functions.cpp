// Elementary functions and activations.

#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/complex.h"
#include "recipes/error_function.h"

namespace tensorferry::tf {
namespace {

Value rsqrt(Builder& b, Value x) {
  return is_complex(x.dtype()) ? b.div(1, b.sqrt(x)) : b.op(Op::kReciprocal, {b.sqrt(x)});
}

Value log1p(Builder& b, Value x) { return is_complex(x.dtype()) ? b.log(b.add(x, 1)) : b.op(Op::kLog1p, {x}); }
Value expm1(Builder& b, Value x) { return is_complex(x.dtype()) ? b.sub(b.exp(x), 1) : b.op(Op::kExpm1, {x}); }

Value erfc(Builder& b, Value x) {
  return bit_width(x.dtype()) < 32 ? b.cast(b.sub(1, b.op(Op::kErf, {widened(b, x)})), x.dtype())
                                   : complementary_erf(b, x);
}

Value atan2(Builder& b, Value y, Value x) { return b.cast(arc_tangent(b, widened(b, y), widened(b, x)), y.dtype()); }

Value relu6(Builder& b, Value x) { return b.clip(x, 0, 6); }

Values leaky_relu(Builder& b, const SourceOp& op) {
  return {b.op(Op::kLeakyRelu, {op.input(0)}, {{"alpha", op.attrs.real("alpha")}})};
}

Value softmax(Builder& b, Value x) { return b.op(Op::kSoftmax, {x}, {{"axis", -1}}); }
Value log_softmax(Builder& b, Value x) { return b.op(Op::kLogSoftmax, {x}, {{"axis", -1}}); }

Values softmax_cross_entropy(Builder& b, const SourceOp& op) {
  const Value labels = op.input(1);
  const Value logits = b.expand(op.input(0), b.shape_of(labels));
  const Value loss = b.neg(b.reduce(Op::kReduceSum, b.mul(labels, log_softmax(b, logits)), {-1}));
  return {loss, b.sub(softmax(b, logits), labels)};
}

Values sparse_softmax_cross_entropy(Builder& b, const SourceOp& op) {
  const Value logits = b.assume_rank(op.input(0), 2);
  const Value labels = b.unsqueeze(as_int64(b, b.assume_rank(op.input(1), 1)), {1});
  const Value chosen = b.op(Op::kGatherElements, {log_softmax(b, logits), labels}, {{"axis", 1}});
  const Value one_hot = b.cast(b.equal(labels, b.iota(logits.dim(1))), logits.dtype());
  return {b.neg(b.squeeze(chosen, {1})), b.sub(softmax(b, logits), one_hot)};
}

}  // namespace

LoweringTable function_lowerings() {
  return {
      {"Acos", direct<"Acos">},
      {"Acosh", direct<"Acosh">},
      {"Asin", direct<"Asin">},
      {"Asinh", direct<"Asinh">},
      {"Atan", direct<"Atan">},
      {"Atan2", binary<atan2>},
      {"Atanh", direct<"Atanh">},
      {"Cos", direct<"Cos">},
      {"Cosh", direct<"Cosh">},
      {"Elu", direct<"Elu">},
      {"Erf", direct<"Erf">},
      {"Erfc", unary<erfc>},
      {"Exp", direct<"Exp">},
      {"Expm1", unary<expm1>},
      {"LeakyRelu", leaky_relu},
      {"Log", direct<"Log">},
      {"Log1p", unary<log1p>},
      {"LogSoftmax", unary<log_softmax>},
      {"Relu", direct<"Relu">},
      {"Relu6", unary<relu6>},
      {"Rsqrt", unary<rsqrt>},
      {"Selu", direct<"Selu">},
      {"Sigmoid", direct<"Sigmoid">},
      {"Sin", direct<"Sin">},
      {"Sinh", direct<"Sinh">},
      {"Softmax", unary<softmax>},
      {"SoftmaxCrossEntropyWithLogits", softmax_cross_entropy},
      {"Softplus", direct<"Softplus">},
      {"Softsign", direct<"Softsign">},
      {"SparseSoftmaxCrossEntropyWithLogits", sparse_softmax_cross_entropy},
      {"Sqrt", direct<"Sqrt">},
      {"Tan", direct<"Tan">},
      {"Tanh", direct<"Tanh">},
  };
}

}  // namespace tensorferry::tf
