// Whether a value is an image between the layers of a convolutional network, and so will have its channels first.
#pragma once

#include "ir/graph.h"

namespace tensorferry {

/// Both look a few nodes far, through those that move elements or work on each alone.
bool comes_from_window(Value x);
bool goes_into_window(Value x);

}  // namespace tensorferry
