// Corners that ONNX leaves open, and that some sources define.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// An attribute by which a front end says that its source defines these results of a node:
///   ReduceMax, ReduceMin, MaxPool, scatters by max or min    NaN wins, and -inf is a value like any other
///   ReduceSum, ReduceProd and Einsum on integers             all bits count, and wrap around
///   Pow and Mod on integers                                  likewise
///   Range on floats                                          each element is rounded on its own
///   DFT                                                      all digits count, whatever the length
///   ArgMax, ArgMin                                           NaN is skipped
///   TopK                                                     -0 ranks below 0
/// The legaliser sees to them, and takes the attribute off.
inline constexpr std::string_view kExact = "core.exact";

/// The reverse, for a ReduceMean whose source leaves the mean of nothing open, and for a random operator whose source
/// does not promise that it draws apart from the others.
inline constexpr std::string_view kLeftOpen = "core.left_open";

/// Of a ScatterND whose source does not count indices from the end.
inline constexpr std::string_view kNoNegativeIndex = "core.no_negative_index";

inline Attributes exact(Attributes attrs = {}) { return attrs.set(kExact, 1); }

/// As Builder::reduce, with further attributes such as `exact()`, or those of the reduction that it replaces.
inline Value reduce_with_attributes(Builder& b, Op op, Value x, const Ints& axes, bool keep_dims,
                                    const Attributes& attrs) {
  if (axes.empty()) return x;
  const Ints sorted = x.has_rank() ? other_axes(other_axes(axes, x.rank()), x.rank()) : axes;
  Attributes kept = {{"keepdims", keep_dims}};
  for (const std::string_view mark : {kExact, kLeftOpen}) {
    if (attrs.has(mark)) kept.set(mark, 1);
  }
  return b.op(op, {x, b.ints(sorted)}, kept);
}

}  // namespace tensorferry
