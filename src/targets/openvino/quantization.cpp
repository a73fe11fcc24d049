// Quantized values.
#include "targets/quantization.h"

#include <cfloat>

#include "ops/operators.h"
#include "targets/openvino/faults.h"

namespace tensorferry::openvino {
namespace {

// It drops pairs of 16 bits, their saturation included, and cannot import a QuantizeLinear in blocks.
Legalised wide_quantizer_by_arithmetic(Builder& b, const Call& call, const Type& result, const Goal&) {
  const auto quantizer = LinearQuantizer::of(call, result);
  if (!quantizer || quantizer->needs_narrow_type()) return std::nullopt;
  const bool quantizes_blocks = quantizer->quantizes && quantizer->quantization.block_size != 0;
  if (bit_width(quantizer->integer) != 16 && !quantizes_blocks) return std::nullopt;
  return Values{quantizer->by_arithmetic(b)};
}

bool is_stored_in_integers(Value weights) {
  const auto decompresses = [](Op op) {
    return moves_elements(op) || op.is(Op::kAdd, Op::kCast, Op::kDequantizeLinear, Op::kMul, Op::kSub);
  };
  constexpr int kMostSteps = 8;
  for (int i = 0; i < kMostSteps && weights.producer() && decompresses(weights.producer()->op); ++i)
    weights = weights.producer()->input(0);
  return weights.constant() && is_integer(weights.dtype());
}

bool is_dequantized(Value x) {
  while (x.producer() && moves_elements(x.producer()->op)) x = x.producer()->input(0);
  const Node* dequantizer = x.produced_by(Op::kDequantizeLinear);
  return dequantizer && bit_width(dequantizer->input(0).dtype()) == 8;
}

// Beside integer weights it rounds the other operand to 8 bits. Behind a Min, it folds them to floats on loading.
Legalised hide_integer_weights(Builder& b, const Call& call, const Node& node, Corners&) {
  if (node.output().dtype() != DType::kF32 || !is_stored_in_integers(node.input(1)) || is_dequantized(node.input(0)))
    return std::nullopt;
  Call product = call;
  product.inputs[1] = b.min(call.input(1), FLT_MAX);
  return b.emit(product);
}

}  // namespace

Faults quantization_faults() {
  return {
      {"quantizers of 16 bits", kShown, {Op::kDequantizeLinear, Op::kQuantizeLinear}, wide_quantizer_by_arithmetic},
      {"rounding beside integer weights", kShown, {Op::kGemm, Op::kMatMul}, hide_integer_weights},
  };
}

}  // namespace tensorferry::openvino
