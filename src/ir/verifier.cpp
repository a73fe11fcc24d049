#include "ir/verifier.h"

namespace tensorferry {
namespace {

class Verifier {
 public:
  explicit Verifier(const Model& model) : in_scope_(model.value_count()), use_counts_(model.value_count()) {}

  void check(const Graph& graph) {
    Values defined = graph.arguments();
    for (const Value argument : defined) in_scope_[argument.id()] = true;
    for (const Node* node : graph.nodes()) {
      check_inputs(*node);
      for (const Graph* region : node->regions()) {
        require(region->owner() == node, *node, "has a region that another node owns");
        check(*region);
      }
      require(fits_its_regions(*node), *node, "does not fit its regions");
      for (const Value output : node->outputs()) {
        require(output.producer() == node, *node, "has an output of another node");
        in_scope_[output.id()] = true;
        defined.push_back(output);
      }
    }
    check_inputs(graph.terminator());
    require(!contains(graph.results(), Value()), graph.terminator(), "returns an omitted value");
    for (const Value value : defined) {
      require(use_counts_[value.id()] == value.uses().size(), value.producer() ? *value.producer() : graph.terminator(),
              "defines a value that is used outside its graph");
      in_scope_[value.id()] = false;
    }
  }

 private:
  static void require(bool holds, const Node& node, std::string_view otherwise) {
    if (holds) return;
    internal_error("invalid graph: {} from {} {}", printable(node.op.name()), place_of(node), otherwise);
  }

  void check_inputs(const Node& node) {
    for (const Value input : node.inputs()) {
      if (!input || input.constant()) continue;
      require(input.id() < in_scope_.size() && in_scope_[input.id()], node, "uses a value that is not in scope");
      ++use_counts_[input.id()];
    }
  }

  std::vector<bool> in_scope_;
  std::vector<size_t> use_counts_;
};

}  // namespace

bool fits_its_regions(const Node& node) {
  const size_t outputs = node.outputs().size();
  const size_t inputs = node.inputs().size();
  const auto has = [&](size_t region, size_t arguments, size_t results) {
    return region < node.regions().size() && node.region(region).arguments().size() == arguments &&
           node.region(region).results().size() == results;
  };
  if (node.op == Op::kLoop) return has(0, inputs, outputs + 1) && outputs + 2 >= inputs;
  if (node.op == Op::kWhile) return inputs == outputs && has(0, inputs, 1) && has(1, inputs, inputs);
  if (!node.op.is(Op::kIf, Op::kSourceIf, Op::kCase)) return true;
  for (size_t i = 0; i < std::max<size_t>(node.regions().size(), 1); ++i) {
    if (!has(i, 0, outputs)) return false;
  }
  return true;
}

void verify(const Model& model) {
  if (model.info.output_names.size() != model.main().results().size()) {
    internal_error("invalid graph: the outputs and their names differ in number");
  }
  Verifier(model).check(model.main());
}

}  // namespace tensorferry
