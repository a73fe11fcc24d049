// How values pass into and out of branches and loops.
#pragma once

#include "ir/graph.h"

namespace tensorferry {

/// For an output of an If or a Loop, or an argument of a loop's body: the values whose elements it may hold.
/// Empty for any other value.
Values sources_across_regions(Value value);

/// The node's operands and what its regions read from outside, apart from constants.
Values values_read_by(const Node& node);

/// Whether it is the first argument of a loop's body.
bool is_trip_number(Value value);

}  // namespace tensorferry
