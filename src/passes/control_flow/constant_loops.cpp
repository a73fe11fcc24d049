#include "passes/control_flow/constant_loops.h"

#include <ranges>
#include <unordered_set>

#include "ops/fold.h"
#include "ops/interpreter.h"
#include "ops/operators.h"
#include "ops/rebuild.h"
#include "ops/region_edges.h"

namespace tensorferry {
namespace {

int64_t size_of_weights(const Model& model) {
  std::unordered_set<Value, ValueHash> seen;
  int64_t size = 0;
  walk(model.main(), [&](const Node& node) {
    for (const Value x : node.inputs()) {
      if (x && x.constant() && seen.insert(x).second) size += size_in_file(*x.constant());
    }
  });
  return size;
}

class ConstantLoops {
 public:
  explicit ConstantLoops(Model& model) : model_(model), marks_(model.value_count()) {}

  bool run() {
    find_fixed_nodes(model_.main());
    for (const FixedNode& fixed : std::views::reverse(fixed_nodes_)) {
      if (!has_output(*fixed.node, kWanted)) continue;
      for (const Value x : fixed.operands) marks_[x.id()] |= kWanted;
    }
    for (const FixedNode& fixed : fixed_nodes_) {
      if (has_output(*fixed.node, kWanted)) interpreter_.run(*fixed.node);
    }
    return replace_last_values();
  }

 private:
  enum Mark : uint8_t { kFixed = 1, kAfterLoop = 2, kWanted = 4 };
  struct FixedNode {
    Node* node;
    Values operands;
  };

  bool has(Value x, Mark mark) const { return (marks_[x.id()] & mark) != 0; }
  bool has_output(const Node& node, Mark mark) const {
    return std::ranges::any_of(node.outputs(), [&](Value y) { return has(y, mark); });
  }

  void find_fixed_nodes(const Graph& graph) {
    for (Node* node : graph.nodes()) {
      Values operands = values_read_by(*node);
      if (is_standard(node->op) && !is_random(node->op) &&
          std::ranges::all_of(operands, [&](Value x) { return has(x, kFixed); })) {
        const bool is_after_loop =
            node->op == Op::kLoop || std::ranges::any_of(operands, [&](Value x) { return has(x, kAfterLoop); });
        for (const Value y : node->outputs()) marks_[y.id()] = is_after_loop ? kFixed | kAfterLoop | kWanted : kFixed;
        fixed_nodes_.push_back({node, std::move(operands)});
      } else {
        for (const Graph* region : node->regions()) find_fixed_nodes(*region);
      }
    }
  }

  // From the end, so that where a value is too large, those that it is computed from get their turn.
  bool replace_last_values() {
    constexpr int64_t kWeightsPerSpareByte = 100;
    std::optional<int64_t> spare;
    bool changed = false;
    for (const FixedNode& fixed : std::views::reverse(fixed_nodes_)) {
      Node& node = *fixed.node;
      if (!has_output(node, kAfterLoop)) continue;
      for (const Value y : node.outputs()) {
        const Tensor* tensor = interpreter_.find(y);
        if (!tensor || y.uses().empty()) continue;
        if (!spare) spare = size_of_weights(model_) / kWeightsPerSpareByte;
        const int64_t cost = size_in_file(*tensor) > kFreeGrowth ? size_in_file(*tensor) : 0;
        if (cost > *spare) continue;
        *spare -= cost;
        y.replace_all_uses_with(model_.constant(*tensor));
        changed = true;
      }
      if (node.is_unused()) node.graph()->erase(node);
    }
    return changed;
  }

  Model& model_;
  Interpreter interpreter_;
  std::vector<uint8_t> marks_;
  /// In an order in which they can run, and without the nodes of their regions.
  std::vector<FixedNode> fixed_nodes_;
};

}  // namespace

void evaluate_constant_loops(Model& model) {
  if (count_nodes(model.main(), Op::kLoop) > 0 && ConstantLoops(model).run()) model = rebuild(model);
}

}  // namespace tensorferry
