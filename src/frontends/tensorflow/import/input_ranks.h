#pragma once

#include "ir/graph.h"

namespace tensorferry::tf {

/// The rank that the TensorFlow operators downstream demand of an input, if any does.
std::optional<int64_t> rank_from_uses(Value input);

}  // namespace tensorferry::tf
