// The parts from which convolutions and pools are respelt.
#pragma once

#include "recipes/windows.h"

namespace tensorferry {

/// What the window's `pads` or `auto_pad` amount to.
Padding padding_of(const WindowAttributes& window, Value x, const Dims& kernel);
/// From a padded image to [batch, channels, taps..., windows...].
Value taps_and_windows(Builder& b, Value x, const WindowAttributes& window, const Dims& kernel);
/// An AveragePool whose result has a known rank.
Value average_by_sums(Builder& b, const Call& call, const Type& result);

}  // namespace tensorferry
