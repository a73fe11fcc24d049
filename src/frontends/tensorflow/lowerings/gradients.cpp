// The gradients of elementwise functions, which saliency maps leave in a served graph.
#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/complex.h"

namespace tensorferry::tf {
namespace {

// These take the function's result, then the gradient that arrives.
Value sigmoid_gradient(Builder& b, Value y, Value gradient) { return b.mul(gradient, b.mul(y, b.sub(1, y))); }
Value tanh_gradient(Builder& b, Value y, Value gradient) { return b.mul(gradient, b.sub(1, b.mul(y, y))); }
Value sqrt(Builder& b, Value y, Value gradient) { return b.div(b.mul(gradient, 0.5), conjugate(b, y)); }
Value rsqrt_gradient(Builder& b, Value y, Value gradient) {
  return b.mul(b.mul(gradient, -0.5), conjugate(b, b.mul(b.mul(y, y), y)));
}
Value reciprocal_gradient(Builder& b, Value y, Value gradient) {
  return b.mul(b.neg(gradient), conjugate(b, b.mul(y, y)));
}

// These take the gradient first, then the function's argument or result.
Value relu(Builder& b, Value gradient, Value x) { return b.mul(gradient, b.cast(b.greater(x, 0), x.dtype())); }

Value relu6_gradient(Builder& b, Value gradient, Value x) {
  return b.mul(gradient, b.cast(b.logical_and(b.greater(x, 0), b.less(x, 6)), x.dtype()));
}

Values leaky_relu_gradient(Builder& b, const SourceOp& op) {
  const auto [gradient, x] = op.first<2>();
  return {b.where(b.greater(x, 0), gradient, b.mul(gradient, op.attrs.real("alpha")))};
}

Value elu(Builder& b, Value gradient, Value y) { return b.where(b.less(y, 0), b.mul(gradient, b.add(y, 1)), gradient); }

Value selu(Builder& b, Value gradient, Value y) {
  constexpr double kScale = 1.0507009873554804934;
  constexpr double kAlpha = 1.6732632423543772848;
  return b.mul(gradient, b.where(b.less(y, 0), b.add(y, kScale * kAlpha), kScale));
}

Value softplus(Builder& b, Value gradient, Value x) { return b.mul(gradient, b.op(Op::kSigmoid, {x})); }

Value softsign(Builder& b, Value gradient, Value x) {
  const Value divisor = b.add(b.abs(x), 1);
  return b.div(gradient, b.mul(divisor, divisor));
}

// Where each part of a concatenation starts.
Values concat_offsets(Builder& b, const SourceOp& op) {
  const Value first = b.assume_rank(op.input(1), 1);
  const Value axis = b.mod(as_int64(b, as_scalar(b, op.input(0))), b.dim(first.dim(0)));
  const Value on_axis = b.cast(b.equal(b.iota(first.dim(0)), axis), first.dtype());
  Values offsets = {b.full_like(first, 0)};
  for (const Value shape : sublist(op.inputs, 1, -1)) offsets.push_back(b.add(offsets.back(), b.mul(shape, on_axis)));
  return offsets;
}

}  // namespace

LoweringTable gradient_lowerings() {
  return {
      {"ConcatOffset", concat_offsets},
      {"EluGrad", binary<elu>},
      {"InvGrad", binary<reciprocal_gradient>},
      {"LeakyReluGrad", leaky_relu_gradient},
      {"ReciprocalGrad", binary<reciprocal_gradient>},
      {"Relu6Grad", binary<relu6_gradient>},
      {"ReluGrad", binary<relu>},
      {"RsqrtGrad", binary<rsqrt_gradient>},
      {"SeluGrad", binary<selu>},
      {"SigmoidGrad", binary<sigmoid_gradient>},
      {"SoftplusGrad", binary<softplus>},
      {"SoftsignGrad", binary<softsign>},
      {"SqrtGrad", binary<sqrt>},
      {"TanhGrad", binary<tanh_gradient>},
  };
}

}  // namespace tensorferry::tf
