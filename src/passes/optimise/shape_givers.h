#pragma once

#include "ir/model.h"

namespace tensorferry {

/// As `rebuild`, but a value of which only the shape is read goes too, if the model's inputs give that shape. A rule
/// leaves such values behind when it replaces the first that had some size.
Model rebuild_without_shape_givers(const Model& model);

}  // namespace tensorferry
