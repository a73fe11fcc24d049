#pragma once

#include "ops/builder.h"

namespace tensorferry::hlo {

/// Gelu(v), if `x * y` is JAX's exact GELU of some v, in which erfc is written out as polynomials. Otherwise null.
Value as_gelu(Builder& b, Value x, Value y);

}  // namespace tensorferry::hlo
