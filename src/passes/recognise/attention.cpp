// Softmax(scale * Q K' + mask) V as core.Attention.
#include "passes/matching.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

// Takes a positive factor off a value that nothing else uses, and multiplies it into `scale`.
Value unscaled(Value value, double& scale) {
  const auto step = value.sole_user() ? peel_once(value) : std::nullopt;
  if (!step || step->offset != 0 || step->scale <= 0) return value;
  scale *= step->scale;
  return step->base;
}

Rewrite fuse(Builder& b, Value scores, Value mask, Value values) {
  double scale = 1;
  const Node* product = inner_node(unscaled(scores, scale), Op::kMatMul);
  if (!product) return {};
  const Value queries = unscaled(product->input(0), scale);
  const Value keys = unscaled(product->input(1), scale);
  for (const Value x : {queries, keys, values}) {
    if (x.rank() != 4 || sublist(x.shape(), 0, 2) != sublist(scores.shape(), 0, 2)) {
      return decline("its operands are not [batch, heads, length, size] alike");
    }
  }
  return b.op(Op::kCoreAttention, {queries, b.transpose(keys, {0, 1, 3, 2}), values, mask}, {{"scale", scale}});
}

Rewrite attention(Builder& b, const Node& root) {
  const Node* softmax = inner_node(root.input(0), Op::kSoftmax);
  if (!softmax || root.output().dtype() != DType::kF32 || softmax->output().rank() != 4) return {};
  if (normalize_axis(softmax->attrs.integer("axis", -1), 4) != 3) return decline("its Softmax is not over the keys");
  const Node* sum = inner_node(softmax->input(0), Op::kAdd);
  if (!sum) return fuse(b, softmax->input(0), {}, root.input(1));
  for (const auto& [scores, mask] : both_orders(*sum)) {
    if (scores.shape() != sum->output().shape()) continue;
    Rewrite fused = fuse(b, scores, mask, root.input(1));
    if (!fused.replacement.empty() || !fused.reason.empty()) return fused;
  }
  return {};
}

}  // namespace

RewriteRules attention_rules() { return {{Op::kMatMul, "Attention", attention}}; }

}  // namespace tensorferry
