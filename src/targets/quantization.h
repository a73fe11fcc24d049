// QuantizeLinear and DequantizeLinear as arithmetic, which is exact too, but which no engine fuses.
#pragma once

#include "recipes/quantization.h"

namespace tensorferry {

inline constexpr int kFirstOpsetWithQuantizers = 10;

/// A call of either operator between integers and float32, with constant parameters.
struct LinearQuantizer {
  static std::optional<LinearQuantizer> of(const Call& call, const Type& result);

  /// The first opset that has its type, axis and blocks.
  int first_opset() const;
  bool needs_narrow_type() const { return bit_width(integer) < 8 && !x.constant(); }
  Value by_arithmetic(Builder& b) const;

  bool quantizes;
  Value x;
  DType integer;
  Quantization quantization;
};

/// The same for bytes whose scale or zero point is computed. Unset for other types, and for blocks.
std::optional<Values> computed_quantizer_by_arithmetic(Builder& b, const Call& call, const Type& result);

}  // namespace tensorferry
