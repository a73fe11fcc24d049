// Finds the branches and loops that TensorFlow 1 spells with Switch, Merge, Enter, Exit and NextIteration.
//
// Every tensor lives in a context: the body itself, one side of a predicate, or a loop's frame. Switch and Enter lead
// into a context, Merge and Exit out of it, and any other node is in the deepest context of its inputs.
#include <numeric>
#include <unordered_set>

#include "frontends/tensorflow/import/body.h"
#include "support/error.h"
#include "support/limits.h"

namespace tensorferry::tf {

class ConstructFinder {
 public:
  explicit ConstructFinder(Body& body) : body_(body), groups_(body.size()) {
    std::iota(groups_.begin(), groups_.end(), 0);
    body.contexts_.push_back({});
    body.output_contexts_.resize(body.size());
  }

  void run() {
    const std::vector<int> order = topological_order();
    for (const int node : order) assign_context(node);
    for (const int node : order) link_branch_nodes(node);
    for (const int node : order) add_to_construct(node);
    for (const int node : order) {
      if (op(node) == "Exit") add_exit(node);
    }
    for (size_t i = 0; i < body_.constructs_.size(); ++i) find_dependencies(body_.constructs_[i], outer_contexts_[i]);
  }

 private:
  std::string_view op(int node) const { return node < body_.size() ? plain_op(body_.node(node)) : ""; }
  int context(Edge edge) const { return body_.context_of(edge); }
  int parent(int context) const { return body_.contexts_[context].parent; }

  std::vector<Edge> data_inputs(int node) const {
    std::vector<Edge> edges = body_.inputs(node);
    std::erase_if(edges, [](const Edge& edge) { return edge.is_control(); });
    return edges;
  }

  Edge data_input(int node, size_t index) const {
    const std::vector<Edge> edges = data_inputs(node);
    if (index >= edges.size()) fail("the {} node {} lacks an input", op(node), quote(body_.node(node).name));
    return edges[index];
  }

  int64_t depth(int context) const {
    int64_t count = 0;
    for (; context != 0; context = parent(context)) {
      if (++count > limits::kNesting)
        throw LimitExceeded(fmt::format("loops and branches nest deeper than the limit of {}", limits::kNesting));
    }
    return count;
  }

  bool is_within(int inner, int outer) const {
    while (inner != outer && inner != 0) inner = parent(inner);
    return inner == outer;
  }

  bool is_loop_merge(int node) const {
    if (op(node) != "Merge") return false;
    const auto& inputs = body_.inputs(node);
    return std::any_of(inputs.begin(), inputs.end(),
                       [&](const Edge& edge) { return op(edge.node) == "NextIteration"; });
  }

  // Nodes on a cycle are left out; the importer reports them if they are needed.
  std::vector<int> topological_order() const {
    std::vector<int> waiting(body_.size());
    std::vector<std::vector<int>> users(body_.size());
    std::vector<int> order;
    for (int node = 0; node < body_.size(); ++node) {
      for (const Edge& input : body_.inputs(node)) {
        if (input.node >= body_.size() || (op(node) == "Merge" && op(input.node) == "NextIteration")) continue;
        ++waiting[node];
        users[input.node].push_back(node);
      }
      if (waiting[node] == 0) order.push_back(node);
    }
    for (size_t i = 0; i < order.size(); ++i) {
      for (const int user : users[order[i]]) {
        if (--waiting[user] == 0) order.push_back(user);
      }
    }
    return order;
  }

  // The Switches of one branch reach their predicate by different copies of it.
  Edge original(Edge edge) const {
    while (op(edge.node) == "Identity" || op(edge.node) == "Switch" || op(edge.node) == "Enter")
      edge = data_input(edge.node, 0);
    return edge;
  }

  int add_context(const Body::Context& added) {
    body_.contexts_.push_back(added);
    return static_cast<int>(body_.contexts_.size()) - 1;
  }

  int side_of(int outer, Edge predicate, bool branch) {
    const auto [entry, added] = sides_.try_emplace({outer, original(predicate), branch});
    if (added) entry->second = add_context({outer, false, predicate, branch});
    return entry->second;
  }

  int deepest_input_context(int node) const {
    int deepest = 0;
    for (const Edge& input : body_.inputs(node)) {
      if (depth(context(input)) > depth(deepest)) deepest = context(input);
    }
    return deepest;
  }

  void assign_context(int node) {
    const int own = deepest_input_context(node);
    std::array<int, 2> outputs = {own, own};
    if (op(node) == "Switch" && op(original(data_input(node, 1)).node) != "LoopCond") {
      outputs = {side_of(own, data_input(node, 1), false), side_of(own, data_input(node, 1), true)};
    } else if (op(node) == "Enter") {
      const auto [frame, added] = frames_.try_emplace(body_.node(node).attrs.text("frame_name", ""));
      if (added) frame->second = add_context({own, true, {}, false});
      if (depth(own) > depth(parent(frame->second)) && !is_within(own, frame->second))
        body_.contexts_[frame->second].parent = own;
      outputs.fill(frame->second);
    } else if (op(node) == "Exit" || is_branch_merge(node)) {
      outputs.fill(parent(own));
    }
    body_.output_contexts_[node] = outputs;
  }

  bool is_branch_merge(int node) const {
    return op(node) == "Merge" && !is_loop_merge(node) && data_inputs(node).size() > 1;
  }

  int group_of(int node) {
    while (groups_[node] != node) node = groups_[node] = groups_[groups_[node]];
    return node;
  }

  // Merges that share work inside a branch must become one If. Aliases and constants, which cost nothing to repeat, do
  // not count: graph optimisers share them between branches that depend on one another.
  void link_branch_nodes(int node) {
    if (!is_branch_merge(node)) return;
    const int outer = context({node, 0});
    const auto claim = [&](int inner) {
      if (op(inner) == "Const" || op(inner) == "NoOp" ||
          (op(inner) == "Identity" && op(data_input(inner, 0).node) == "Switch")) {
        return true;
      }
      const auto [owner, is_first] = owners_.try_emplace({outer, inner}, node);
      groups_[group_of(owner->second)] = group_of(node);
      return is_first;
    };
    walk_back({node}, outer, claim, [](int) {});
  }

  // Visits the nodes below the context `outer` that lead to `pending`, as far as `inside` returns true, and the nodes
  // outside that they read.
  template <typename Inside, typename Outside>
  void walk_back(std::vector<int> pending, int outer, const Inside& inside, const Outside& outside) const {
    std::unordered_set<int> seen(pending.begin(), pending.end());
    while (!pending.empty()) {
      const int node = pending.back();
      pending.pop_back();
      for (const Edge& input : body_.inputs(node)) {
        if (input.node >= body_.size() || !seen.insert(input.node).second) continue;
        // A Switch or Enter stands where its inputs do, and a Merge or Exit where its output does.
        const bool leads_in = op(input.node) == "Switch" || op(input.node) == "Enter";
        const int place = op(input.node) == "Enter" ? parent(context(input))
                          : leads_in                ? deepest_input_context(input.node)
                                                    : context(input);
        if (place == outer || !is_within(place, outer)) {
          outside(input.node);
        } else if (inside(input.node)) {
          pending.push_back(input.node);
        }
      }
    }
  }

  size_t add_construct(int outer) {
    body_.constructs_.emplace_back();
    outer_contexts_.push_back(outer);
    return body_.constructs_.size() - 1;
  }

  Construct& loop_of(int frame) {
    const auto [entry, added] = loops_.try_emplace(frame);
    if (added) entry->second = add_construct(parent(frame));
    Construct& loop = body_.constructs_[entry->second];
    loop.is_loop = true;
    return loop;
  }

  void add_to_construct(int node) {
    const int own = context({node, 0});
    if (op(node) == "LoopCond") loop_of(own).predicate = data_input(node, 0);
    if (is_loop_merge(node)) {
      const bool initial_first = op(data_input(node, 1).node) == "NextIteration";
      loop_of(own).variables.push_back(
          {node, data_input(node, initial_first ? 0 : 1), data_input(node, initial_first ? 1 : 0)});
    }
    if (is_branch_merge(node)) add_branch_result(node);
  }

  void add_branch_result(int merge) {
    const auto [entry, added] = branches_.try_emplace(group_of(merge));
    if (added) entry->second = add_construct(context({merge, 0}));
    body_.construct_indices_[merge] = entry->second;
    Construct& branch = body_.constructs_[entry->second];
    std::vector<Edge> inputs = data_inputs(merge);
    if (!body_.contexts_[context(inputs[0])].branch) std::swap(inputs[0], inputs[1]);
    branch.results.push_back({merge, inputs[0], inputs[1], 0});

    const Body::Context& yes = body_.contexts_[context(inputs[0])];
    if (added) branch.predicate = yes.predicate;
    const auto no = yes.branch ? sides_.find({yes.parent, original(yes.predicate), false}) : sides_.end();
    if (inputs.size() != 2 || no == sides_.end() || no->second != context(inputs[1]) ||
        original(yes.predicate) != original(branch.predicate)) {
      branch.problem = "it does not join the two sides of one predicate";
    }
  }

  void add_exit(int exit) {
    const Edge input = data_input(exit, 0);
    Construct& loop = loop_of(context(input));
    body_.construct_indices_[exit] = loops_.at(context(input));
    const int merge = op(input.node) == "Switch" ? data_input(input.node, 0).node : -1;
    const auto variable = std::find_if(loop.variables.begin(), loop.variables.end(),
                                       [&](const Construct::LoopVariable& entry) { return entry.merge == merge; });
    if (variable == loop.variables.end() || loop.predicate.node < 0)
      loop.problem = "its loop is not in the form that tf.while_loop writes";
    loop.results.push_back({exit, {}, {}, static_cast<size_t>(variable - loop.variables.begin())});
  }

  void find_dependencies(Construct& construct, int outer) const {
    if (!construct.problem.empty() || construct.predicate.node < 0) return;
    std::vector<int> ends;
    for (const Construct::Result& result : construct.results) ends.push_back(result.node);
    for (const Construct::LoopVariable& variable : construct.variables) ends.push_back(variable.merge);
    if (!construct.is_loop) construct.dependencies.push_back(construct.predicate.node);
    walk_back(
        ends, outer, [](int) { return true; }, [&](int node) { construct.dependencies.push_back(node); });
  }

  Body& body_;
  std::map<std::tuple<int, Edge, bool>, int> sides_;
  std::map<std::string, int> frames_;
  /// A union-find forest over the Merges of branches.
  std::vector<int> groups_;
  /// The Merge that first reached a node, by the context that the Merge stands in.
  std::map<std::pair<int, int>, int> owners_;
  std::map<int, size_t> loops_;
  std::map<int, size_t> branches_;
  std::vector<int> outer_contexts_;
};

void find_constructs(Body& body) {
  for (int node = 0; node < body.size(); ++node) {
    const std::string_view op = plain_op(body.node(node));
    if (op == "Merge" || op == "Enter" || op == "Exit" || op == "Switch") return ConstructFinder(body).run();
  }
}

}  // namespace tensorferry::tf
