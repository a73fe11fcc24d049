// From opset 22 on, the only random operator that ONNX Runtime has a kernel for is Dropout. Its mask is random bits.
#include <cmath>
#include <numbers>

#include "ops/kept_nodes.h"
#include "ops/scans.h"
#include "passes/legalise/legalise.h"

namespace tensorferry {
namespace {

constexpr int kFirstOpsetWithoutKernels = 22;

// Uniform in [0, 1), with as many random bits as the float32 or float64 has.
Value fractions(Builder& b, const Call& call, Value shape, DType dtype) {
  const int bits = dtype == DType::kF64 ? 53 : 24;
  Floats weights;
  for (int bit = -bits; bit < 0; ++bit) weights.push_back(std::ldexp(1, bit));
  Attributes attrs;
  if (call.attrs.has("seed")) attrs.set("seed", static_cast<int64_t>(call.attrs.real("seed")));
  const Value ones = b.fill(b.concat({shape, b.ints({bits})}, 0), b.scalar(1, DType::kF32));
  const Values inputs = {ones, b.scalar(0.5, DType::kF32), b.scalar(1, DType::kBool)};
  const Value mask = b.op_with_outputs("Dropout", 2, inputs, attrs)[1];
  return b.matmul(b.cast(mask, dtype), b.constant(Tensor::from_floats(dtype, {bits}, weights)));
}

Value shape_of_result(Builder& b, const Call& call) {
  return call.inputs.empty() ? b.ints(call.attrs.ints("shape")) : b.shape_of(call.input(0));
}

Value uniform(Builder& b, const Call& call, DType dtype) { return fractions(b, call, shape_of_result(b, call), dtype); }

// The method of Box and Muller.
Value normal(Builder& b, const Call& call, DType dtype) {
  const Value pairs = fractions(b, call, b.concat({b.ints({2}), shape_of_result(b, call)}, 0), dtype);
  const Value radius = b.sqrt(b.mul(b.log(b.sub(1, b.gather(pairs, 0))), -2));
  return b.mul(radius, b.op("Sin", {b.mul(b.gather(pairs, 1), 2 * std::numbers::pi)}));
}

Value multinomial(Builder& b, const Call& call, DType dtype) {
  const Value logits = b.cast(b.assume_rank(call.input(0), 2), DType::kF64);
  const Value draws = fractions(b, call, b.dims({logits.dim(0), call.attrs.integer("sample_size", 1)}), DType::kF64);
  return picked_classes(b, b.op("Softmax", {logits}, {{"axis", -1}}), draws, dtype);
}

// An ONNX model, which may be meant for another runtime, keeps its own random operators.
template <Value (*Draw)(Builder&, const Call&, DType)>
Legalised from_bits(Builder& b, const Call& call, const Type& result, const Target& target) {
  if (target.opset < kFirstOpsetWithoutKernels) return std::nullopt;
  const bool is_standard_distribution = call.attrs.real("low", 0) == 0 && call.attrs.real("high", 1) == 1 &&
                                        call.attrs.real("mean", 0) == 0 && call.attrs.real("scale", 1) == 1;
  if (kept::source_opset(b.model()) || !is_standard_distribution || bit_width(result.dtype) < 32) {
    throw TooNew(call.op, kFirstOpsetWithoutKernels);
  }
  const Value samples = Draw(b, call, result.dtype);
  return Values{result.shape ? b.assume(samples, *result.shape) : samples};
}

}  // namespace

const LegaliseRules& random_number_rules() {
  static const LegaliseRules rules = {
      {"Multinomial", from_bits<multinomial>},   {"RandomNormal", from_bits<normal>},
      {"RandomNormalLike", from_bits<normal>},   {"RandomUniform", from_bits<uniform>},
      {"RandomUniformLike", from_bits<uniform>},
  };
  return rules;
}

}  // namespace tensorferry
