#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Repeats the body of each Loop and Scan that makes a small, known number of trips.
Model unroll_short_loops(const Model& model);

/// The same where it pays in any engine: for one trip, and for a stack of layers, whose weights each trip would copy.
void unroll_costly_loops(Model& model);

}  // namespace tensorferry
