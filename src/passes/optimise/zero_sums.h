#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Adding 0 turns -0 into 0. A front end whose source does so spells it 0 - (-x), which neither the builder nor a
/// runtime drops. This drops it where nothing can tell.
void drop_unobserved_zero_sums(Model& model);

}  // namespace tensorferry
