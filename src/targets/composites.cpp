#include "targets/composites.h"

#include "ops/composites.h"
#include "ops/image_sampling.h"
#include "ops/operators.h"
#include "passes/rules.h"
#include "targets/attention.h"
#include "targets/rounded_rows.h"

namespace tensorferry {
namespace {

Rewrite as_normalization_operator(Builder& b, const Node& node) {
  const Value x = node.input(0);
  const Ints& axes = node.attrs.ints("axes");
  const bool is_centred = node.attrs.flag("centred");
  const Attributes epsilon = {{"epsilon", node.attrs.real("epsilon")}};
  const Dims sizes = pick(x.shape(), axes);
  if (axes == axis_range(x.rank() - std::ssize(axes), x.rank()) && static_values(sizes)) {
    return b.op(is_centred ? Op::kLayerNormalization : Op::kRMSNormalization, {x, b.full(sizes, 1, x.dtype())},
                epsilon.with("axis", -std::ssize(axes)));
  }
  const Ints kept = other_axes(axes, x.rank());
  if (!is_centred || kept.size() != 2 || !x.dim(kept[1]).is_static()) return {};
  // With the channels of a group first, the transpose cancels that of a convolution.
  Ints perm = concatenated(kept, axes);
  std::stable_partition(perm.begin() + 2, perm.end(), [&](int64_t axis) { return axis > kept[1]; });
  const Dims channels = {x.dim(kept[1])};
  const Value y = b.op(Op::kInstanceNormalization,
                       {b.transpose(x, perm), b.full(channels, 1, x.dtype()), b.full(channels, 0, x.dtype())}, epsilon);
  return b.transpose(y, inverse_permutation(perm));
}

Rewrite crop_decomposition(Builder& b, const Node& node) { return Crops::of(call_of(node)).sampled(b, false); }

Rewrite normalization_decomposition(Builder& b, const Node& node) { return normalization_by_means(b, call_of(node)); }

}  // namespace

RewriteRules composite_spellings(const Target& target, int opset) {
  constexpr int kFirstOpsetWithAntialiasing = 18;
  constexpr int kFirstOpsetWithAttention = 23;
  RewriteRules rules = joined({target.composites, rounded_row_decompositions()});
  if (target.has_wide_resize_filters && opset >= kFirstOpsetWithAntialiasing)
    rules = joined({rules, wide_filter_resizing_rules()});
  // The legaliser takes the normalizations apart at opsets that lack them.
  rules.push_back({Op::kCoreNormalization, "normalization operator", as_normalization_operator});
  if (target.has_fused_attention && opset >= kFirstOpsetWithAttention) {
    rules.push_back({Op::kCoreAttention, "Attention operator", as_attention_operator});
    rules.push_back({Op::kCoreRotary, "RotaryEmbedding operator", as_rotary_operator});
  }
  rules.push_back({Op::kCoreAttention, "decomposition", attention_by_products});
  rules.push_back({Op::kCoreCropAndResize, "decomposition", crop_decomposition});
  rules.push_back({Op::kCoreNormalization, "decomposition", normalization_decomposition});
  rules.push_back({Op::kCoreRotary, "decomposition", rotary_by_products});
  return rules;
}

void expand_composites(Model& model, const Target& target, int opset) {
  bool has_composites = false;
  walk(model.main(), [&](const Node& node) { has_composites |= has_trait(node.op, kComposite); });
  if (has_composites)
    apply_rewrites(model, joined({composite_spellings(target, opset), normalization_folding_rules()}));
}

}  // namespace tensorferry
