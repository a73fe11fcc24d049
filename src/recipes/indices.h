// Recognises common patterns of indices and fills.
#pragma once

#include "ir/graph.h"

namespace tensorferry {

/// n, if the value is the vector 0, 1, ..., n - 1; else unknown.
Dim counts_up_to(Value indices);
/// The value n itself, if the vector is a Range from 0 by 1.
Value limit_of_count(Value indices);

/// The one number that fills a constant, or a tensor whose shape is computed.
std::optional<double> filling_of(Value x);

/// The axes that a Slice reverses, if it does nothing else.
Ints reversed_axes(const Node& slice);

/// The value before casts between int32 and int64, for integers that fit both.
Value before_index_casts(Value value);

}  // namespace tensorferry
