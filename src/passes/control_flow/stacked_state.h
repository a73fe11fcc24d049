#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Where each trip takes a carried stack apart and stacks it again, as with the caches of all layers, the loop carries
/// the layers one by one.
void unstack_carried_values(Model& model);

}  // namespace tensorferry
