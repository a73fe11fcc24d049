// Tells from a matrix or a list of indices by which of Resize's filters it resamples an axis.
#pragma once

#include <bitset>

#include "ir/graph.h"

namespace tensorferry {

/// Where several fit, the first is taken.
enum class Filter : uint8_t {
  kNearestFloor,
  kNearestCentre,
  kLinear,
  kLinearCorners,
  kLinearAsymmetric,
  kLinearAntialiased,
  /// Without antialiasing it differs only where it shrinks, which not all engines can in every layout.
  kCubicAntialiased,
};
inline constexpr size_t kFilterCount = 7;
using Filters = std::bitset<kFilterCount>;

Filters filters_of(std::initializer_list<Filter> list);
/// Those that repeat each pixel, at a whole factor.
Filters nearest_filters();
/// Those that not every engine and opset has.
Filters wide_filters();
Attributes resize_attributes(Filter filter);

/// The filters that take just these of `size` pixels.
Filters filters_that_pick(const Ints& indices, int64_t size);
/// The filters whose weights are those of `matrix`, up to the rounding of positions. It is a constant, or computed from
/// small ones, and `old_axis` is the one that a product sums over.
Filters filters_that_weigh(Value matrix, int64_t old_axis);

}  // namespace tensorferry
