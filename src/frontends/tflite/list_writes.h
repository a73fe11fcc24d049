// TensorFlow's converter spells "list[i] = row" as concat(list[:i], row, list[i + 1:]). As a scatter it keeps the
// list's shape, and the passes on loops know it.
#pragma once

#include "ir/graph.h"

namespace tensorferry::tflite {

/// The list and i, if the parts of a concatenation along axis 0 have that form. Otherwise empty.
Values list_and_index(const Values& parts);

}  // namespace tensorferry::tflite
