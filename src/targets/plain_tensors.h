// For compilers, which want nothing but tensors.
#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Replaces an optional by a flag and a tensor, and a sequence of known length by its items, also across branches.
/// One that is an input or output of the model, or whose length varies, stays.
Model remove_containers(const Model& model);

}  // namespace tensorferry
