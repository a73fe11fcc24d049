#pragma once

#include "passes/rewrite.h"

namespace tensorferry {

/// Fuses, folds and moves nodes, without changing what the model computes but for rounding. The target's
/// `spellings` come last.
Model optimise(Model model, const RewriteRules& spellings);

/// For opset 23 and later, after `optimise`.
Model fuse_attention(Model model);

}  // namespace tensorferry
