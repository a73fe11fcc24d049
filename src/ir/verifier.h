#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Throws InternalError unless every value is defined before it is used and within its scope, the lists of uses
/// are right, and loops and branches agree with their regions.
void verify(const Model& model);

/// Whether a loop or a branch has as many regions, arguments and results as its inputs and outputs call for.
bool fits_its_regions(const Node& node);

}  // namespace tensorferry
