#pragma once

#include "ir/model.h"

namespace tensorferry {

/// A LabelEncoder holds its table in attributes, so each look-up would store it anew. Look-ups in one large table
/// become one node, if they stand in one graph and none needs the result of another.
void merge_lookups(Model& model);

}  // namespace tensorferry
