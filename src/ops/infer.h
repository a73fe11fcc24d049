// Types and symbolic shapes of operators.
#pragma once

#include "ops/call.h"

namespace tensorferry {

/// Refuses a call that is provably ill-formed. Dimensions that it cannot derive are unknown.
Types infer_types(const Call& call);

/// What is known of the elements of a small integer result, such as part of a shape.
std::optional<Dims> infer_elements(const Call& call, const Type& result);

/// The elements of an integer vector, unknown where they are; unset if even its length is.
std::optional<Dims> vector_elements(Value vector);

/// The sorted axes that a reduction removes or keeps as 1; unset if they are not known.
std::optional<Ints> reduced_axes(const Call& reduction);
Ints transpose_permutation(const Call& transpose);

/// What a Slice takes from one axis, after counting from the end and clamping.
struct SlicedAxis {
  int64_t axis;
  Dim start;
  Dim length;
  /// 0 if it is not known.
  int64_t step;
};
/// Unset if the axes are not known.
std::optional<std::vector<SlicedAxis>> sliced_axes(const Call& slice);

}  // namespace tensorferry
