#include "passes/structure/variables.h"

#include <set>

#include "ops/builder.h"

namespace tensorferry {
namespace {

using State = std::map<std::string, Value>;

// In the order of their first assignment.
Strings assigned_in(const std::vector<Graph*>& graphs) {
  Strings names;
  std::set<std::string> seen;
  for (const Graph* graph : graphs) {
    walk(*graph, [&](const Node& node) {
      if (node.op == Op::kAssignVariable && seen.insert(node.attrs.text("name")).second)
        names.push_back(node.attrs.text("name"));
    });
  }
  return names;
}

// Of the saved variables that are assigned. An assignment's attribute `declared` says which sizes may change.
std::map<std::string, Type> state_types(const Model& model) {
  std::map<std::string, Type> types;
  walk(model.main(), [&](const Node& node) {
    if (node.op != Op::kAssignVariable) return;
    const auto saved = model.info.variables.find(node.attrs.text("name"));
    if (saved == model.info.variables.end()) return;
    Dims& shape = *types.try_emplace(saved->first, saved->second.type()).first->second.shape;
    if (!node.attrs.has("declared")) return;
    const auto& declared = node.attrs.type("declared").shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!declared || (axis < declared->size() && !(*declared)[axis].is_static())) shape[axis] = Dim::unknown();
    }
  });
  return types;
}

class StateThreader {
 public:
  explicit StateThreader(Model& model) : model_(model) {}

  void thread(Graph& graph, State& state) {
    for (Node* node : graph.nodes()) {
      if (node->op == Op::kReadVariable) {
        node->output().replace_all_uses_with(current(node->attrs.text("name"), state, *node));
        graph.erase(*node);
      } else if (node->op == Op::kAssignVariable) {
        state[node->attrs.text("name")] = node->input(0);
        graph.erase(*node);
      } else if (!node->regions().empty()) {
        thread_through(*node, state);
      }
    }
  }

 private:
  Value current(const std::string& name, const State& state, Node& reader) {
    if (const auto assigned = state.find(name); assigned != state.end()) return assigned->second;
    if (const auto saved = model_.info.variables.find(name); saved != model_.info.variables.end()) {
      const Value constant = model_.constant(saved->second);
      if (constant.name().empty()) constant.set_name(name);
      return constant;
    }
    const Refusal refusal("the variable has no saved value",
                          "convert the checkpoint or SavedModel, or freeze the graph");
    const OriginPtr origin = make_origin(name, "Variable");
    return reader.graph()->add_node(Op::kRefused, {}, attributes_of(refusal), {Type()}, origin, &reader).output();
  }

  void thread_through(Node& node, State& state) {
    const Strings assigned = assigned_in(node.regions());
    const bool is_loop = node.op == Op::kWhile;
    if (is_loop && !assigned_in({&node.region(0)}).empty()) {
      fail("the condition of the loop {} assigns a variable", quote(node.origin->name));
    }
    for (Graph* region : node.regions()) {
      State inner = state;
      for (const std::string& name : is_loop ? assigned : Strings()) inner[name] = region->add_argument({});
      thread(*region, inner);
      if (is_loop && region == &node.region(0)) continue;
      for (const std::string& name : assigned)
        region->terminator().add_input(current(name, inner, region->terminator()));
    }
    for (const std::string& name : assigned) {
      if (is_loop) node.add_input(current(name, state, node));
      state[name] = node.add_output({});
    }
  }

  Model& model_;
};

}  // namespace

void make_state_explicit(Model& model) {
  // A variable that was never saved is scratch space: it is no input, and reading it first is refused.
  Strings kept = assigned_in({&model.main()});
  std::erase_if(kept, [&](const std::string& name) { return !model.info.variables.contains(name); });
  const std::map<std::string, Type> types = state_types(model);
  const Strings ends = concatenated(model.input_names(), model.info.output_names);
  std::set<std::string> taken(ends.begin(), ends.end());
  State state;
  for (const std::string& name : kept) {
    std::string input = name;
    while (!taken.insert(input).second) input += "_state";
    const Tensor& saved = model.info.variables.at(name);
    state[name] = model.add_input(input, types.at(name));
    model.info.input_defaults[input] = saved;
  }
  const State inputs = state;
  StateThreader(model).thread(model.main(), state);
  for (const std::string& name : kept) {
    const std::string& input = inputs.at(name).name();
    model.add_output(input + "_next", state[name]);
    model.note(fmt::format(
        "the model assigns the variable {}: to keep its state, feed the output {} to the input {} of the next call",
        quote(name), quote(input + "_next"), quote(input)));
  }
  model.info.variables.clear();
}

}  // namespace tensorferry
