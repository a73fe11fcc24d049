#include "passes/optimise/shape_givers.h"

#include "ops/rebuild.h"

namespace tensorferry {
namespace {

bool reads_global_sizes(const Node& node) {
  const auto sizes = node.op == Op::kShape ? node.output().elements() : std::nullopt;
  return sizes && std::ranges::all_of(*sizes, &Dim::is_global);
}

void mark_needed(const Graph& graph, std::vector<bool>& is_needed) {
  for (const Value result : graph.results()) is_needed[result.id()] = true;
  const std::vector<Node*> nodes = graph.nodes();
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    const Node& node = **next;
    if (std::ranges::none_of(node.outputs(), [&](Value x) { return is_needed[x.id()]; })) continue;
    for (const Graph* region : node.regions()) mark_needed(*region, is_needed);
    for (const Value input : reads_global_sizes(node) ? Values() : node.inputs()) {
      if (input) is_needed[input.id()] = true;
    }
  }
}

}  // namespace

Model rebuild_without_shape_givers(const Model& model) {
  std::vector<bool> is_needed(model.value_count());
  mark_needed(model.main(), is_needed);
  return rebuild(model, [&](Rebuilder& rebuilder, const Node& node, const Values&) -> std::optional<Values> {
    // Outputs that the hook does not give become refusals, which nothing uses.
    if (std::ranges::none_of(node.outputs(), [&](Value x) { return is_needed[x.id()]; })) return Values();
    if (reads_global_sizes(node)) return Values{rebuilder.builder().dims(*node.output().elements())};
    return std::nullopt;
  });
}

}  // namespace tensorferry
