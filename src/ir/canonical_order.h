#pragma once

#include "ir/graph.h"

namespace tensorferry {

/// The nodes in an order that depends on the graph alone, and not on the order in which they were built, which C++
/// leaves to the compiler: each stands right after what it needs, from the first result and the first operand on.
/// Nodes that no result needs come last. A graph that reads or assigns variables keeps its order.
std::vector<Node*> canonical_order(const Graph& graph);

}  // namespace tensorferry
