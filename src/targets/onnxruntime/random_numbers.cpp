// Random operators from uniform fractions, where ONNX Runtime lacks their kernels or would draw alike for two of them.
#include <cmath>
#include <numbers>

#include "ops/exact.h"
#include "recipes/scans.h"
#include "recipes/seeds.h"
#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

constexpr int kFirstOpsetWithoutKernels = 22;

// Draws float32 or float64 numbers, uniform in [0, 1).
using Fractions = std::function<Value(Value shape, DType dtype)>;
using Draw = Value (*)(Builder&, const Call&, DType, const Fractions&);

// From opset 22 on, the only random operator that ONNX Runtime has a kernel for is Dropout. Its mask is random bits.
Value fractions_from_bits(Builder& b, const Call& call, Value shape, DType dtype) {
  const int bits = dtype == DType::kF64 ? 53 : 24;
  Floats weights;
  for (int bit = -bits; bit < 0; ++bit) weights.push_back(std::ldexp(1, bit));
  Attributes attrs;
  if (call.attrs.has("seed")) attrs.set("seed", static_cast<int64_t>(call.attrs.real("seed")));
  const Value ones = b.fill(b.concat({shape, b.ints({bits})}, 0), b.scalar(1, DType::kF32));
  const Values inputs = {ones, b.scalar(0.5, DType::kF32), b.scalar(1, DType::kBool)};
  const Value mask = b.op_with_outputs(Op::kDropout, 2, inputs, attrs)[1];
  return b.matmul(b.cast(mask, dtype), b.constant(Tensor::from_floats(dtype, {bits}, weights)));
}

Value shape_of_result(Builder& b, const Call& call) {
  return call.inputs.empty() ? b.ints(call.attrs.ints("shape")) : b.shape_of(call.input(0));
}

Value uniform(Builder& b, const Call& call, DType dtype, const Fractions& fractions) {
  return fractions(shape_of_result(b, call), dtype);
}

// The method of Box and Muller.
Value normal(Builder& b, const Call& call, DType dtype, const Fractions& fractions) {
  const Value pairs = fractions(b.concat({b.ints({2}), shape_of_result(b, call)}, 0), dtype);
  const Value radius = b.sqrt(b.mul(b.log(b.sub(1, b.gather(pairs, 0))), -2));
  return b.mul(radius, b.op(Op::kSin, {b.mul(b.gather(pairs, 1), 2 * std::numbers::pi)}));
}

Value multinomial(Builder& b, const Call& call, DType dtype, const Fractions& fractions) {
  const Value logits = b.cast(b.assume_rank(call.input(0), 2), DType::kF64);
  const Value draws = fractions(b.dims({logits.dim(0), call.attrs.integer("sample_size", 1)}), DType::kF64);
  return picked_classes(b, b.op(Op::kSoftmax, {logits}, {{"axis", -1}}), draws, dtype);
}

Draw draw_of(Op op) {
  if (op == Op::kMultinomial) return multinomial;
  return op.is(Op::kRandomNormal, Op::kRandomNormalLike) ? normal : uniform;
}

Legalised from_bits(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  if (goal.opset < kFirstOpsetWithoutKernels) return std::nullopt;
  const bool is_narrow_float = is_float(result.dtype) && bit_width(result.dtype) < 32;
  const auto fractions = [&](Value shape, DType dtype) { return fractions_from_bits(b, call, shape, dtype); };
  Value samples = draw_of(call.op)(b, call, is_narrow_float ? DType::kF32 : result.dtype, fractions);
  if (is_float(result.dtype)) {
    const double low = call.attrs.real("low", 0);
    const double width = call.attrs.real("scale", call.attrs.real("high", 1) - low);
    samples = b.cast(b.add(b.mul(samples, width), call.attrs.real("mean", low)), result.dtype);
  }
  return Values{result.shape ? b.assume(samples, *result.shape) : samples};
}

// Without a seed, ONNX Runtime takes the time plus the node's place in its own graph. Two nodes then begin with nearly
// the same number, and in two subgraphs may draw all the same. So all but the first get a seed of their own, and turn
// their fractions by an unseeded one, which makes each process draw anew.
Legalised apart_from_other_draws(Builder& b, const Call& call, const Node& node, Corners& corners) {
  if (call.attrs.has("seed") || node.attrs.has(kLeftOpen)) return std::nullopt;
  const int64_t number = corners.next_unseeded_draw();
  if (number == 0) return std::nullopt;
  return Values{draw_of(call.op)(b, call, node.output().dtype(), [&](Value shape, DType dtype) {
    const Value zero = b.scalar(0, dtype);
    const Value own = b.op(Op::kRandomUniformLike, {b.fill(shape, zero)}, {{"seed", scrambled_seed(0, -number)}});
    const Value turned = b.add(own, b.op(Op::kRandomUniformLike, {zero}));
    return b.sub(turned, b.floor(turned));
  })};
}

}  // namespace

Faults random_number_faults() {
  const Ops draws = {Op::kMultinomial, Op::kRandomNormal, Op::kRandomNormalLike, Op::kRandomUniform,
                     Op::kRandomUniformLike};
  return {
      {"draws alike", kShown, draws, apart_from_other_draws},
      {"no draws at opset 22", kShown, draws, from_bits},
  };
}

}  // namespace tensorferry::onnxruntime
