// What several StableHLO lowerings share.
#pragma once

#include "ops/lowering.h"
#include "recipes/windows.h"

namespace tensorferry::hlo {

/// The element type that the source declares for an output.
inline DType result_dtype(const SourceOp& op, size_t index = 0) { return op.node().output(index).dtype(); }

/// Refuses the node unless the list has `count` entries; `what` names it in the message.
template <typename T>
std::vector<T> of_length(std::vector<T> list, int64_t count, std::string_view what) {
  if (std::ssize(list) != count) refuse("it has {} {} in place of {}", list.size(), what, count);
  return list;
}

/// A list attribute of `count` entries, which are `fallback` if it is missing or empty.
Ints list_attribute(const SourceOp& op, std::string_view name, int64_t count, int64_t fallback);
/// Refuses axes that are out of range or repeated.
Ints checked_axes(const Ints& axes, int64_t rank);
/// The axes below `rank` that are not among `axes`, which are checked.
Ints remaining_axes(const Ints& axes, int64_t rank);

/// Puts axes of size 1 around those of `x`, so that these become `axes` of a tensor of `rank`.
Value placed_at(Builder& b, Value x, const Ints& axes, int64_t rank);
/// 0, 1, ... along `axis`, in a tensor of `rank` whose other axes have size 1.
Value iota_along(Builder& b, const Dim& count, int64_t axis, int64_t rank, DType dtype = DType::kI64);

/// The value below or above all others of a type.
Value extreme_value(Builder& b, DType dtype, bool highest);
/// The same order in a type that TopK and ArgMax take.
Value sortable(Builder& b, Value x);

/// The elements of a vector, as scalars.
Values elements_of(Builder& b, Value vector, int64_t count);

/// Lowers the node as another operator of StableHLO. It keeps its regions and its declared results.
Values lower_as(Builder& b, SourceOp op, std::string_view name, Values inputs, Attributes attrs = {});
/// An operator of the same meaning in TensorFlow.
Value as_in_tensorflow(Builder& b, std::string_view op, const Values& inputs, Attributes attrs = {});

/// As MatMul, for bools and empty tensors too.
Value matrix_product(Builder& b, Value x, Value y);

}  // namespace tensorferry::hlo
