// A layer with quantized weights on float inputs rounds those inputs too, in steps that follow from their range.
#pragma once

#include "frontends/tflite/operators.h"
#include "frontends/tflite/tensors.h"
#include "ops/lowering.h"

namespace tensorferry::tflite {

/// The values of the attribute "input_rounding", which is absent where nothing is rounded.
enum class InputRounding : uint8_t {
  /// To 8 bits, with 0 at level 0.
  kSymmetric,
  /// To 8 bits, from the smallest value to the largest.
  kAsymmetric,
  /// The same, but the zero point is added before rounding, which moves ties.
  kAsymmetricShifted,
  /// To 4 bits, in blocks whose steps are powers of two.
  kPowersOfTwo,
};

/// What the operator's kernel does with these two operands.
std::optional<InputRounding> input_rounding_of(const Operator& op, const TensorInfo& data, const TensorInfo& weights);
/// Whether a weight stands for its level plus one half.
bool has_centred_weights(const Operator& op);

/// `x` as the layer sees it. Its last `axes` axes share their steps.
Value rounded_input(Builder& b, const SourceOp& op, Value x, int64_t axes = 1);
/// The rounded `x` times the weights.
Value rounded_product(Builder& b, const SourceOp& op, Value x, Value weights);

}  // namespace tensorferry::tflite
