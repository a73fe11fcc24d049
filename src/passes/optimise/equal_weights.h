#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Makes large constants with equal contents one value, so that they are stored once.
void share_equal_weights(Model& model);

}  // namespace tensorferry
