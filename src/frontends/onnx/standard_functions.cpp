// The standard defines many operators by a body of simpler ones, which serves where a target lacks the operator.
#include "frontends/onnx/graph_reader.h"
#include "frontends/onnx/reader.h"
#include "ops/onnx_protos.h"
#include "ops/schema.h"
#include "ops/schema_registry.h"

namespace tensorferry::onnx_input {
namespace {

onnx::NodeProto call_message(const Node& node, const onnx::OpSchema& schema) {
  onnx::NodeProto call;
  to_proto(node.op, node.attrs, call);
  for (const Value input : node.inputs()) call.add_input(input ? "x" : "");
  for (size_t i = 0; i < node.outputs().size(); ++i) call.add_output("y");
  for (const auto& [name, attribute] : schema.attributes()) {
    if (!node.attrs.has(name) && attribute.default_value.has_name()) *call.add_attribute() = attribute.default_value;
  }
  return call;
}

std::optional<onnx::FunctionProto> body_of(const Node& node, const onnx::NodeProto& call,
                                           const onnx::OpSchema& schema) {
  if (const onnx::FunctionProto* fixed = schema.HasFunction() ? schema.GetFunction(kIrOpset) : nullptr) return *fixed;
  if (!schema.HasContextDependentFunction()) return std::nullopt;
  std::vector<onnx::TypeProto> types(node.inputs().size());
  for (size_t i = 0; i < types.size(); ++i) {
    const Value input = node.inputs()[i];
    if (input)
      to_proto(
          input.type(), [](const Dim&) { return ""; }, types[i]);
  }
  onnx::FunctionProto body;
  const onnx::FunctionBodyBuildContextImpl context(call, types);
  return schema.BuildContextDependentFunction(context, body, kIrOpset) ? std::optional(body) : std::nullopt;
}

bool expand(Model& model, Node& node) {
  const onnx::OpSchema* schema = schema_registry().GetSchema(std::string(node.op.name()), kIrOpset, "");
  if (!schema || !node.regions().empty()) return false;
  const onnx::NodeProto call = call_message(node, *schema);
  const auto body = body_of(node, call, *schema);
  if (!body) return false;
  const std::string call_bytes = call.SerializeAsString();
  const Bytes both(call_bytes + body->SerializeAsString());
  const Values results =
      GraphReader(model, {both, std::nullopt})
          .inline_before(node, both.view().substr(0, call_bytes.size()), both.view().substr(call_bytes.size()));
  for (const Value output : node.outputs()) {
    if (output.index() >= results.size() || !results[output.index()]) continue;
    // This keeps the rank, which inference may lose on the way through the body.
    const Node& declared =
        node.graph()->add_node("onnx.Output", {results[output.index()]}, {}, {output.type()}, node.origin, &node);
    output.replace_all_uses_with(declared.output());
  }
  return true;
}

}  // namespace

Model expand_standard_functions(Model model, const std::function<bool(const Node&)>& wanted) {
  // A body may use further functions.
  constexpr int kMostRounds = 4;
  for (int round = 0; round < kMostRounds; ++round) {
    bool expanded = false;
    walk(model.main(), [&](Node& node) { expanded |= wanted(node) && expand(model, node); });
    if (!expanded) break;
    model = lower(model, {kDialect});
  }
  return model;
}

}  // namespace tensorferry::onnx_input
