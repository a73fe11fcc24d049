#include "ops/region_edges.h"

namespace tensorferry {
namespace {

const Node* loop_with_argument(Value value) {
  const Node* owner = value.producer() || value.constant() ? nullptr : value.graph()->owner();
  return owner && owner->op == Op::kLoop ? owner : nullptr;
}

}  // namespace

Values sources_across_regions(Value value) {
  // A loop's inputs and its body's arguments begin with the trip and the condition, and its results with the condition.
  constexpr size_t kCounters = 2;
  const size_t index = value.index();
  if (const Node* branches = value.produced_by(Op::kIf))
    return {branches->region(0).results()[index], branches->region(1).results()[index]};
  const Node* loop = value.producer() ? value.produced_by(Op::kLoop) : loop_with_argument(value);
  if (!loop || (!value.producer() && index < kCounters)) return {};
  const size_t slot = value.producer() ? index : index - kCounters;
  Values sources = {loop->region(0).results()[slot + 1]};
  if (const Value initial = loop->optional_input(slot + kCounters)) sources.push_back(initial);
  return sources;
}

Values values_read_by(const Node& node) {
  Values operands;
  const auto add = [&](const Node& user) {
    for (const Value x : user.inputs()) {
      const auto defines_it = [&](const Graph* region) { return region->defines(x); };
      if (x && !x.constant() && std::ranges::none_of(node.regions(), defines_it)) operands.push_back(x);
    }
  };
  add(node);
  for (const Graph* region : node.regions()) {
    add(region->terminator());
    walk(*region, [&](const Node& inner) {
      add(inner);
      for (const Graph* below : inner.regions()) add(below->terminator());
    });
  }
  return operands;
}

bool is_trip_number(Value value) { return loop_with_argument(value) && value.index() == 0; }

}  // namespace tensorferry
