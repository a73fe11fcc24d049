// The weights and activations of layers after `quantize("int8")`, "int4" or "ternary".
#pragma once

#include "frontends/keras/lowerings/layer_call.h"

namespace tensorferry::keras {

struct QuantizedWeight {
  /// Integers, or floats where the scale cannot wait for the product.
  Value values;
  /// What a product with them is divided by. It may be null.
  Value divisor;
};

/// `shape` is that of the kernel before it was packed, and `first_summed` its first axis that the layer sums over.
QuantizedWeight quantized_kernel(Builder& b, const LayerCall& call, const Dims& shape, int64_t first_summed);
/// [features, tokens], for the reverse call of a ReversibleEmbedding.
QuantizedWeight quantized_reverse_table(Builder& b, const LayerCall& call);
/// The embeddings of `ids`, in the layer's type.
Value quantized_rows(Builder& b, const LayerCall& call, Value ids);

/// Activations are scaled so that their largest magnitude is `highest`, and rounded.
struct Rounding {
  double lowest = -127, highest = 127, epsilon = 1e-7;
};
/// Unset if only the weights are quantized.
std::optional<Rounding> activation_rounding(const LayerCall& call);
/// The whole numbers, in the type of `x`, and the scale, which has size 1 on `axes`.
std::pair<Value, Value> rounded(Builder& b, Value x, const Ints& axes, const Rounding& rounding);

}  // namespace tensorferry::keras
