// From what a table is filled with to the entries that it then has.
#pragma once

#include "ir/tensor.h"

namespace tensorferry::tf {

struct TableEntries {
  Tensor keys;
  Tensor values;
};

/// Fails if a key has two values, as filling a static table does.
void check_one_value_per_key(const TableEntries& entries);

/// A dense table is saved as all its buckets. `markers` are the keys of the empty ones and of the deleted ones.
TableEntries occupied_buckets(const TableEntries& buckets, const std::vector<Tensor>& markers, const Ints& value_dims);

}  // namespace tensorferry::tf
