// Sliding windows as gathers, for what ONNX's convolutions and pools cannot do.
#pragma once

#include "ops/builder.h"
#include "ops/window_attributes.h"

namespace tensorferry {

/// For each axis. Negative edges cut elements off.
struct Padding {
  Dims low, high, interior;

  /// From low and high of the first axis, then of the second, and so on.
  static Padding from_pairs(const Dims& pairs, int64_t rank);
};
Value padded(Builder& b, Value x, const Padding& padding, Operand filler);

/// The number of windows along an axis that is already padded.
Dim window_count(const Dim& size, const Dim& window, int64_t stride, int64_t dilation);
/// Replaces `axis` by two: the windows, and the positions in each.
Value unfolded(Builder& b, Value x, int64_t axis, const Dim& window, int64_t stride, int64_t dilation);

/// Splits the first axis into groups, which then go in front of the second.
Value groups_to_second_axis(Builder& b, Value x, int64_t groups);
/// The kernel of a Conv as that of the ConvTranspose which takes the same input and gives the same channels, or back.
Value transposed_kernel(Builder& b, Value kernel, int64_t groups);

/// For each element, the sum of those within `radius` of it along the last axis.
Value sums_of_neighbours(Builder& b, Value x, int64_t radius);

}  // namespace tensorferry
