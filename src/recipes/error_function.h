// The error function and its kin to the precision of a float64, without an Erf of that type.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// The coefficients start with the constant term.
Value polynomial(Builder& b, Value x, const Floats& coefficients);
/// erfc(x) of a float32 or float64, with the precision of its type even where it is tiny.
Value complementary_erf(Builder& b, Value x);
/// log(erfc(z)) of a float32 or float64 that is not negative.
Value log_erfc(Builder& b, Value z);
/// The z of 0 or more with erfc(z) = q, for a float64 in [0, 1].
Value inverse_erfc(Builder& b, Value q);

}  // namespace tensorferry
