#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Gives counted loops a trip count, derives counters from the trip number, moves invariant work out, and turns what
/// is written once a trip into scan outputs.
Model restructure_loops(Model model);

}  // namespace tensorferry
