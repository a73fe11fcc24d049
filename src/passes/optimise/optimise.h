#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Fuses, folds and moves nodes, without changing what the model computes but for rounding.
Model optimise(Model model);

/// For opset 23 and later, after `optimise`.
Model fuse_attention(Model model);

}  // namespace tensorferry
