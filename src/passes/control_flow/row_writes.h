#pragma once

#include "ir/graph.h"

namespace tensorferry {

struct RowWrite {
  /// With or without `axis`, as a size of 1.
  Value row;
  int64_t axis;
};

/// Finds that `after` is `before` with the row at the index `trip` replaced, and that nothing else reads `before`.
/// The trip number must stay below the number of rows.
std::optional<RowWrite> find_row_write(Value before, Value after, Value trip);

}  // namespace tensorferry
