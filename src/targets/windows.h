// The parts from which convolutions and pools are respelt.
#pragma once

#include "recipes/windows.h"

namespace tensorferry {

/// What the window's `pads` or `auto_pad` amount to.
Padding padding_of(const WindowAttributes& window, Value x, const Dims& kernel);
/// From a padded image to [batch, channels, taps..., windows...].
Value taps_and_windows(Builder& b, Value x, const WindowAttributes& window, const Dims& kernel);
/// A MaxPool without `ceil_mode`, with its indices if it has them.
Values max_pool_by_taps(Builder& b, const Call& call);
/// An AveragePool whose result has a known rank.
Value average_by_sums(Builder& b, const Call& call, const Type& result);

}  // namespace tensorferry
