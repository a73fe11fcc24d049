#include "ops/lowering.h"

#include "ops/rebuild.h"

namespace tensorferry {
namespace {

Builder::Branch branch_of(const SourceOp& op, size_t index) {
  return [&op, index] { return op.inline_region(index, {}); };
}

Values lower_if(Builder& b, const SourceOp& op) { return b.if_else(op.input(0), branch_of(op, 0), branch_of(op, 1)); }

Values lower_case(Builder& b, const SourceOp& op) {
  std::vector<Builder::Branch> branches;
  for (size_t i = 0; i < op.node().regions().size(); ++i) branches.push_back(branch_of(op, i));
  return b.switch_case(op.input(0), branches);
}

Values lower_while(Builder& b, const SourceOp& op) {
  return b.while_loop(
      op.inputs,
      [&](const Values& values) {
        const Values condition = op.inline_region(0, values);
        if (condition.size() != 1) refuse("its condition gives {} values", condition.size());
        return condition[0];
      },
      [&](const Values& values) { return op.inline_region(1, values); });
}

Lowering find_control_flow(Op op) {
  return op == Op::kSourceIf ? lower_if : op == Op::kCase ? lower_case : op == Op::kWhile ? lower_while : nullptr;
}

}  // namespace

SourceOp::SourceOp(const Node& node, const Values& new_inputs, Rebuilder& rebuilder)
    : SourceCall{node.op.name(), new_inputs, node.attrs, node.outputs().size()}, node_(&node), rebuilder_(&rebuilder) {
  op.remove_prefix(op.find('.') + 1);
}

const Tensor& SourceOp::constant_input(size_t index, std::string_view what) const {
  if (!input(index).constant()) refuse("its {} must be known before the model runs", what);
  return *input(index).constant();
}

const Node& SourceOp::node() const {
  if (!node_) internal_error("a lowering that another one calls has no node");
  return *node_;
}

Values SourceOp::inline_region(size_t index, const Values& arguments) const {
  return rebuilder_->inline_region(node().region(index), arguments);
}

Model lower(const Model& source, const std::vector<Dialect>& dialects) {
  return rebuild(source, [&](Rebuilder& rebuilder, const Node& node, const Values& inputs) -> std::optional<Values> {
    Lowering lowering = find_control_flow(node.op);
    for (const Dialect& dialect : dialects) {
      if (!node.op.name().starts_with(dialect.prefix)) continue;
      lowering = dialect.find(node.op.name().substr(dialect.prefix.size()));
      if (!lowering) throw Unsupported();
      break;
    }
    if (!lowering) return std::nullopt;
    return lowering(rebuilder.builder(), SourceOp(node, inputs, rebuilder));
  });
}

}  // namespace tensorferry
