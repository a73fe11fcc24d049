#include "targets/target.h"

#include "ops/rebuild.h"
#include "ops/schema.h"
#include "targets/earliest_opsets.h"

namespace tensorferry {
namespace {

// The first cure of this kind that the node needs, or null.
template <typename Cure>
const Cure* cure_for(const Node& node, const Target& target) {
  for (const Fault& fault : target.faults) {
    const Cure* cure = std::get_if<Cure>(&fault.cure);
    if (cure && contains(fault.ops, node.op.id()) && cure->arises(node)) return cure;
  }
  return nullptr;
}

// Whether the opset lacks the operator or an attribute, and the legaliser has no shorter equivalent than the
// standard's.
bool is_newer_than(const Node& node, int opset) {
  const Signature* newest = find_signature(node.op, kIrOpset);
  if (!newest) return false;
  // Below that opset, the legaliser has the equivalents and the standard no bodies.
  opset = std::max(opset, kFirstFullOpset);
  const Signature* own = find_signature(node.op, opset);
  if (!own) return node.outputs().size() > 1 || !has_older_equivalent(node.op);
  return std::any_of(node.attrs.begin(), node.attrs.end(), [&](const Attributes::Entry& entry) {
    const auto& [name, value] = entry;
    return newest->attributes.contains(name) && !own->attributes.contains(name) &&
           !older_opsets_imply(node.op, name, value);
  });
}

}  // namespace

void Target::add_kernels(const Ops& ops, const std::vector<DType>& types, int since_opset) {
  for (const Op::Id op : ops) {
    for (const DType type : types) kernels[op].emplace_back(type, since_opset);
  }
}

void Target::add_faults(const Faults& more) { faults.insert(faults.end(), more.begin(), more.end()); }

bool Target::wants_body_of(const Node& node, int opset) const {
  return !has_operator(node.op) || cure_for<ByStandardBody>(node, *this) || is_newer_than(node, opset);
}

Model cure_before_optimising(Model model, const Target& target) {
  bool is_needed = false;
  walk(model.main(), [&](const Node& node) { is_needed = is_needed || cure_for<BeforeOptimising>(node, target); });
  if (!is_needed) return model;
  return rebuild(model, [&](Rebuilder& rebuilder, const Node& node, const Values& inputs) -> Legalised {
    const BeforeOptimising* cure = cure_for<BeforeOptimising>(node, target);
    if (!cure) return std::nullopt;
    Builder& b = rebuilder.builder();
    return with_shapes_of(b, node, cure->build(b, {node.op, inputs, node.attrs, node.outputs().size()}));
  });
}

}  // namespace tensorferry
