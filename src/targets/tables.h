// Look-up tables, for engines that lack ai.onnx.ml.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// Whether a LabelEncoder maps integers to numbers.
bool looks_up_integers(const Node& encoder);
/// Such a LabelEncoder as a binary search.
Values look_up_by_search(Builder& b, const Call& encoder);

}  // namespace tensorferry
