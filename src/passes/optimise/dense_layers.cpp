// Spares a dense layer the work that is not needed, as for the logits of a language model.
#include "ops/infer.h"
#include "ops/operators.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

// Engines pack the weights of a product once only if they are a plain matrix.
Rewrite weights_as_matrix(Builder& b, const Node& product_node) {
  const Value x = product_node.input(0);
  const Value weights = product_node.input(1);
  if (weights.rank() <= 2 || x.rank() < weights.rank() || product(sublist(weights.shape(), 0, -2)) != 1) return {};
  const Ints leading = axis_range(0, weights.rank() - 2);
  if (weights.constant()) return b.matmul(x, b.squeeze(weights, leading));
  // That of a large weight is not folded.
  const Node* transpose = weights.produced_by(Op::kTranspose);
  if (!transpose || !transpose->input(0).constant() ||
      transpose_permutation(call_of(*transpose)) != concatenated(leading, {weights.rank() - 1, weights.rank() - 2}))
    return {};
  return b.matmul(x, b.transpose(b.squeeze(transpose->input(0), leading), {1, 0}));
}

bool takes_some_rows(const Node& root) {
  const int64_t last = root.input(0).rank() - 1;
  if (root.op == Op::kGather) {
    const Value index = root.input(1);
    return normalize_axis(root.attrs.integer("axis", 0), last + 1) != last && index.rank() <= 1 &&
           product(index.shape()) == 1 && root.output().rank() > 1;
  }
  const auto axes = sliced_axes(call_of(root));
  return axes && std::ranges::none_of(*axes, [&](const SlicedAxis& taken) { return taken.axis == last; });
}

bool is_same_for_all_rows(Value operand, Value y) {
  return operand.constant() && operand.rank() <= y.rank() && product(sublist(operand.shape(), 0, -1)) == 1;
}

// The rows of `y` that `root` takes, computed by a dense layer from those rows alone; null if no such layer makes it.
Value rows_from_layer(Builder& b, const Node& root, Value y, int depth) {
  const Node* node = y.producer();
  if (!node || !inner_node(y, node->op) || node->inputs().empty()) return {};
  Values operands = node->inputs();
  if (node->op == Op::kMatMul) {
    // Nothing may come between a quantized layer and its operands.
    const auto is_quantized = [](Value x) { return x.produced_by(Op::kDequantizeLinear) != nullptr; };
    if (operands[1].rank() != 2 || std::ranges::any_of(operands, is_quantized)) return {};
    return b.matmul(b.op(root.op, concatenated({operands[0]}, sublist(root.inputs(), 1)), root.attrs), operands[1]);
  }
  const bool is_elementwise = is_unary_elementwise(node->op) || is_broadcasting(node->op);
  if (depth == 0 || !is_elementwise || operands[0].shape() != y.shape()) return {};
  for (size_t i = 1; i < operands.size(); ++i) {
    if (!is_same_for_all_rows(operands[i], y)) return {};
    operands[i] = b.reshape(operands[i], sublist(operands[i].shape(), -1));
  }
  operands[0] = rows_from_layer(b, root, operands[0], depth - 1);
  return operands[0] ? b.op(node->op, operands, node->attrs) : Value();
}

// Generation reads the logits of a prompt's last token only.
Rewrite take_rows_first(Builder& b, const Node& root) {
  constexpr int kLongestChain = 4;
  const Value rows = takes_some_rows(root) ? rows_from_layer(b, root, root.input(0), kLongestChain) : Value();
  return rows ? rows : Rewrite();
}

}  // namespace

RewriteRules dense_layer_rules() {
  return {{Op::kMatMul, "weights as a matrix", weights_as_matrix},
          {Op::kGather, "taking rows before a layer", take_rows_first},
          {Op::kSlice, "taking rows before a layer", take_rows_first}};
}

}  // namespace tensorferry
