#include "ops/composites.h"

namespace tensorferry {
namespace {

Value attention_by_products(Builder& b, const Call& call) {
  const Value queries = b.mul(call.input(0), call.attrs.real("scale"));
  Value scores = b.matmul(queries, b.transpose(call.input(1), {0, 1, 3, 2}));
  if (call.optional_input(3)) scores = b.add(scores, call.input(3));
  return b.matmul(b.op(Op::kSoftmax, {scores}, {{"axis", -1}}), call.input(2));
}

// Floats of 16 bits are normalized in float32.
Value normalization_by_means(Builder& b, const Call& call) {
  const DType dtype = call.input(0).dtype();
  const Ints& axes = call.attrs.ints("axes");
  Value x = bit_width(dtype) < 32 ? b.cast(call.input(0), DType::kF32) : call.input(0);
  if (call.attrs.flag("centred")) x = b.sub(x, b.reduce(Op::kReduceMean, x, axes, true));
  const Value variance = b.reduce(Op::kReduceMean, b.pow(x, 2), axes, true);
  return b.cast(b.div(x, b.sqrt(b.add(variance, call.attrs.real("epsilon")))), dtype);
}

}  // namespace

Value decompose(Builder& b, const Call& composite) {
  if (composite.op == Op::kCoreAttention) return attention_by_products(b, composite);
  if (composite.op == Op::kCoreNormalization) return normalization_by_means(b, composite);
  internal_error("{} is no composite", composite.op.name());
}

}  // namespace tensorferry
