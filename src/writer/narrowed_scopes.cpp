#include "writer/narrowed_scopes.h"

#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace tensorferry {
namespace {

using OuterTypes = onnx::shape_inference::GraphInferenceContext::OuterScopeValueTypesMap;

// Names that the subgraphs define count too, since inference compares such a value with an outer one of its name.
void copy_named_in_subgraphs(const onnx::NodeProto& owner, const OuterTypes& outer, OuterTypes& named) {
  const auto copy = [&](const std::string& name) {
    if (const auto entry = outer.find(name); entry != outer.end()) named.insert(*entry);
  };
  for (const onnx::AttributeProto& attribute : owner.attribute()) {
    const onnx::GraphProto& graph = attribute.g();
    for (const auto* values : {&graph.input(), &graph.output(), &graph.value_info()}) {
      for (const onnx::ValueInfoProto& value : *values) copy(value.name());
    }
    for (const onnx::TensorProto& initializer : graph.initializer()) copy(initializer.name());
    for (const onnx::NodeProto& node : graph.node()) {
      std::for_each(node.input().begin(), node.input().end(), copy);
      std::for_each(node.output().begin(), node.output().end(), copy);
      copy_named_in_subgraphs(node, outer, named);
    }
  }
}

void infer_in_narrowed_scope(const onnx::InferenceFunction& infer, onnx::InferenceContext& context) {
  auto& library_context = dynamic_cast<onnx::shape_inference::InferenceContextImpl&>(context);
  const OuterTypes*& scope = library_context.graphInferenceContext_->outer_scope_value_types_by_name;
  OuterTypes named;
  copy_named_in_subgraphs(*library_context.node_, *scope, named);
  const std::shared_ptr<void> restore(nullptr, [&scope, whole = scope](void*) { scope = whole; });
  scope = &named;
  infer(context);
}

std::optional<onnx::OpSchema> with_narrowed_scope(const onnx::OpSchema& schema) {
  const auto is_graph = [](const auto& attribute) { return attribute.second.type == onnx::AttributeProto::GRAPH; };
  const bool has_subgraph = std::any_of(schema.attributes().begin(), schema.attributes().end(), is_graph);
  if (!has_subgraph || !schema.has_type_and_shape_inference_function()) return std::nullopt;
  onnx::OpSchema narrowed = schema;
  narrowed.TypeAndShapeInferenceFunction(
      [infer = schema.GetTypeAndShapeInferenceFunction()](onnx::InferenceContext& context) {
        infer_in_narrowed_scope(infer, context);
      });
  return narrowed;
}

}  // namespace

const onnx::OpSchema* NarrowedScopes::GetSchema(const std::string& op, int opset, const std::string& domain) const {
  const onnx::OpSchema* schema = registry_.GetSchema(op, opset, domain);
  if (!schema) return nullptr;
  const auto [entry, is_new] = narrowed_.try_emplace(schema);
  if (is_new) entry->second = with_narrowed_scope(*schema);
  return entry->second ? &*entry->second : schema;
}

}  // namespace tensorferry
