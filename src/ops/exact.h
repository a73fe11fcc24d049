// Corners that ONNX leaves open, and that some sources define.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// An attribute by which a front end says that its source defines these results of a node:
///   ReduceMax, ReduceMin, MaxPool, scatters by max or min    NaN wins, and -inf is a value like any other
///   ReduceSum, ReduceProd and Einsum on integers             all bits count, and wrap around
///   ArgMax, ArgMin                                           NaN is skipped
///   TopK                                                     -0 ranks below 0
/// The legaliser sees to them, and takes the attribute off.
inline constexpr std::string_view kExact = "core.exact";

inline Attributes exact(Attributes attrs = {}) { return attrs.set(kExact, 1); }

/// As Builder::reduce, with further attributes such as `exact()`, or those of the reduction that it replaces.
inline Value reduce_with_attributes(Builder& b, Op op, Value x, const Ints& axes, bool keep_dims,
                                    const Attributes& attrs) {
  if (axes.empty()) return x;
  const Ints sorted = x.has_rank() ? other_axes(other_axes(axes, x.rank()), x.rank()) : axes;
  const Attributes kept = {{"keepdims", keep_dims}};
  return b.op(op, {x, b.ints(sorted)}, attrs.has(kExact) ? exact(kept) : kept);
}

}  // namespace tensorferry
