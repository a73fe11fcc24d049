#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Runs the loops that depend on no input, such as JAX's generator on a fixed key, and what is computed from them.
/// The last values that fit the file become constants. What would take too long stays as it is.
/// Inside a loop of known length they may depend on the trip, and become tables.
void evaluate_constant_loops(Model& model);

}  // namespace tensorferry
