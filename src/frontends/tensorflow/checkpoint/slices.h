// Tensors that a checkpoint holds in parts.
#pragma once

#include "ir/tensor.h"

namespace tensorferry::tf {

/// A box of a tensor, as a TensorSliceProto gives it.
struct SliceBounds {
  Ints starts;
  /// -1 is the whole axis.
  Ints lengths;

  explicit SliceBounds(std::string_view message);
  /// Its sizes in a tensor of the sizes `whole`. Fails unless it lies inside.
  Ints dims_in(const Ints& whole) const;
};

struct StoredSlice {
  SliceBounds bounds;
  Tensor tensor;
};

/// A view of the whole. Fails unless the slices cover it exactly, which they may do in any arrangement.
Tensor assemble_slices(const std::vector<StoredSlice>& slices, DType dtype, const Ints& dims);

}  // namespace tensorferry::tf
