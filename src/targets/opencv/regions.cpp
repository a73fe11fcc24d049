// The edges of graphs, where OpenCV shares buffers, loses values and gives scalars axes.
#include "ops/operators.h"
#include "targets/opencv/faults.h"

namespace tensorferry::opencv {
namespace {

// A scalar input comes as a vector from NumPy or from blobs, and a loop's trip number is a matrix.
void reshape_to_scalar(Value argument) {
  if (!argument.has_rank() || argument.rank() != 0) return;
  Graph& graph = *argument.graph();
  std::vector<Use> uses = argument.uses();
  std::erase_if(uses, [&](const Use& use) { return use.node == &graph.terminator(); });
  if (uses.empty()) return;
  const Value no_axes = graph.model().constant(Tensor::from_ints(DType::kI64, {0}, {}));
  const OriginPtr origin = graph.owner() ? graph.owner()->origin : make_origin(argument.name(), "input");
  const Node& reshape =
      graph.add_node(Op::kReshape, {argument, no_axes}, {}, {argument.type()}, origin, graph.nodes()[0]);
  for (const Use& use : uses) use.node->set_input(use.index, reshape.output());
}

// Its fusions count only the readers among the nodes of the same graph, and drop a value that has no other.
void keep_for_other_readers(Value x) {
  const auto is_counted = [&](const Use& use) { return use.node->graph() == x.graph() && !use.node->is_terminator(); };
  std::vector<Use> others = x.uses();
  if (std::erase_if(others, is_counted) == 0 || others.empty()) return;
  Node& producer = *x.producer();
  const Value kept = x.graph()->add_node(Op::kIdentity, {x}, {}, {x.type()}, producer.origin, producer.next()).output();
  for (const Use& use : others) use.node->set_input(use.index, kept);
}

// A loop writes into the buffers of its first values, so each gets a copy. Equal nodes would be merged, and so each
// copy is a Slice with an end of its own.
void copy_for_loop(Node& loop, size_t operand, int64_t serial) {
  const Value x = loop.input(operand);
  const auto ints = [&](const Ints& values) {
    return loop.graph()->model().constant(Tensor::from_ints(DType::kI64, {std::ssize(values)}, values));
  };
  const auto add = [&](Op op, const Values& inputs, const Type& type) {
    return loop.graph()->add_node(op, inputs, {}, {type}, loop.origin, &loop).output();
  };
  const bool has_axes = x.has_rank() && x.rank() > 0;
  const Value rows = has_axes ? x : add(Op::kReshape, {x, ints({-1})}, Type::of_rank(x.dtype(), 1));
  Value copy = add(Op::kSlice, {rows, ints({0}), ints({INT32_MAX - serial}), ints({0})}, rows.type());
  if (!has_axes) {
    const Value shape = x.has_rank() ? ints({}) : add(Op::kShape, {x}, Type::of_rank(DType::kI64, 1));
    copy = add(Op::kReshape, {copy, shape}, x.type());
  }
  loop.set_input(operand, copy);
  fence(loop, operand);
}

// A loop needs a buffer for each result. A convolution's channels lie in blocks, which must not cross an edge.
void fence_results(Graph& graph) {
  for (size_t i = 0; i < graph.results().size(); ++i) {
    const Node* producer = graph.results()[i].producer();
    // So that a node is there to be refused.
    if (!producer && graph.results()[i].dtype() == DType::kString) fence(graph.terminator(), i);
    if (producer && (graph.owner() || !producer->regions().empty())) fence(graph.terminator(), i);
  }
}

// It turns each '#' into '_', after which two names may be one.
void drop_number_signs(Node& node) {
  const auto plain = [](std::string name) {
    std::ranges::replace(name, '#', '_');
    return name;
  };
  if (node.origin && node.origin->name.find('#') != std::string::npos)
    node.origin = make_origin(plain(node.origin->name), node.origin->op);
  for (const Value x : concatenated(node.inputs(), node.outputs())) {
    const bool is_input = x && x.graph() && !x.graph()->owner() && !x.producer();
    if (x && !is_input) x.set_name(plain(x.name()));
  }
}

// Gives a fixed operand a condition that OpenCV cannot work out on loading. `varying` is any value that it cannot.
void hide_constant(Node& user, size_t operand, Value varying) {
  Graph& graph = *user.graph();
  const Value x = user.input(operand);
  const OriginPtr origin = user.is_terminator() ? graph.owner()->origin : user.origin;
  const auto add = [&](Op op, const Values& inputs, const Type& type) {
    return graph.add_node(op, inputs, {}, {type}, origin, &user).output();
  };
  const Value zero = graph.model().constant(Tensor::zeros(DType::kI64, {}));
  const Value size = add(Op::kSize, {varying}, Type::of_rank(DType::kI64, 0));
  const Value never = add(Op::kLess, {size, zero}, Type::of_rank(DType::kBool, 0));
  user.set_input(operand, x.dtype() == DType::kBool ? add(Op::kOr, {never, x}, x.type())
                                                    : add(Op::kWhere, {never, x, x}, x.type()));
}

}  // namespace

// It cannot fold a convolution or a pool. A constant that a loop carries on would become a buffer for other values.
void hide_constants(Model& legal) {
  ValueFacts facts;
  std::vector<std::pair<Use, Value>> hidden;
  Values inputs = legal.main().arguments();
  std::erase_if(inputs, [&](Value x) { return legal.info.input_defaults.contains(x.name()); });
  walk(legal.main(), [&](Node& node) {
    if (has_trait(node.op, kSlides) && !inputs.empty() && facts.is_fixed(node.output()))
      hidden.push_back({{&node, 0}, inputs[0]});
    if (node.op != Op::kLoop) return;
    const Graph& body = node.region(0);
    for (size_t i = 1; i + 1 < node.inputs().size(); ++i) {
      if (facts.is_fixed(body.results()[i])) hidden.push_back({{&body.terminator(), i}, body.arguments()[0]});
    }
  });
  for (const auto& [use, varying] : hidden) hide_constant(*use.node, use.index, varying);
}

void fence_off_regions(Model& legal) {
  for (const Value input : legal.main().arguments()) reshape_to_scalar(input);
  walk(legal.main(), [](Node& node) {
    for (const Value y : node.outputs()) keep_for_other_readers(y);
  });
  int64_t copies = 0;
  walk(legal.main(), [&](Node& node) {
    drop_number_signs(node);
    if (node.op != Op::kLoop) return;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (varies(node.inputs()[i]) && !node.input(i).is_blocked()) copy_for_loop(node, i, ++copies);
    }
    for (Graph* region : node.regions()) {
      for (const Value argument : region->arguments()) reshape_to_scalar(argument);
      fence_results(*region);
    }
  });
  fence_results(legal.main());
}

Faults region_faults() {
  using enum Op::Id;
  constexpr CuredIn kFences = {"finish"};
  return {
      {"scalar inputs", kShown, {}, kFences},
      {"trip number as a matrix", kShown, {kLoop}, kFences},
      {"output inside a fusion", kShown, {}, kFences},
      {"loop without a trip", kShown, {kLoop}, CuredIn{"selections"}},
      {"constant image", kShown, {kAveragePool, kConv, kConvTranspose, kLpPool, kMaxPool}, kFences},
      {"second run of a branch", kShown, {kIf}, CuredIn{"selections"}},
      {"output of a loop", kShown, {kLoop}, kFences},
      {"first value overwritten", kShown, {kLoop}, kFences},
      {"blocks of channels in a loop", kShown, {kLoop}, kFences},
      {"number signs in names", kShown, {}, kFences},
  };
}

}  // namespace tensorferry::opencv
