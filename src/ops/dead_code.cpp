#include "ops/dead_code.h"

#include <unordered_set>

namespace tensorferry {
namespace {

bool is_branching(const Node& node) { return node.op == Op::kIf || node.op == Op::kSourceIf || node.op == Op::kCase; }

// Where the carried values stand in a loop: Loop has a trip count and a condition in front, core.While has not.
struct LoopLayout {
  size_t first_input;
  size_t first_result;
  size_t count;
  Graph& body;
};

std::optional<LoopLayout> loop_layout(const Node& node) {
  if (node.op == Op::kLoop) return LoopLayout{2, 1, node.inputs().size() - 2, node.region(0)};
  if (node.op == Op::kWhile) return LoopLayout{0, 0, node.inputs().size(), node.region(1)};
  return std::nullopt;
}

class Liveness {
 public:
  explicit Liveness(const Model& model) : live_values_(model.value_count()) {
    mark_all(model.main().results());
    while (!pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      follow(value);
    }
  }

  bool is_live(Value value) const { return live_values_[value.id()]; }
  bool is_live(const Node& node) const {
    return std::any_of(node.outputs().begin(), node.outputs().end(), [&](Value value) { return is_live(value); });
  }

 private:
  void mark(Value value) {
    if (!value || value.constant() || is_live(value)) return;
    live_values_[value.id()] = true;
    pending_.push_back(value);
  }

  void mark_all(const Values& values) {
    for (const Value value : values) mark(value);
  }

  void follow(Value value) {
    const Node* node = value.producer() ? value.producer() : value.graph()->owner();
    if (!node) return;
    const auto loop = loop_layout(*node);
    if (!value.producer()) {
      // A carried value that the body reads needs its initial and its next value, just as the loop's output does.
      if (loop && value.index() >= loop->first_input) mark(node->output(value.index() - loop->first_input));
      return;
    }
    if (loop) {
      mark(node->region(0).results()[0]);
      for (size_t i = 0; i < loop->first_input; ++i) mark(node->inputs()[i]);
      if (value.index() < loop->count) mark(node->inputs()[loop->first_input + value.index()]);
      mark(loop->body.results()[loop->first_result + value.index()]);
    } else if (is_branching(*node)) {
      mark_all(node->inputs());
      for (const Graph* branch : node->regions()) mark(branch->results()[value.index()]);
    } else if (node->outputs().size() == 1 || followed_.insert(node).second) {
      mark_all(node->inputs());
      for (const Graph* region : node->regions()) mark_all(region->results());
    }
  }

  std::vector<bool> live_values_;
  std::unordered_set<const Node*> followed_;
  Values pending_;
};

// `dead` marks outputs; the lists that they correspond to have `lead` other entries in front.
std::vector<bool> shifted(const std::vector<bool>& dead, size_t lead) {
  return concatenated(std::vector<bool>(lead), dead);
}

Values without(const Values& values, const std::vector<bool>& dead) {
  Values kept;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!dead[i]) kept.push_back(values[i]);
  }
  return kept;
}

void sweep(Graph& graph, const Liveness& liveness) {
  const std::vector<Node*> nodes = graph.nodes();
  for (auto entry = nodes.rbegin(); entry != nodes.rend(); ++entry) {
    Node& node = **entry;
    if (!liveness.is_live(node)) {
      graph.erase(node);
      continue;
    }
    if (node.regions().empty()) continue;
    std::vector<bool> dead;
    for (const Value output : node.outputs()) dead.push_back(!liveness.is_live(output));
    if (const auto loop = loop_layout(node)) {
      loop->body.set_results(without(loop->body.results(), shifted(dead, loop->first_result)));
      node.set_inputs(without(node.inputs(), shifted(dead, loop->first_input)));
      for (Graph* region : node.regions()) region->remove_arguments(shifted(dead, loop->first_input));
      node.remove_outputs(dead);
    } else if (is_branching(node)) {
      for (Graph* branch : node.regions()) branch->set_results(without(branch->results(), dead));
      node.remove_outputs(dead);
    }
    for (Graph* region : node.regions()) sweep(*region, liveness);
  }
}

}  // namespace

void remove_dead_code(Model& model) { sweep(model.main(), Liveness(model)); }

void forward_invariants(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    for (const Graph* region : node->regions()) forward_invariants(*region);
    if (const auto loop = loop_layout(*node)) {
      for (size_t i = 0; i < loop->count; ++i) {
        const Value initial = node->input(loop->first_input + i);
        const Value next = loop->body.results()[loop->first_result + i];
        if (next != initial && next != loop->body.arguments()[loop->first_input + i]) continue;
        for (const Graph* region : node->regions()) {
          region->arguments()[loop->first_input + i].replace_all_uses_with(initial);
        }
        node->output(i).replace_all_uses_with(initial);
      }
    } else if (is_branching(*node)) {
      for (const Value output : node->outputs()) {
        const Value first = node->region(0).results()[output.index()];
        const auto returns_it = [&](const Graph* branch) { return branch->results()[output.index()] == first; };
        const std::vector<Graph*>& branches = node->regions();
        if (!branches[0]->defines(first) && std::all_of(branches.begin(), branches.end(), returns_it)) {
          output.replace_all_uses_with(first);
        }
      }
    }
  }
}

}  // namespace tensorferry
