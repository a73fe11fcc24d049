#include "passes/optimise/optimise.h"

#include "passes/optimise/layout.h"
#include "passes/optimise/shape_givers.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

// Real models settle in two or three rounds. The limit keeps the time linear for any other.
constexpr int kMostRounds = 6;

// These come before the layout pass, which would move the axes of their patterns.
RewriteRules recognition_rules() {
  return joined({dilation_rules(), resizing_rules(), block_rules(), einsum_rules(), arithmetic_rules(),
                 activation_rules(), piecewise_rules(), softmax_rules(), sign_bit_rules(),
                 normalization_folding_rules(), normalization_rules(), movement_rules()});
}

}  // namespace

RewriteRules shared_rules() {
  return joined({recognition_rules(), convolution_rules(), upsampling_rules(), weight_folding_rules(),
                 dense_layer_rules(), recurrent_loop_rules(), recurrent_direction_rules()});
}

void rewrite_until_settled(Model& model, const RewriteRules& rules) {
  for (int round = 0; round < kMostRounds && apply_rewrites(model, rules); ++round)
    model = rebuild_without_shape_givers(model);
}

void recognise(Model& model) { rewrite_until_settled(model, recognition_rules()); }

void recognise_attention(Model& model) {
  if (apply_rewrites(model, joined({rotary_rules(), attention_rules()}))) model = rebuild_without_shape_givers(model);
}

void optimise(Model& model, const RewriteRules& spellings) {
  const RewriteRules rules = joined({shared_rules(), spellings});
  for (int round = 0; round < kMostRounds; ++round) {
    const int64_t nodes_before = count_nodes(model.main());
    if (auto moved = propagate_layout(model)) model = std::move(*moved);
    if (apply_rewrites(model, rules)) {
      model = rebuild_without_shape_givers(model);
    } else if (count_nodes(model.main()) == nodes_before) {
      break;
    }
  }
}

}  // namespace tensorferry
