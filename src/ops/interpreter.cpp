#include "ops/interpreter.h"

#include "ir/model.h"
#include "ir/tensor_views.h"
#include "ops/fold.h"
#include "ops/infer.h"
#include "ops/operators.h"

namespace tensorferry {
namespace {

// One long loop leaves work for the others.
constexpr int64_t kWorkOfOneNode = int64_t{1} << 25;
constexpr int64_t kWorkOfAllNodes = 4 * kWorkOfOneNode;
// What a node costs beside its elements.
constexpr int64_t kWorkOfCall = 512;
constexpr int64_t kMostHeldBytes = 32 << 20;
constexpr int64_t kMostResultElements = 1 << 19;

[[noreturn]] void stop_running() { throw Unknowable("it cannot be evaluated"); }

int64_t only_integer(const Tensor& tensor) {
  if (tensor.count() != 1) stop_running();
  return tensor.ints()[0];
}

// These rules move or multiply one element at a time.
int64_t work_of_element(Op op) {
  constexpr int64_t kSlow = 16;
  return is_unary_elementwise(op) || is_broadcasting(op) || is_reshaping(op) ? 1 : kSlow;
}

}  // namespace

bool Interpreter::run(const Node& node) {
  const auto is_known = [&](Value x) { return !x || find(x); };
  work_limit_ = std::min(work_ + kWorkOfOneNode, kWorkOfAllNodes);
  release(node.outputs());
  if (work_ >= work_limit_ || !std::ranges::all_of(node.inputs(), is_known)) return false;
  try {
    bind(node.outputs(), results_of(node));
    return true;
  } catch (const Error&) {
    // The runtime may well manage, or never get here.
    release(node.outputs());
    for (const Graph* region : node.regions()) walk(*region, [&](const Node& inner) { release(inner.outputs()); });
    return false;
  }
}

void Interpreter::set(const Values& values, const Tensors& tensors) {
  release(values);
  for (size_t i = 0; i < values.size(); ++i) {
    tensors_.emplace(values[i], tensors[i]);
    held_bytes_ += size_in_file(tensors[i]);
  }
}

void Interpreter::forget() {
  tensors_ = {};
  held_bytes_ = 0;
}

const Tensor* Interpreter::find(Value value) const {
  const auto entry = tensors_.find(value);
  return entry == tensors_.end() ? value.constant() : &entry->second;
}

const Tensor& Interpreter::tensor_of(Value value) const {
  const Tensor* tensor = find(value);
  if (!tensor) stop_running();
  return *tensor;
}

void Interpreter::bind(const Values& values, const Tensors& tensors) {
  if (values.size() != tensors.size()) stop_running();
  set(values, tensors);
  if (held_bytes_ > kMostHeldBytes) stop_running();
}

void Interpreter::release(const Values& values) {
  for (const Value value : values) {
    if (const auto entry = tensors_.extract(value)) held_bytes_ -= size_in_file(entry.mapped());
  }
}

void Interpreter::spend(int64_t work) {
  if (work > work_limit_ - work_) stop_running();
  work_ += work;
}

Interpreter::Tensors Interpreter::results_of(const Node& node) {
  spend(kWorkOfCall);
  if (node.op == Op::kLoop) return results_of_loop(node);
  if (node.op == Op::kIf) return results_of(node.region(only_integer(tensor_of(node.input(0))) != 0 ? 0 : 1), {});
  return results_of_operator(node);
}

Interpreter::Tensors Interpreter::results_of(const Graph& region, const Tensors& arguments) {
  spend(kWorkOfCall * (1 + std::ssize(region.results())));
  bind(region.arguments(), arguments);
  const std::vector<Node*> nodes = region.nodes();
  for (const Node* node : nodes) bind(node->outputs(), results_of(*node));
  Tensors results;
  for (const Value result : region.results()) results.push_back(tensor_of(result));
  release(region.arguments());
  for (const Node* node : nodes) release(node->outputs());
  return results;
}

Interpreter::Tensors Interpreter::results_of_loop(const Node& loop) {
  const int64_t trips = loop.optional_input(0) ? only_integer(tensor_of(loop.input(0))) : INT64_MAX;
  // The condition, then the carried values.
  Tensors state;
  for (const Value x : sublist(loop.inputs(), 1)) state.push_back(tensor_of(x));
  std::vector<Tensors> scans(loop.outputs().size() + 1 - state.size());
  int64_t scanned_elements = 0;
  for (int64_t trip = 0; trip < trips && only_integer(state[0]) != 0; ++trip) {
    const Tensors results =
        results_of(loop.region(0), concatenated({Tensor::from_ints(DType::kI64, {}, {trip})}, state));
    state = sublist(results, 0, std::ssize(state));
    for (size_t i = 0; i < scans.size(); ++i) {
      const Tensor& row = results[state.size() + i];
      if (row.count() > kMostResultElements - scanned_elements) stop_running();
      scanned_elements += row.count();
      scans[i].push_back(row.reshaped(concatenated({1}, row.dims())));
    }
  }
  for (const Tensors& rows : scans) state.push_back(concatenated(rows, 0).loaded());
  return sublist(state, 1);
}

Interpreter::Tensors Interpreter::results_of_operator(const Node& node) {
  if (!is_standard(node.op) || !node.regions().empty()) stop_running();
  const auto spend_on = [&](int64_t count) { spend(std::min(count, kWorkOfAllNodes) * work_of_element(node.op)); };
  // Inference reads values, which need a model.
  Model scratch;
  Call call{node.op, {}, node.attrs, node.outputs().size()};
  std::vector<std::optional<Tensor>> inputs;
  for (const Value x : node.inputs()) {
    inputs.push_back(x ? std::optional(tensor_of(x)) : std::nullopt);
    if (x && inputs.back()->dtype() == DType::kString) stop_running();
    if (x) spend_on(inputs.back()->count());
    call.inputs.push_back(x ? scratch.constant(*inputs.back()) : Value());
  }
  const Types types = infer_types(call);
  if (node.op.is(Op::kShape, Op::kSize)) {
    const auto elements = infer_elements(call, types[0]);
    if (!elements) stop_running();
    return {
        Tensor::from_ints(types[0].dtype, static_values(*types[0].shape).value(), static_values(*elements).value())};
  }
  auto results = evaluate(call, inputs, types);
  if (!results) stop_running();
  for (Tensor& result : *results) {
    if (result.count() > kMostResultElements) stop_running();
    spend_on(result.count());
    result = result.loaded();
  }
  return *results;
}

}  // namespace tensorferry
