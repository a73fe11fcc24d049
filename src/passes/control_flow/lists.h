#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Replaces the operators of ops/lists.h. A list whose items have one shape becomes a tensor; any other becomes a
/// sequence, which fewer runtimes have.
Model expand_lists(Model model);

}  // namespace tensorferry
