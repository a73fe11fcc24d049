// Each node that may run in float16 gets casts on both sides, and the builder cancels those between two such nodes.
#include "passes/half_precision.h"

#include <cmath>
#include <set>
#include <unordered_map>

#include "ir/tensor_views.h"
#include "ops/op_traits.h"
#include "ops/rebuild.h"

namespace tensorferry {
namespace {

constexpr float kLargestHalf = 65504;
constexpr float kSmallestNormalHalf = 6.103515625e-05F;

using Names = std::set<std::string_view>;

// Those beside the elementwise operators whose float operands are all data, of one type.
bool has_half_form(std::string_view op) {
  static const Names names = {"Attention",
                              "AveragePool",
                              "BatchNormalization",
                              "Clip",
                              "Concat",
                              "Conv",
                              "ConvTranspose",
                              "DepthToSpace",
                              "Einsum",
                              "Expand",
                              "GRU",
                              "Gather",
                              "GatherElements",
                              "GatherND",
                              "Gemm",
                              "GlobalAveragePool",
                              "GlobalMaxPool",
                              "GroupNormalization",
                              "InstanceNormalization",
                              "LSTM",
                              "LayerNormalization",
                              "LogSoftmax",
                              "MatMul",
                              "MaxPool",
                              "PRelu",
                              "Pad",
                              "RMSNormalization",
                              "RNN",
                              "ReduceMax",
                              "ReduceMin",
                              "Resize",
                              "Shape",
                              "Slice",
                              "Softmax",
                              "SpaceToDepth",
                              "Split",
                              "Tile",
                              "Transpose",
                              "Trilu"};
  const bool is_elementwise = (is_unary_elementwise(op) && !op.ends_with("Cast")) || is_broadcasting(op);
  return is_elementwise || is_reshaping(op) || names.contains(op);
}

// Whatever goes in, what comes out is of a moderate size.
bool is_bounded(const Node& node) {
  static const Names names = {"Atan", "Cos",     "Erf", "HardSigmoid", "Log", "Sigmoid",
                              "Sign", "Softmax", "Sin", "Softsign",    "Tanh"};
  if (names.contains(node.op) || (node.op.ends_with("Normalization") && node.op != "BatchNormalization")) return true;
  if (node.op == "Cast") return node.input(0).dtype() == DType::kBool || bit_width(node.input(0).dtype()) <= 8;
  // Such as the scale that takes the largest activation to 127.
  if (node.op == "Div" && node.input(0).constant() && node.input(0).constant()->uniform().value_or(1) > 1) return false;
  // A quotient by a sum or a norm.
  constexpr int kMostSteps = 4;
  const Node* divisor = node.op == "Div" ? node.input(1).producer() : nullptr;
  for (int step = 0; step < kMostSteps && divisor && divisor->optional_input(0); ++step) {
    if (is_reduction(divisor->op)) return true;
    divisor = divisor->input(0).producer();
  }
  return false;
}

// Moderate operands can give a result beyond float16's range.
bool amplifies(const Node& node) {
  static const Names names = {"Cosh", "Exp", "Pow", "Reciprocal", "Sinh", "Tan"};
  return names.contains(node.op) || (node.op == "Mul" && node.input(0) == node.input(1)) ||
         (node.op == "Div" && !node.input(1).constant());
}

// Resize's other operands are positions, and must stay float32.
Values data_operands(const Node& node, const Values& inputs) {
  return node.op == "Resize" ? Values{inputs[0]} : inputs;
}

float largest_finite_magnitude(const Tensor& tensor) {
  constexpr int64_t kBlock = 1 << 20;
  const int64_t count = tensor.is_splat() ? std::min<int64_t>(tensor.count(), 1) : tensor.count();
  std::vector<float> block;
  float largest = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    block.resize(std::min(kBlock, count - first));
    tensor.read(first, std::ssize(block), reinterpret_cast<char*>(block.data()));
    for (const float value : block) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    if (const Bytes* stored = tensor.stored_bytes()) stored->evict();
  }
  tensor.evict();
  return largest;
}

// Finds the float32 values that may not fit float16.
class WideValues {
 public:
  explicit WideValues(const Model& model) : is_wide_(model.value_count()) {
    // A loop hands its results back to its arguments, so this repeats until nothing changes.
    do {
      changed_ = false;
      visit(model.main());
    } while (changed_);
  }

  bool runs_in_half(const Node& node) { return has_half_form(node.op) && !amplifies(node) && !has_wide_operand(node); }

  bool fits(Value constant) { return magnitude_of(constant) <= kLargestHalf; }

 private:
  float magnitude_of(Value constant) {
    const auto [entry, added] = magnitudes_.try_emplace(constant);
    if (added) entry->second = largest_finite_magnitude(*constant.constant());
    return entry->second;
  }

  bool is_wide(Value x) { return x && x.dtype() == DType::kF32 && (x.constant() ? !fits(x) : is_wide_[x.id()]); }

  // Such as an epsilon, which would round to 0.
  bool is_tiny(Value x) {
    return x && x.dtype() == DType::kF32 && x.constant() && magnitude_of(x) > 0 &&
           magnitude_of(x) < kSmallestNormalHalf;
  }

  bool has_wide_operand(const Node& node) {
    const Values operands = data_operands(node, node.inputs());
    const bool feels_tiny = is_broadcasting(node.op) || node.op == "Clip";
    return std::any_of(operands.begin(), operands.end(),
                       [&](Value x) { return is_wide(x) || (feels_tiny && is_tiny(x)); });
  }

  void mark(Value x) {
    changed_ |= !is_wide_[x.id()];
    is_wide_[x.id()] = true;
  }

  void visit(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      bool wide = has_wide_operand(*node);
      for (const Graph* region : node->regions()) {
        visit(*region);
        for (const Value result : region->results()) wide |= is_wide(result);
        for (const Value argument : wide ? region->arguments() : Values()) mark(argument);
      }
      const bool passes_range_on = !node->regions().empty() || node->op == "ReduceMean";
      if (!passes_range_on) wide = !is_bounded(*node) && !runs_in_half(*node);
      for (const Value output : wide ? node->outputs() : Values()) mark(output);
    }
  }

  std::vector<bool> is_wide_;
  std::unordered_map<Value, float, ValueHash> magnitudes_;
  bool changed_ = false;
};

bool is_single(Value x) { return x && x.dtype() == DType::kF32; }

}  // namespace

Model to_half_precision(const Model& model) {
  WideValues wide(model);
  std::unordered_map<Value, Value, ValueHash> halves;
  const auto half_of = [&](Builder& b, Value x) {
    if (!x.constant()) return b.cast(x, DType::kF16);
    Value& half = halves[x];
    if (!half) half = b.constant(converted(*x.constant(), DType::kF16));
    return half;
  };
  return rebuild(model, [&](Rebuilder& rebuilder, const Node& node, const Values& inputs) -> std::optional<Values> {
    Builder& b = rebuilder.builder();
    if (!has_half_form(node.op) || std::none_of(inputs.begin(), inputs.end(), is_single)) return std::nullopt;
    const bool in_half = wide.runs_in_half(node) && (node.op != "Resize" || is_single(inputs[0]));
    Values operands = inputs;
    for (size_t i = 0; i < data_operands(node, inputs).size(); ++i) {
      if (!is_single(inputs[i])) continue;
      const Tensor* weights = node.inputs()[i].constant();
      if (in_half) {
        operands[i] = half_of(b, inputs[i]);
      } else if (weights && weights->rank() > 1 && weights->count() > 16 * kSmallTensor &&
                 wide.fits(node.inputs()[i])) {
        operands[i] = b.cast(half_of(b, inputs[i]), DType::kF32);
      }
    }
    Values results = rebuilder.copy(node, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_single(node.output(i))) results[i] = b.cast(results[i], DType::kF32);
    }
    return results;
  });
}

}  // namespace tensorferry
