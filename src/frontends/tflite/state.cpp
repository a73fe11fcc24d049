// Variable tensors, resource variables and hash tables.
#include "frontends/tensorflow/lowerings.h"
#include "frontends/tflite/lowerings.h"
#include "frontends/tflite/subgraph_reader.h"

namespace tensorferry::tflite {
namespace {

// No variable has such a name, since theirs are printable.
constexpr std::string_view kTablePrefix = "\ttable";

std::string resource_name(const Values& inputs) {
  if (inputs.empty() || !inputs[0] || !inputs[0].constant() || inputs[0].dtype() != DType::kString ||
      inputs[0].constant()->count() != 1) {
    refuse("its resource is not known before the model runs");
  }
  return inputs[0].constant()->strings()[0];
}

Value operand(const Values& inputs, size_t index) { return Call{.inputs = inputs}.input(index); }

}  // namespace

// The interpreter starts an int8 variable at its zero point, and any other at 0.
const std::string& SubgraphReader::variable_name(int64_t index) {
  std::string& name = context_.variable_names[{index_, index}];
  if (!name.empty()) return name;
  const TensorInfo& info = tensor(index);
  auto& variables = graph_.model().info.variables;
  if (!info.type.is_defined()) fail("the variable {} has no element type", quote(info.name));
  name = printable(info.name);
  while (variables.contains(name)) name += fmt::format("_{}", index);
  Tensor start = Tensor::zeros(info.type.dtype, {});
  if (info.quantization && info.type.dtype == DType::kI8 && info.quantization->zero_point.count() > 0) {
    start = Tensor::from_ints(DType::kI8, {}, {info.quantization->zero_point.ints().at(0)});
  }
  start = Tensor::splat(start, info.allocated_shape);
  variables[name] = is_made_float(index) ? dequantized(start, *info.quantization) : start;
  return name;
}

void SubgraphReader::assign(const std::string& name, Value value) {
  if (!context_.stored) {
    add_node(Op::kAssignVariable, {value}, {{"name", name}}, {});
    return;
  }
  if (graph_.owner()) fail("it initialises a resource inside a loop or branch");
  (*context_.stored)[name] = value;
}

// What the subgraph stores is worked out now, by lowering it alone, and becomes the saved values.
void SubgraphReader::read_initialiser(int64_t subgraph) {
  if (contains(context_.initialisers_read, subgraph)) return;
  if (context_.stored) refuse("it is called by another CALL_ONCE");
  context_.initialisers_read.push_back(subgraph);
  Model initialiser;
  std::map<std::string, Value> stored;
  context_.stored = &stored;
  call(subgraph, initialiser.main(), {});
  context_.stored = nullptr;
  for (const auto& [name, value] : stored) initialiser.add_output(name, value);
  const Model folded = lower(initialiser, {kDialect, {"tf.", tf::find_lowering}});
  for (size_t i = 0; i < stored.size(); ++i) {
    const std::string& name = folded.info.output_names[i];
    const Tensor* value = folded.main().results()[i].constant();
    if (!value) refuse("what it stores in {} cannot be computed before the model runs", quote(name));
    (name.starts_with(kTablePrefix) ? context_.table_parts : graph_.model().info.variables)[name] = *value;
  }
}

Value SubgraphReader::table_part(const std::string& name) {
  const auto part = context_.table_parts.find(name);
  if (part == context_.table_parts.end()) refuse("its table is not filled with constants");
  return graph_.model().constant(part->second);
}

// A table keeps what it was given first.
void SubgraphReader::fill_table(const Values& inputs) {
  for (const auto& [part, position] : {std::pair(" keys", 1), std::pair(" values", 2)}) {
    const std::string name = resource_name(inputs) + part;
    const Value value = operand(inputs, position);
    if (context_.stored && !graph_.owner()) {
      context_.stored->emplace(name, value);
    } else if (value.constant() && !graph_.owner()) {
      context_.table_parts.emplace(name, *value.constant());
    } else {
      refuse("it fills its table while the model runs");
    }
  }
}

void SubgraphReader::define_resource(const Operator& op, const std::string& name) {
  define_outputs(op, {graph_.model().constant(Tensor::from_strings({}, {name}))});
}

bool SubgraphReader::read_stateful(const Operator& op) {
  if (op.name == "CALL_ONCE") {
    read_initialiser(op.attrs.integer("subgraph"));
  } else if (op.name == "VAR_HANDLE") {
    const std::string& container = op.attrs.text("container");
    define_resource(op, printable((container.empty() ? "" : container + "/") + op.attrs.text("shared_name")));
  } else if (op.name == "HASHTABLE") {
    define_resource(op, fmt::format("{} {}", kTablePrefix, op.attrs.integer("table")));
  } else if (op.name == "ASSIGN_VARIABLE") {
    const Values inputs = values_of(op.inputs);
    assign(resource_name(inputs), operand(inputs, 1));
  } else if (op.name == "READ_VARIABLE") {
    const std::string name = resource_name(values_of(op.inputs));
    if (op.outputs.size() != 1) refuse("it needs one output");
    if (context_.stored && !context_.stored->contains(name)) refuse("its variable is not initialised");
    define_outputs(op, context_.stored ? Values{context_.stored->at(name)}
                                       : add_node(Op::kReadVariable, {}, {{"name", name}}, output_types(op)).outputs());
  } else if (op.name == "HASHTABLE_IMPORT") {
    fill_table(values_of(op.inputs));
  } else if (op.name == "HASHTABLE_FIND" || op.name == "HASHTABLE_SIZE") {
    const Values inputs = values_of(op.inputs);
    const Values parts = {table_part(resource_name(inputs) + " keys"), table_part(resource_name(inputs) + " values")};
    define_outputs(op,
                   add_node("tfl." + op.name, concatenated(parts, sublist(inputs, 1)), {}, output_types(op)).outputs());
  } else {
    return false;
  }
  return true;
}

// Flex nodes for resources mean what the builtins mean. Any other that changes one must not pass for dead code.
bool SubgraphReader::read_stateful_flex(const Operator& op, const tf::NodeDef& node) {
  static const std::map<std::string_view, std::string> builtins = {{"AssignVariableOp", "ASSIGN_VARIABLE"},
                                                                   {"InitializeTableV2", "HASHTABLE_IMPORT"},
                                                                   {"LookupTableFindV2", "HASHTABLE_FIND"},
                                                                   {"LookupTableImportV2", "HASHTABLE_IMPORT"},
                                                                   {"ReadVariableOp", "READ_VARIABLE"}};
  if (const auto builtin = builtins.find(node.op); builtin != builtins.end()) {
    return read_stateful({.name = builtin->second, .inputs = op.inputs, .outputs = op.outputs});
  }
  if (node.op == "VarHandleOp") {
    return read_stateful({.name = "VAR_HANDLE", .attrs = node.attrs, .outputs = op.outputs});
  }
  if (node.op == "HashTableV2" && !node.attrs.text("shared_name").empty()) {
    define_resource(op, fmt::format("{} named {}", kTablePrefix, node.attrs.text("shared_name")));
    return true;
  }
  const bool takes_resource = !op.inputs.empty() && op.inputs[0] != -1 && !tensor(op.inputs[0]).type.is_defined();
  if (takes_resource && op.outputs.empty()) throw Unsupported();
  return false;
}

}  // namespace tensorferry::tflite
