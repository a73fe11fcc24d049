#include "ops/type_check.h"

#include "ops/infer.h"
#include "ops/kept_nodes.h"
#include "ops/operators.h"
#include "ops/region_edges.h"

namespace tensorferry {
namespace {

bool contradict(const Type& a, const Type& b) {
  if (!a.is_defined() || !b.is_defined()) return false;
  if (a.kind != b.kind || a.dtype != b.dtype) return true;
  if (a.item) return !a.vacant && !b.vacant && a.item->dtype != b.item->dtype;
  if (!a.shape || !b.shape) return false;
  return !std::ranges::equal(*a.shape, *b.shape, [](const Dim& x, const Dim& y) { return !provably_differ(x, y); });
}

[[noreturn]] void report_node(const Node& node, const std::string& fault) {
  internal_error("invalid graph: {} from {} {}", printable(node.op.name()), place_of(node), fault);
}

void check_against(const Node& node, Value value, const Type& expected) {
  if (contradict(value.type(), expected))
    report_node(node, fmt::format("has {} in place of {}", to_string(value.type()), to_string(expected)));
}

void check_region_edges(const Node& node) {
  const size_t carried = node.op == Op::kLoop ? node.inputs().size() - 2 : node.outputs().size();
  for (const Value output : node.outputs()) {
    const Values sources = sources_across_regions(output);
    // What reads an If may rule out the shape of one branch.
    const auto fits = [&](Value source) { return !contradict(output.type(), source.type()); };
    const bool only_dtype = output.index() >= carried ||
                            (node.op == Op::kIf && output.type().is_tensor() && std::ranges::any_of(sources, fits));
    for (const Value source : sources) {
      if (!source.is_blocked()) check_against(node, output, only_dtype ? Type::tensor(source.dtype()) : source.type());
    }
  }
}

void check_inference(const Node& node) {
  const auto is_opaque = [](Value x) {
    return x && (x.is_blocked() || !x.type().is_defined() || is_complex(x.dtype()));
  };
  const bool is_inferred = (is_standard(node.op) || has_trait(node.op, kComposite)) && !node.attrs.has(kept::kNode);
  if (!is_inferred || std::ranges::any_of(node.inputs(), is_opaque)) return;
  try {
    const Types types = infer_types(call_of(node));
    for (const Value output : node.outputs()) check_against(node, output, types[output.index()]);
  } catch (const Refusal& refusal) {
    report_node(node, fmt::format("is ill-formed: {}", refusal.what()));
  }
}

}  // namespace

void verify_types(const Model& model) {
  walk(model.main(),
       [](const Node& node) { node.regions().empty() ? check_inference(node) : check_region_edges(node); });
}

}  // namespace tensorferry
