#pragma once

#include "ops/lowering.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry {

/// Moves the source nodes that `options.custom_ops` names into their domain, where no lowering or pass touches them.
void keep_custom_operators(Model& source, const Options& options, const std::vector<Dialect>& dialects);

}  // namespace tensorferry
