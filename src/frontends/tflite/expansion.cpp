#include "frontends/tflite/expansion.h"

#include "frontends/tflite/operators.h"
#include "frontends/tflite/schema.h"
#include "support/inlined_size.h"

namespace tensorferry::tflite {
namespace {

Ints called_subgraphs(const Operator& op) {
  Ints called = op.attrs.ints("branches", {});
  for (const std::string_view role : {"body", "condition", "else", "region", "subgraph", "then"}) {
    if (op.attrs.has(role)) called.push_back(op.attrs.integer(role));
  }
  return called;
}

// The entries of its lists and the characters of its texts.
int64_t length_of(const Operator& op) {
  size_t length = op.name.size() + op.inputs.size() + op.outputs.size();
  for (const auto& entry : op.attrs) {
    const Attribute::Variant& value = entry.second.variant();
    if (const auto* list = std::get_if<Ints>(&value)) length += list->size();
    if (const auto* list = std::get_if<Floats>(&value)) length += list->size();
    if (const auto* text = std::get_if<std::string>(&value)) length += text->size();
  }
  return static_cast<int64_t>(length);
}

void count_subgraph(const FlatTable& model, int64_t index, InlinedSize<int64_t>& size) {
  constexpr int64_t kPortsPerNode = 4;
  constexpr int64_t kEntriesPerNode = 32;
  const FlatTable subgraph = model.item(slot::model::kSubgraphs, index, "subgraph");
  const int64_t operators = subgraph.count(slot::subgraph::kOperators);
  const int64_t ports = subgraph.count(slot::subgraph::kInputs) + subgraph.count(slot::subgraph::kOutputs);
  size.add_nodes(1 + operators + ports / kPortsPerNode);
  for (int64_t i = 0; i < operators; ++i) {
    const Operator op = read_operator(model, subgraph.item(slot::subgraph::kOperators, i, "operator"));
    size.add_nodes(length_of(op) / kEntriesPerNode);
    for (const int64_t callee : called_subgraphs(op)) {
      size.add_call(callee, fmt::format("subgraph {}", callee), [&] { count_subgraph(model, callee, size); });
    }
  }
}

}  // namespace

void check_expansion(const FlatTable& model, int64_t subgraph) {
  InlinedSize<int64_t> size;
  count_subgraph(model, subgraph, size);
}

}  // namespace tensorferry::tflite
