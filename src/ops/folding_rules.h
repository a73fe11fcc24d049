// The column "folding" of ir/operators.inc.
#pragma once

#include "ops/operators.h"

namespace tensorferry::folds {

/// Returns nothing if it cannot evaluate the call.
using Rule = std::optional<Tensor>(const Evaluation&);

Rule never, elementwise, reshape, transpose, expand, concat, constant_of_shape, slice, tile, gather, pad, range, clip,
    reduce, matmul;

}  // namespace tensorferry::folds
