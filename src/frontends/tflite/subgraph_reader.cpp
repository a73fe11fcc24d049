// Tensors as values, control flow and Flex operators.
#include "frontends/tflite/subgraph_reader.h"

#include "frontends/tensorflow/operator_notes.h"
#include "frontends/tflite/schema.h"
#include "support/limits.h"

namespace tensorferry::tflite {

SubgraphReader::SubgraphReader(ReadingContext& context, int64_t index, Graph& graph, std::string scope)
    : context_(context),
      index_(index),
      table_(context.root.item(slot::model::kSubgraphs, index, "subgraph")),
      graph_(graph),
      scope_(std::move(scope)) {
  require_known_fields(table_, "SubGraph", slot::subgraph::kEnd);
}

const TensorInfo& SubgraphReader::tensor(int64_t index) {
  if (const auto found = tensors_.find(index); found != tensors_.end()) return found->second;
  const TensorInfo& info = tensors_[index] = read_tensor(context_.root, table_, index);
  // Any number of tensors may point to the same bytes of a file.
  context_.copied_bytes += info.copied_bytes;
  if (context_.copied_bytes > limits::kLoadedBytes) {
    throw LimitExceeded(fmt::format("its names, strings, state and sparse tensors exceed the limit of {} MiB",
                                    limits::kLoadedBytes >> 20));
  }
  return info;
}

Type SubgraphReader::type_of(int64_t index) {
  return is_made_float(index) ? tensor(index).type.with_dtype(DType::kF32) : tensor(index).type;
}

Node& SubgraphReader::add_node(Op op, const Values& inputs, Attributes attrs, const Types& results) {
  return graph_.add_node(op, inputs, std::move(attrs), results, origin_);
}

Value SubgraphReader::refused(const std::string& reason, const Type& type) {
  return add_node(Op::kRefused, {}, attributes_of(Refusal(reason)), {type}).output();
}

// For a tensor that no operator has written.
Value SubgraphReader::initial_value(int64_t index) {
  const TensorInfo& info = tensor(index);
  Model& model = graph_.model();
  if (info.data) return model.constant(is_made_float(index) ? dequantized(*info.data, *info.quantization) : *info.data);
  if (contains(info.allocated_shape, 0) && info.type.is_defined()) {
    return model.constant(Tensor::zeros(type_of(index).dtype, info.allocated_shape));
  }
  return refused(fmt::format("it reads the tensor {}, which has no data", quote(info.name)), info.type);
}

Value SubgraphReader::value_of(int64_t index) {
  if (index == -1) return {};
  const TensorInfo& info = tensor(index);
  if (!info.obstacle.empty()) return refused(info.obstacle, info.type);
  if (const auto found = values_.find(index); found != values_.end()) return found->second;
  if (info.is_variable) {
    return add_node(Op::kReadVariable, {}, {{"name", variable_name(index)}}, {type_of(index)}).output();
  }
  define(index, initial_value(index));
  return values_.at(index);
}

Values SubgraphReader::values_of(const Ints& indices) {
  Values values;
  for (const int64_t index : indices) values.push_back(value_of(index));
  return values;
}

std::string SubgraphReader::path_of(const std::string& name) const {
  return scope_.empty() ? name : scoped_path(scope_, name);
}

void SubgraphReader::define(int64_t index, Value value) {
  if (index == -1) return;
  if (!value) fail("an omitted tensor is passed on as {}", quote(tensor(index).name));
  if (tensor(index).is_variable) return assign(variable_name(index), value);
  const std::string& name = tensor(index).name;
  const bool is_new = value.name().empty();
  const SourcePaths::Place place{graph_, origin_};
  value = context_.paths.claim_and_give(value, path_of(name), place);
  // A tensor of a call that is inlined into the main graph is also known by its bare name.
  const bool is_inlined = !scope_.empty() && !graph_.owner() && !context_.stored;
  if (is_inlined && is_new && !context_.paths.is_taken(name)) value = context_.paths.claim_and_give(value, name, place);
  values_[index] = value;
}

Types SubgraphReader::output_types(const Operator& op) {
  Types types;
  for (const int64_t index : op.outputs) types.push_back(index == -1 ? Type() : type_of(index));
  return types;
}

void SubgraphReader::define_outputs(const Operator& op, const Values& values) {
  if (values.size() < op.outputs.size())
    fail("the {} {} has too many outputs", printable(op.name), quote(origin_->name));
  const Types types = output_types(op);
  for (size_t i = 0; i < types.size(); ++i) {
    const bool is_declared = types[i].is_defined() && types[i].shape && values[i] && values[i].producer();
    define(op.outputs[i], is_declared ? add_node("tfl.declared", {values[i]}, {}, {types[i]}).output() : values[i]);
  }
}

Values SubgraphReader::read(const Values& arguments) {
  const Ints inputs = table_.int32s(slot::subgraph::kInputs);
  const Ints outputs = table_.int32s(slot::subgraph::kOutputs);
  if (inputs.size() != arguments.size()) {
    fail("subgraph {} takes {} inputs, and is given {}", index_, inputs.size(), arguments.size());
  }
  if (contains(outputs, -1)) fail("subgraph {} omits an output", index_);
  origin_ = make_origin(fmt::format("subgraph_{}", index_), "subgraph");
  for (size_t i = 0; i < inputs.size(); ++i) define(inputs[i], arguments[i]);
  for (int64_t i = 0, count = table_.count(slot::subgraph::kOperators); i < count; ++i) {
    const Operator op = read_operator(context_.root, table_.item(slot::subgraph::kOperators, i, "operator"));
    const bool is_named = !op.outputs.empty() && op.outputs[0] != -1;
    origin_ = make_origin(path_of(is_named ? tensor(op.outputs[0]).name : fmt::format("operator_{}", i)), op.name);
    try {
      read_node(op);
    } catch (const Refusal& refusal) {
      if (op.outputs.empty())
        fail("the {} {} cannot be read: {}", printable(op.name), quote(origin_->name), refusal.what());
      const Node& node = add_node(Op::kRefused, values_of(op.inputs), attributes_of(refusal), output_types(op));
      define_outputs(op, node.outputs());
    }
  }
  return values_of(outputs);
}

void SubgraphReader::read_node(const Operator& op) {
  if (!op.obstacle.empty()) throw Refusal(op.obstacle);
  if (op.is_custom && op.name.starts_with("Flex")) return read_flex(op);
  if (op.is_custom) return read_computation(op);
  if (op.name == "IF") return read_if(op);
  if (op.name == "WHILE" || op.name == "STABLEHLO_WHILE") return read_while(op);
  if (op.name == "STABLEHLO_COMPOSITE") {
    return define_outputs(op, call(op.attrs.integer("subgraph"), graph_, values_of(op.inputs)));
  }
  if (op.name.starts_with("STABLEHLO_")) return read_stablehlo(op);
  if (!read_stateful(op)) read_computation(op);
}

void SubgraphReader::read_flex(const Operator& op) {
  constexpr size_t kNodeItem = 1;
  const std::optional<Bytes> message = flex_vector_string(op.custom_options, kNodeItem);
  if (!message) refuse("its options lack the TensorFlow node");
  const tf::NodeDef node = tf::parse_node_def(*message);
  if (!node.problem.empty()) throw Refusal(node.problem);
  tf::note_dropped_check(graph_.model(), node.op);
  if (read_stateful_flex(op, node)) return;
  define_outputs(op, add_node("tf." + node.op, values_of(op.inputs), node.attrs, output_types(op)).outputs());
}

Values SubgraphReader::call(int64_t subgraph, Graph& graph, const Values& arguments) {
  return SubgraphReader(context_, subgraph, graph, origin_->name).read(arguments);
}

void SubgraphReader::read_if(const Operator& op) {
  const Values inputs = values_of(op.inputs);
  if (inputs.empty()) refuse("it has no condition");
  Node& node = add_node(Op::kSourceIf, {inputs[0]}, {}, output_types(op));
  for (const std::string_view branch : {"then", "else"}) {
    Graph& region = graph_.model().new_region();
    node.add_region(region);
    region.set_results(call(op.attrs.integer(branch), region, sublist(inputs, 1)));
    if (region.results().size() != op.outputs.size()) fail("the IF {} does not fit its branches", quote(origin_->name));
  }
  define_outputs(op, node.outputs());
}

void SubgraphReader::read_while(const Operator& op) {
  const Values inputs = values_of(op.inputs);
  if (inputs.size() != op.outputs.size() || contains(inputs, Value())) refuse("its inputs and outputs do not match");
  const auto is_resource = [&](size_t i) { return inputs[i].constant() && !tensor(op.inputs[i]).type.is_defined(); };
  Node& node = add_node(Op::kWhile, inputs, {}, output_types(op));
  for (const std::string_view part : {"condition", "body"}) {
    Graph& region = graph_.model().new_region();
    node.add_region(region);
    Values arguments;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Value argument = region.add_argument({});
      arguments.push_back(is_resource(i) ? inputs[i] : argument);
    }
    region.set_results(call(op.attrs.integer(part), region, arguments));
    if (region.results().size() != (part == "body" ? inputs.size() : 1)) {
      fail("the WHILE {} does not fit its {}", quote(origin_->name), part);
    }
  }
  Values results = node.outputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_resource(i)) continue;
    if (node.region(1).results()[i] != inputs[i]) fail("the WHILE {} exchanges resources", quote(origin_->name));
    results[i] = inputs[i];
  }
  define_outputs(op, results);
}

}  // namespace tensorferry::tflite
