// The bits of integers and floats.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

DType unsigned_of_width(int bits);
/// Of a float of 16 bits or more, without the implicit one.
int mantissa_bits(DType dtype);

/// ONNX's BitCast in arithmetic, for opsets that lack it. Every NaN becomes the positive quiet one.
Value bit_cast_by_arithmetic(Builder& b, Value x, DType dtype);

}  // namespace tensorferry
