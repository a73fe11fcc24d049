#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Moves transposes down through the operators that do not care for the order of axes, until they cancel. Returns
/// nothing if that would leave more of them.
std::optional<Model> propagate_layout(const Model& model);

/// Whether a transpose only moves axes of size 1, so that the elements keep their order.
bool keeps_element_order(const Dims& shape, const Ints& perm);

}  // namespace tensorferry
