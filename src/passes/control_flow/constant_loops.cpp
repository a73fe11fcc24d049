#include "passes/control_flow/constant_loops.h"

#include <ranges>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/tensor_views.h"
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

// The nodes of a graph that depend on nothing but constants and some given values.
class FixedPart {
 public:
  FixedPart(const Graph& graph, const Values& given) : fixed_(given.begin(), given.end()) { find_nodes(graph); }

  bool has(Value x) const { return x.constant() || fixed_.contains(x); }
  bool follows_loop(const Node& node) const { return has_output_in(after_loop_, node); }

  // Its loops, what follows from them, and what these and `also` need, in an order in which they can run.
  std::vector<Node*> nodes_to_run(const Values& also = {}) const {
    ValueSet wanted = after_loop_;
    wanted.insert(also.begin(), also.end());
    std::vector<Node*> nodes;
    for (const auto& [node, operands] : std::views::reverse(nodes_)) {
      if (!has_output_in(wanted, *node)) continue;
      wanted.insert(operands.begin(), operands.end());
      nodes.push_back(node);
    }
    return after_loop_.empty() ? std::vector<Node*>() : std::vector(nodes.rbegin(), nodes.rend());
  }

 private:
  using ValueSet = std::unordered_set<Value, ValueHash>;

  static bool has_output_in(const ValueSet& set, const Node& node) {
    return std::ranges::any_of(node.outputs(), [&](Value y) { return set.contains(y); });
  }

  void find_nodes(const Graph& graph) {
    for (Node* node : graph.nodes()) {
      const auto is_fixed = [&](Value x) { return !x || has(x); };
      const bool may_be_fixed =
          is_standard(node->op) && !is_random(node->op) && std::ranges::all_of(node->inputs(), is_fixed);
      Values operands = may_be_fixed ? values_read_by(*node) : Values();
      if (!may_be_fixed || !std::ranges::all_of(operands, is_fixed)) {
        for (const Graph* region : node->regions()) find_nodes(*region);
        continue;
      }
      fixed_.insert(node->outputs().begin(), node->outputs().end());
      if (node->op == Op::kLoop || std::ranges::any_of(operands, [&](Value x) { return after_loop_.contains(x); }))
        after_loop_.insert(node->outputs().begin(), node->outputs().end());
      nodes_.emplace_back(node, std::move(operands));
    }
  }

  ValueSet fixed_, after_loop_;
  std::vector<std::pair<Node*, Values>> nodes_;
};

// Those of a loop, such as a key, that begin as constants and follow from one another and the trip alone.
std::optional<Ints> fixed_carried_values(const Node& loop) {
  constexpr int kMostTries = 4;
  const Graph& body = loop.region(0);
  Ints slots = axis_range(2, std::ssize(loop.inputs()));
  std::erase_if(slots, [&](int64_t slot) { return !loop.input(slot).constant(); });
  for (int tries = 0; tries < kMostTries; ++tries) {
    const FixedPart part(body, pick(body.arguments(), concatenated({0}, slots)));
    if (std::erase_if(slots, [&](int64_t slot) { return !part.has(body.results()[slot - 1]); }) == 0) return slots;
  }
  return std::nullopt;
}

class ConstantLoops {
 public:
  explicit ConstantLoops(Model& model) : model_(model) {}

  bool run() {
    const FixedPart part(model_.main(), {});
    const std::vector<Node*> nodes = part.nodes_to_run();
    for (const Node* node : nodes) interpreter_.run(*node);
    replace_last_values(part, nodes, [&](Value y) {
      const Tensor* tensor = interpreter_.find(y);
      return tensor && afford(size_in_file(*tensor)) ? model_.constant(*tensor) : Value();
    });
    walk(model_.main(), [&](const Node& node) {
      if (node.op == Op::kLoop && count_nodes(node.region(0), Op::kLoop) > 0) tabulate_inner_loops(node);
    });
    return changed_;
  }

 private:
  using Rows = std::unordered_map<Value, std::vector<Tensor>, ValueHash>;

  bool afford(int64_t size) {
    constexpr int64_t kWeightsPerSpareByte = 100;
    if (size <= kFreeGrowth) return true;
    if (!spare_bytes_) spare_bytes_ = size_of_weights(model_) / kWeightsPerSpareByte;
    if (size > *spare_bytes_) return false;
    *spare_bytes_ -= size;
    return true;
  }

  // From the end, so that where a value is too large, those that it is computed from get their turn.
  void replace_last_values(const FixedPart& part, const std::vector<Node*>& nodes,
                           const std::function<Value(Value)>& stored) {
    for (Node* node : std::views::reverse(nodes)) {
      if (!part.follows_loop(*node)) continue;
      for (const Value y : node->outputs()) {
        const Value replacement = y.uses().empty() ? Value() : stored(y);
        if (replacement) y.replace_all_uses_with(replacement);
        changed_ |= static_cast<bool>(replacement);
      }
      if (node->is_unused()) node->graph()->erase(*node);
    }
  }

  // A sampler draws on each trip, from a key that no input has a bearing on. Its noise is a table with a row a trip.
  void tabulate_inner_loops(const Node& loop) {
    // What an enclosing loop held on its last trip is no constant.
    interpreter_.forget();
    constexpr double kMostTrips = 4096;
    const double trips = loop.optional_input(0) ? loop.input(0).uniform().value_or(0) : 0;
    const auto slots = trips >= 1 && trips <= kMostTrips ? fixed_carried_values(loop) : std::nullopt;
    if (!slots) return;
    const Graph& body = loop.region(0);
    const FixedPart part(body, pick(body.arguments(), concatenated({0}, *slots)));
    Values next;
    for (const int64_t slot : *slots) next.push_back(body.results()[slot - 1]);
    const std::vector<Node*> nodes = part.nodes_to_run(next);
    Rows all_rows = run_trips(loop, static_cast<int64_t>(trips), *slots, nodes);
    replace_last_values(part, nodes, [&](Value y) {
      const std::vector<Tensor>& rows = all_rows[y];
      const auto is_like_first = [&](const Tensor& row) { return row.dims() == rows[0].dims(); };
      if (std::ssize(rows) != static_cast<int64_t>(trips) || !std::ranges::all_of(rows, is_like_first) ||
          !afford(rows[0].size_in_bytes() * std::ssize(rows)))
        return Value();
      const Values operands = {model_.constant(concatenated(rows, 0).loaded()), body.arguments()[0]};
      return y.graph()->add_node(Op::kGather, operands, {}, {y.type()}, y.producer()->origin, y.producer()).output();
    });
  }

  // A value that is not known on every trip has fewer rows.
  Rows run_trips(const Node& loop, int64_t trips, const Ints& slots, std::vector<Node*> nodes) {
    constexpr int64_t kMostBytes = 32 << 20;
    const Graph& body = loop.region(0);
    const Values arguments = pick(body.arguments(), concatenated({0}, slots));
    Values carried = pick(loop.inputs(), slots);
    Rows rows;
    int64_t bytes = 0;
    for (int64_t trip = 0; trip < trips && !nodes.empty() && bytes < kMostBytes; ++trip) {
      std::vector<Tensor> tensors = {Tensor::from_ints(DType::kI64, {}, {trip})};
      for (size_t i = 0; i < slots.size(); ++i) {
        const Tensor* tensor = interpreter_.find(std::exchange(carried[i], body.results()[slots[i] - 1]));
        if (!tensor) return {};
        tensors.push_back(*tensor);
      }
      interpreter_.set(arguments, tensors);
      for (Node* node : std::exchange(nodes, {})) {
        if (!interpreter_.run(*node)) continue;
        nodes.push_back(node);
        for (const Value y : node->outputs()) {
          const Tensor& tensor = *interpreter_.find(y);
          rows[y].push_back(tensor.reshaped(concatenated({1}, tensor.dims())));
          bytes += tensor.size_in_bytes();
        }
      }
    }
    return rows;
  }

  Model& model_;
  Interpreter interpreter_;
  std::optional<int64_t> spare_bytes_;
  bool changed_ = false;
};

}  // namespace

void evaluate_constant_loops(Model& model) {
  if (count_nodes(model.main(), Op::kLoop) > 0 && ConstantLoops(model).run()) model = rebuild(model);
}

}  // namespace tensorferry
