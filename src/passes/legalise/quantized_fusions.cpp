#include "ops/op_traits.h"
#include "ops/quantization.h"
#include "ops/rebuild.h"
#include "passes/legalise/exact_quantization.h"

namespace tensorferry {
namespace {

constexpr int kLongestDetour = 16;

// ONNX Runtime carries a quantization across these operators, or fuses through them.
bool is_seen_through(const Node& node) {
  constexpr std::string_view kOps[] = {"Cast", "MaxPool", "Slice", "Transpose"};
  return (is_reshaping(node.op) || contains(kOps, node.op)) && node.outputs().size() == 1;
}

// A DequantizeLinear and the nodes that lead from it to a value, the last of them first.
struct Dequantized {
  const Node* node;
  std::vector<const Node*> detour;

  Value levels() const { return node->input(0); }
  bool has_one_scale() const { return node->input(1).has_rank() && product(node->input(1).shape()) == 1; }

  Value along_detour(Builder& b, Value x) const {
    for (auto step = detour.rbegin(); step != detour.rend(); ++step) {
      x = b.op((*step)->op, concatenated({x}, sublist((*step)->inputs(), 1)), (*step)->attrs);
    }
    return x;
  }

  // Negating twice changes no bit.
  Value hidden(Builder& b) const {
    Call call = call_of(*node);
    call.inputs[1] = b.neg(call.input(1));
    return along_detour(b, b.neg(b.emit(call)[0]));
  }
};

std::optional<Dequantized> dequantized_origin(Value x) {
  std::vector<const Node*> detour;
  for (const Node* node = x.producer(); node && detour.size() < kLongestDetour; node = node->input(0).producer()) {
    if (node->op == "DequantizeLinear" && node->output().type().is_defined()) return Dequantized{node, detour};
    if (!is_seen_through(*node)) break;
    detour.push_back(node);
  }
  return std::nullopt;
}

// Whether the result of a product is quantized, perhaps after a bias and an activation.
bool ends_in_quantizer(const Node& product) {
  const Node* user = product.output().sole_user();
  for (int steps = 0; user && steps < kLongestDetour; ++steps, user = user->output().sole_user()) {
    if (user->op == "QuantizeLinear") return true;
    const bool adds_bias = user->op == "Add" && user->input(1).constant();
    if (!adds_bias && user->op != "Relu" && user->op != "Clip" && !is_seen_through(*user)) break;
  }
  return false;
}

bool has_float_bias(const Node& product) {
  const Node* user = product.output().sole_user();
  const bool adds_bias = product.op == "MatMul" && user && user->op == "Add";
  const Value bias = adds_bias ? user->input(1) : product.optional_input(2);
  return bias && bias.constant() && bias.uniform() != 0;
}

// The integer kernels take one scale, or one for each output channel.
bool fits_integer_kernel(const Call& product, const Dequantized& weights) {
  if (weights.levels().dtype() != DType::kU8) return false;
  if (weights.has_one_scale()) return true;
  const auto stored = quantized_source(product.input(1));
  if (!stored || stored->quantization.block_size) return false;
  const bool has_channels_first = product.op == "Conv" || product.attrs.flag("transB");
  return stored->quantization.axis == (has_channels_first ? 0 : 1) &&
         (product.op != "MatMul" || stored->integers.rank() == 2);
}

// Arithmetic on constants is folded when the model is loaded, which a DequantizeLinear never is. Narrower weights would
// have to be stored in whole bytes for that.
Value folded_on_loading(Builder& b, const Dequantized& weights) {
  const auto stored = quantized_source(weights.node->output());
  if (!stored || !stored->integers.constant() || bit_width(stored->integers.dtype()) != 8) return weights.hidden(b);
  return weights.along_detour(b, dequantize_by_arithmetic(b, stored->integers, stored->quantization));
}

// An integer kernel needs its DequantizeLinear right in front of it. Null if `x` cannot be the input of one.
Value for_integer_kernel(Builder& b, const Dequantized& x) {
  const auto is_cast = [](const Node* step) { return step->op == "Cast"; };
  if (x.levels().dtype() != DType::kU8 || !x.has_one_scale() || std::any_of(x.detour.begin(), x.detour.end(), is_cast))
    return {};
  Call call = call_of(*x.node);
  call.inputs[0] = x.along_detour(b, x.levels());
  return b.emit(call)[0];
}

// Between quantized activations, ONNX Runtime rounds float weights to 8 bits and a float bias to the steps of the sums.
// It fuses quantized weights and a matrix product on floats into MatMulNBits, which rounds the activations.
Values exact_product(Builder& b, const Node& node, Call call) {
  const auto x = dequantized_origin(call.input(0));
  const auto weights = dequantized_origin(call.input(1));
  const bool is_matrix_product = node.op == "MatMul" || node.op == "Gemm";
  const bool would_round_floats = x && (!weights || has_float_bias(node)) && ends_in_quantizer(node);
  if (would_round_floats) call.inputs[0] = x->hidden(b);
  if (!weights || (!x && !is_matrix_product)) return b.emit(call);
  const Value direct =
      x && !would_round_floats && fits_integer_kernel(call, *weights) ? for_integer_kernel(b, *x) : Value();
  if (direct && direct.graph() == call.input(1).graph()) {
    call.inputs[0] = direct;
  } else {
    call.inputs[1] = x ? weights->hidden(b) : folded_on_loading(b, *weights);
  }
  return b.emit(call);
}

// It merges two pairs in a row into one pair, with a scale that is neither's.
std::optional<Values> exact_requantization(Builder& b, Call call) {
  const auto x = dequantized_origin(call.input(0));
  if (!x || sublist(x->node->inputs(), 1) == sublist(call.inputs, 1)) return std::nullopt;
  call.inputs[0] = x->hidden(b);
  return b.emit(call);
}

std::optional<Values> with_exact_fusions(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
  constexpr std::string_view kProducts[] = {"Conv", "ConvTranspose", "Gemm", "MatMul"};
  if (node.op == "QuantizeLinear") return exact_requantization(rebuilder.builder(), {node.op, inputs, node.attrs});
  if (!contains(kProducts, node.op) ||
      std::none_of(inputs.begin(), inputs.end(), [](Value x) { return x && dequantized_origin(x); }))
    return std::nullopt;
  return exact_product(rebuilder.builder(), node, {node.op, inputs, node.attrs});
}

}  // namespace

Model without_inexact_fusions(Model model) {
  return count_nodes(model.main(), "DequantizeLinear") > 0 ? rebuild(model, with_exact_fusions) : std::move(model);
}

}  // namespace tensorferry
