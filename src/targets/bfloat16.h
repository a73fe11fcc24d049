#pragma once

#include "ir/model.h"

namespace tensorferry {

/// For an engine without arithmetic in bfloat16: a network computes in float32, and does not round between its
/// operators. Its weights and ends stay bfloat16. What comes before its first sum is rounded as in the source, as is
/// what a comparison, a cast or a periodic function gets.
void compute_bfloat16_in_float32(Model& model);

}  // namespace tensorferry
