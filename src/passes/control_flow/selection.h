#pragma once

#include "ir/model.h"

namespace tensorferry {

/// For engines without control flow. An If computes both branches and selects, and a Loop that has a known bound makes
/// all its trips and selects what the last real one gave. Indices and divisors are harmless in what is not selected.
/// What has no bound, or sizes that hold only while it runs, stays as it is.
Model select_in_place_of_control_flow(Model model);

/// The same for an engine that runs a loop rightly only if it makes a trip. Loops stay, and make at least one.
Model select_in_place_of_skipping(Model model);

}  // namespace tensorferry
