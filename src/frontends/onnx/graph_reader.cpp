#include "frontends/onnx/graph_reader.h"

#include "containers/wire.h"
#include "ops/kept_nodes.h"
#include "ops/schema.h"
#include "support/limits.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry::onnx_input {
namespace {

namespace graph_field {
enum : uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13, kSparseInitializer = 15 };
}
namespace function_field {
enum : uint8_t {
  kName = 1,
  kInput = 4,
  kOutput = 5,
  kNode = 7,
  kOpsets = 9,
  kDomain = 10,
  kDefault = 11,
  kValueInfo = 12,
  kOverload = 13,
};
}
namespace node_field {
enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
}

// The number of the field that holds an attribute of each kind.
enum Holder : uint8_t {
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kGraph = 6,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kTensors = 10,
  kGraphs = 11,
  kType = 14,
  kTypes = 15,
  kSparse = 22,
  kSparses = 23,
};

Holder holder_of(std::string_view attribute) {
  constexpr uint32_t kKindField = 20;
  constexpr Holder kByKind[] = {kFloat,   kInt,     kString, kTensor, kGraph,   kFloats, kInts,
                                kStrings, kTensors, kGraphs, kSparse, kSparses, kType,   kTypes};
  const int64_t kind = find_field(attribute, kKindField).integer();
  if (kind < 1 || kind > std::ssize(kByKind)) fail("an attribute is of the unknown kind {}", kind);
  return kByKind[kind - 1];
}

std::string_view name_in(std::string_view message) { return find_field(message, 1).bytes; }
Type type_in(std::string_view value_info) { return read_type(find_field(value_info, 2).bytes); }
std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

// An error that names its node already.
class NodeError : public Error {
 public:
  using Error::Error;
};

void check_regions(const Node& node) {
  const size_t outputs = node.outputs().size();
  const auto fits = [&](const Graph* region) {
    if (node.op == Op::kIf) return region->arguments().empty() && region->results().size() == outputs;
    const size_t inputs = node.inputs().size();
    return region->arguments().size() == inputs && region->results().size() == outputs + 1 && outputs + 2 >= inputs;
  };
  const Strings wanted = node.op == Op::kIf ? Strings{"then_branch", "else_branch"} : Strings{"body"};
  if (!node.attrs.has(kept::kRegionNames) || node.attrs.texts(kept::kRegionNames) != wanted) {
    fail("it needs exactly the graphs {}", quote_all(wanted));
  }
  if (!std::all_of(node.regions().begin(), node.regions().end(), fits)) {
    fail("its inputs and outputs do not fit those of its graphs");
  }
  const bool omits_operand = contains(sublist(node.inputs(), node.op == Op::kIf ? 0 : 2), Value());
  if (omits_operand || (node.op == Op::kIf && node.inputs().size() != 1)) fail("it lacks an input, or has too many");
}

// The trip number and the condition are scalars in the IR, and a body may ask for them as vectors.
void adapt_loop_counters(Graph& body, const OriginPtr& origin) {
  for (const Value argument : sublist(body.arguments(), 0, 2)) {
    if (!argument.has_rank() || argument.rank() != 1) continue;
    Node* first = body.nodes().empty() ? nullptr : body.nodes()[0];
    Node& vector = body.add_node(Op::kUnsqueeze, {}, {}, {Type()}, origin, first);
    argument.replace_all_uses_with(vector.output());
    vector.set_inputs({argument, body.model().constant(Tensor::from_ints(DType::kI64, {1}, {0}))});
  }
}

// A loop may start from an optional and hand on a plain value, and the IR gives a carried value one type.
Values carry_as_optionals(Node& loop, const Types& declared, Node* before) {
  Graph& body = loop.region(0);
  const Attributes attrs = {{std::string(kOpset), kIrOpset}};
  const auto is_optional = [](const Type& type) { return type.kind == Type::Kind::kOptional; };
  Values outputs = loop.outputs();
  for (size_t i = 0; i + 2 < loop.inputs().size(); ++i) {
    const Value next = body.results()[i + 1];
    if (!is_optional(body.arguments()[i + 2].type()) || !next.type().is_defined() || is_optional(next.type())) continue;
    body.terminator().set_input(i + 1, body.add_node("onnx.Optional", {next}, attrs, {Type()}, loop.origin).output());
    if (is_optional(declared[i])) continue;
    outputs[i] =
        loop.graph()->add_node("onnx.OptionalGetElement", {outputs[i]}, attrs, {Type()}, loop.origin, before).output();
  }
  return outputs;
}

}  // namespace

struct GraphReader::AttributeMessage {
  std::string_view bytes;
  /// Where it is written, which is what a graph in it sees.
  const Scope* scope;
};

struct GraphReader::Scope {
  Graph* graph;
  Node* before = nullptr;
  /// Null for the main graph and for a function's body.
  const Scope* outer = nullptr;
  const Opsets* opsets = nullptr;
  const Bindings* bindings = nullptr;
  /// Set in a function's body: the node that called it.
  OriginPtr call;
  int depth = 0;
  std::unordered_map<std::string_view, Value> values;
  std::unordered_map<std::string_view, std::string_view> declarations;

  Value find(std::string_view name) const {
    for (const Scope* scope = this; scope; scope = scope->outer) {
      if (const auto entry = scope->values.find(name); entry != scope->values.end()) return entry->second;
    }
    fail("{} is used before it is defined", quote(name));
  }

  void define(std::string_view name, Value value) {
    if (name.empty()) return;
    if (!values.emplace(name, value).second) fail("{} is defined twice", quote(name));
    if (value && !call && value.name().empty()) value.set_name(std::string(name));
  }

  void declare(const std::vector<std::string_view>& value_infos) {
    for (const std::string_view info : value_infos) declarations[name_in(info)] = info;
  }

  int deeper() const {
    if (depth >= limits::kNesting) fail("graphs and calls nest deeper than the limit of {}", limits::kNesting);
    return depth + 1;
  }
};

struct GraphReader::NodeMessage {
  NodeMessage(std::string_view message, const Scope& scope)
      : domain(plain_domain(find_field(message, node_field::kDomain).bytes)),
        op(find_field(message, node_field::kOpType).bytes),
        overload(find_field(message, node_field::kOverload).bytes),
        inputs(repeated_field(message, node_field::kInput)),
        outputs(repeated_field(message, node_field::kOutput)) {
    std::string name = find_field(message, node_field::kName).text();
    if (name.empty() && !outputs.empty()) name = outputs[0].empty() ? outputs.back() : outputs[0];
    origin = make_origin(scope.call ? scope.call->name + "/" + name : name, std::string(op));
    for (const std::string_view attribute : repeated_field(message, node_field::kAttribute)) {
      constexpr uint32_t kReferenceField = 21;
      const std::string_view reference = find_field(attribute, kReferenceField).bytes;
      if (reference.empty()) {
        attributes[name_in(attribute)] = {attribute, &scope};
      } else if (scope.bindings && scope.bindings->contains(reference)) {
        attributes[name_in(attribute)] = scope.bindings->at(reference);
      }
    }
  }

  std::string_view domain, op, overload;
  std::vector<std::string_view> inputs, outputs;
  Bindings attributes;
  OriginPtr origin;
};

Opsets read_opsets(const std::vector<std::string_view>& imports) {
  Opsets opsets;
  for (const std::string_view entry : imports) {
    opsets[std::string(plain_domain(name_in(entry)))] = find_field(entry, 2).integer();
  }
  if (const auto own = opsets.find(""); own != opsets.end() && (own->second < 1 || own->second > kIrOpset)) {
    fail("it has opset {}, and only those from 1 to {} are known", own->second, kIrOpset);
  }
  return opsets;
}

void GraphReader::add_function(std::string_view message) {
  const auto text = [&](uint32_t number) { return find_field(message, number).bytes; };
  functions_[{plain_domain(text(function_field::kDomain)), text(function_field::kName),
              text(function_field::kOverload)}] = message;
}

void GraphReader::read_main(std::string_view graph, const Main& main) {
  trusts_sizes_ = main.trusts_sizes;
  if (!functions_.empty()) count_inlined(graph, graph_field::kNode);
  Scope scope{.graph = &model_.main(), .opsets = &main.opsets};
  read_initializers(graph, scope);
  for (const std::string_view input : repeated_field(graph, graph_field::kInput)) {
    const std::string_view name = name_in(input);
    if (const auto saved = scope.values.find(name); saved != scope.values.end() && saved->second.constant()) {
      if (main.is_frozen(name)) continue;
      model_.info.input_defaults[std::string(name)] = *saved->second.constant();
      saved->second.set_name("");
      scope.values.erase(saved);
    }
    const Type type = with_distinct_sizes(type_in(input));
    if (name.empty() || !type.is_defined()) fail("the input {} lacks a name or a type", quote(name));
    scope.define(name, model_.add_input(std::string(name), type));
  }
  read_nodes(graph, graph_field::kNode, scope);
  for (const std::string_view output : repeated_field(graph, graph_field::kOutput)) {
    const std::string name(name_in(output));
    const Node& node = model_.main().add_node("onnx.Output", {scope.find(name)}, {}, {trusted_part(type_in(output))},
                                              make_origin(name, "output"));
    model_.add_output(name, node.output());
  }
}

Values GraphReader::inline_before(Node& call, std::string_view message, std::string_view function) {
  const Opsets opsets = {{"", kIrOpset}};
  const Scope scope{.graph = call.graph(), .before = &call, .opsets = &opsets};
  NodeMessage node(message, scope);
  if (call.origin) node.origin = call.origin;
  return call_function(function, node, call.inputs(), scope);
}

void GraphReader::count_inlined(std::string_view message, uint32_t field) {
  for (const std::string_view node : repeated_field(message, field)) {
    const auto text = [&](uint32_t number) { return find_field(node, number).bytes; };
    inlined_.add_nodes(1);
    const auto function = functions_.find(
        {plain_domain(text(node_field::kDomain)), text(node_field::kOpType), text(node_field::kOverload)});
    if (function != functions_.end()) {
      inlined_.add_call(function->second.data(), text(node_field::kOpType),
                        [&] { count_inlined(function->second, function_field::kNode); });
    }
    for (const std::string_view attribute : repeated_field(node, node_field::kAttribute)) {
      for (const std::string_view graph :
           concatenated(repeated_field(attribute, kGraph), repeated_field(attribute, kGraphs)))
        inlined_.add_region([&] { count_inlined(graph, graph_field::kNode); });
    }
  }
}

void GraphReader::read_initializers(std::string_view graph, Scope& scope) {
  for_each_field(graph, [&](const WireField& field) {
    if (field.number != graph_field::kInitializer && field.number != graph_field::kSparseInitializer) return;
    const NamedTensor read =
        field.number == graph_field::kInitializer ? tensors_.dense(field.bytes) : tensors_.sparse(field.bytes);
    scope.define(read.name, model_.constant(read.tensor));
  });
  scope.declare(repeated_field(graph, graph_field::kValueInfo));
  scope.declare(repeated_field(graph, graph_field::kOutput));
}

void GraphReader::read_nodes(std::string_view message, uint32_t field, Scope& scope) {
  for (const std::string_view bytes : repeated_field(message, field)) {
    // A graph that is passed to a function is read for each use, which counting ahead does not see.
    if (++nodes_read_ > limits::kNodes) fail("it exceeds the limit of {} nodes", limits::kNodes);
    const NodeMessage node(bytes, scope);
    try {
      read_node(node, scope);
    } catch (const NodeError&) {
      throw;
    } catch (const Error& error) {
      throw NodeError(fmt::format("the {} node {}: {}", printable(node.op), quote(node.origin->name), error.what()));
    }
  }
}

void GraphReader::read_node(const NodeMessage& node, Scope& scope) {
  if (std::ssize(node.outputs) > limits::kOutputsOfOneNode) fail("it has {} outputs", node.outputs.size());
  Values inputs;
  for (const std::string_view name : node.inputs) inputs.push_back(name.empty() ? Value() : scope.find(name));
  const auto function = functions_.find({node.domain, node.op, node.overload});
  const Values results = function != functions_.end() ? call_function(function->second, node, inputs, scope)
                         : node.domain.empty() && node.op == "Constant" ? Values{read_constant(node)}
                                                                        : add_operator(node, inputs, scope);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size() || !results[i]) fail("it has no output {}", i);
    scope.define(node.outputs[i], results[i]);
  }
}

Values GraphReader::call_function(std::string_view function, const NodeMessage& call, const Values& inputs,
                                  const Scope& caller) {
  Opsets opsets = read_opsets(repeated_field(function, function_field::kOpsets));
  opsets.insert(caller.opsets->begin(), caller.opsets->end());
  Bindings bindings = call.attributes;
  Scope scope{caller.graph, caller.before, nullptr, &opsets, &bindings, call.origin, caller.deeper()};
  for (const std::string_view fallback : repeated_field(function, function_field::kDefault)) {
    bindings.insert({name_in(fallback), {fallback, &scope}});
  }
  const auto formals = repeated_field(function, function_field::kInput);
  if (inputs.size() > formals.size()) fail("its function takes only {} inputs", formals.size());
  for (size_t i = 0; i < formals.size(); ++i) scope.define(formals[i], i < inputs.size() ? inputs[i] : Value());
  scope.declare(repeated_field(function, function_field::kValueInfo));
  read_nodes(function, function_field::kNode, scope);
  Values results;
  for (const std::string_view name : repeated_field(function, function_field::kOutput)) {
    results.push_back(scope.values.contains(name) ? scope.values.at(name) : Value());
  }
  return results;
}

Values GraphReader::add_operator(const NodeMessage& node, Values inputs, const Scope& scope) {
  const auto version = scope.opsets->find(node.domain);
  if (version == scope.opsets->end()) fail("the model imports no opset for its domain {}", quote(node.domain));
  if (node.op.empty() || contains(node.op, '.')) fail("that is no name of an operator");
  std::vector<Graph*> regions;
  Attributes attrs = read_attributes(node, scope, regions);
  const bool is_standard = node.domain.empty();
  const bool is_control_flow = is_standard && (node.op == "If" || node.op == "Loop");
  Types types;
  Ints omitted;
  for (const std::string_view name : node.outputs) {
    if (name.empty()) omitted.push_back(std::ssize(types));
    types.push_back(declared_type(name, scope));
  }
  // Split's outputs say into how many parts it splits.
  while (is_standard && regions.empty() && node.op != "Split" && !types.empty() &&
         node.outputs[types.size() - 1].empty()) {
    types.pop_back();
  }
  if (!is_standard) {
    model_.info.domain_versions.emplace(node.domain, version->second);
    attrs.set(kForeignOp, fmt::format("{}.{}", node.domain, node.op)).set(kept::kNode, omitted);
  }
  if (is_control_flow && node.op == "Loop" && inputs.size() < 2) inputs.resize(2);
  const std::string op = fmt::format("{}{}", is_control_flow ? "" : kPrefix, is_standard ? node.op : "Foreign");
  attrs.set(kOpset, version->second);
  // A copy would take the declared shapes of a branch or loop for facts.
  Node& added = scope.graph->add_node(op, inputs, attrs, is_control_flow ? Types(types.size()) : types, node.origin,
                                      scope.before);
  // If's attributes are sorted by name, which puts the else branch first.
  if (op == "If" && regions.size() == 2) {
    std::swap(regions[0], regions[1]);
    added.attrs.set(kept::kRegionNames, pick(attrs.texts(kept::kRegionNames), {1, 0}));
  }
  for (Graph* region : regions) added.add_region(*region);
  if (is_control_flow) check_regions(added);
  if (op != "Loop") return added.outputs();
  adapt_loop_counters(added.region(0), node.origin);
  return carry_as_optionals(added, types, scope.before);
}

Attributes GraphReader::read_attributes(const NodeMessage& node, const Scope& scope, std::vector<Graph*>& regions) {
  Attributes attrs;
  Strings region_names;
  Ints is_listed;
  for (const auto& [name, attribute] : node.attributes) {
    if (name.starts_with("core.")) fail("the name of its attribute {} is reserved", quote(name));
    const Holder holder = holder_of(attribute.bytes);
    // Tensors may lie in another file, and graphs read the values around them, so neither can stay as bytes.
    const bool is_read =
        contains(std::array{kTensor, kTensors, kGraph, kGraphs}, holder) && find_field(attribute.bytes, holder).number;
    if (!node.domain.empty() && !is_read) {
      attrs.set(fmt::format("{}{}", kept::kVerbatim, name), attribute.bytes);
    } else if (holder == kGraph || holder == kGraphs) {
      for (const std::string_view graph : repeated_field(attribute.bytes, holder)) {
        regions.push_back(&read_region(attribute, graph, scope));
        region_names.emplace_back(name);
        is_listed.push_back(holder == kGraphs);
      }
    } else {
      attrs.set(name, read_attribute(attribute));
    }
  }
  if (!regions.empty()) attrs.set(kept::kRegionNames, region_names).set(kept::kRegionIsListed, is_listed);
  return attrs;
}

Graph& GraphReader::read_region(const AttributeMessage& attribute, std::string_view graph, const Scope& around) {
  const Scope& outer = *attribute.scope;
  Graph& region = model_.new_region();
  Scope scope{&region, nullptr, &outer, outer.opsets, outer.bindings, outer.call, around.deeper()};
  read_initializers(graph, scope);
  for (const std::string_view input : repeated_field(graph, graph_field::kInput)) {
    const auto saved = scope.values.find(name_in(input));
    if (saved != scope.values.end() && saved->second.constant()) continue;
    scope.define(name_in(input), region.add_argument(trusted_part(type_in(input))));
  }
  read_nodes(graph, graph_field::kNode, scope);
  Values results;
  for (const std::string_view output : repeated_field(graph, graph_field::kOutput)) {
    results.push_back(scope.find(name_in(output)));
  }
  if (contains(results, Value())) fail("one of its graphs returns an omitted value");
  region.set_results(results);
  return region;
}

Attribute GraphReader::read_attribute(const AttributeMessage& attribute) {
  const Holder holder = holder_of(attribute.bytes);
  const WireField last = find_field(attribute.bytes, holder);
  Ints ints;
  std::string floats;
  Strings strings;
  std::vector<Tensor> tensors;
  switch (holder) {
    case kFloat: return static_cast<double>(last.real());
    case kInt: return last.integer();
    case kString: return last.text();
    case kTensor: return tensors_.dense(last.bytes).tensor;
    case kSparse: return tensors_.sparse(last.bytes).tensor;
    case kType: return trusted_part(read_type(last.bytes));
    case kTensors:
      for (const std::string_view one : repeated_field(attribute.bytes, holder)) {
        tensors.push_back(tensors_.dense(one).tensor);
      }
      return tensors;
    case kInts:
    case kFloats:
    case kStrings: break;
    default: fail("no operator of ONNX takes an attribute of the kind of {}", quote(name_in(attribute.bytes)));
  }
  for_each_field(attribute.bytes, [&](const WireField& field) {
    if (field.number == kInts) field.append_integers(ints);
    if (field.number == kFloats) field.append_fixed(sizeof(float), floats);
    if (field.number == kStrings) strings.push_back(field.text());
  });
  if (holder != kFloats) return holder == kInts ? Attribute(ints) : Attribute(strings);
  const auto count = static_cast<int64_t>(floats.size() / sizeof(float));
  return Tensor::from_bytes(DType::kF32, {count}, Bytes(floats)).floats();
}

Value GraphReader::read_constant(const NodeMessage& node) {
  if (node.attributes.size() != 1) fail("it needs exactly one attribute");
  const auto& [name, attribute] = *node.attributes.begin();
  const Attributes attrs = {{std::string(name), read_attribute(attribute)}};
  const auto vector_of = [](const auto& list) { return Ints{std::ssize(list)}; };
  const auto tensor = [&, name = name] {
    if (name == "value" || name == "sparse_value") return attrs.tensor(name);
    if (name == "value_int") return Tensor::from_ints(DType::kI64, {}, {attrs.integer(name)});
    if (name == "value_ints") return Tensor::from_ints(DType::kI64, vector_of(attrs.ints(name)), attrs.ints(name));
    if (name == "value_float") return Tensor::from_floats(DType::kF32, {}, {attrs.real(name)});
    if (name == "value_floats")
      return Tensor::from_floats(DType::kF32, vector_of(attrs.reals(name)), attrs.reals(name));
    if (name == "value_string") return Tensor::from_strings({}, {attrs.text(name)});
    if (name == "value_strings") return Tensor::from_strings(vector_of(attrs.texts(name)), attrs.texts(name));
    fail("Constant has no attribute {}", quote(name));
  };
  return model_.constant(tensor());
}

// Exporters often give unrelated sizes one name, and no runtime holds a model to it.
Type GraphReader::with_distinct_sizes(Type type) {
  if (!type.shape) return type;
  for (Dim& dim : *type.shape) {
    const int64_t earlier = dim.as_atom() ? input_sizes_[dim]++ : 0;
    if (earlier > 0) dim = Dim::named(fmt::format("{}{}{}", dim.as_atom()->name, kept::kEndOfLabel, earlier));
  }
  return type;
}

Type GraphReader::declared_type(std::string_view name, const Scope& scope) const {
  const auto declaration = scope.declarations.find(name);
  return declaration == scope.declarations.end() ? Type() : trusted_part(type_in(declaration->second));
}

// Tools that infer shapes reuse the names of sizes loosely, so only those of the model's inputs count.
Type GraphReader::trusted_part(Type type) const {
  if (type.item) type.item = std::make_shared<const Type>(trusted_part(*type.item));
  if (!type.shape) return type;
  for (Dim& dim : *type.shape) {
    const auto uses = input_sizes_.find(dim);
    if (!trusts_sizes_ || !(dim.is_static() || (uses != input_sizes_.end() && uses->second == 1))) dim = Dim::unknown();
  }
  return type;
}

}  // namespace tensorferry::onnx_input
