#include "passes/optimise/optimise.h"

#include "ops/rebuild.h"
#include "passes/optimise/equal_weights.h"
#include "passes/optimise/layout.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

// Real models settle in two or three rounds. The limit keeps the time linear for any other.
constexpr int kMostRounds = 6;

RewriteRules joined(std::initializer_list<RewriteRules> tables) {
  RewriteRules rules;
  for (const RewriteRules& table : tables) rules.insert(rules.end(), table.begin(), table.end());
  return rules;
}

void rewrite_until_settled(Model& model, const RewriteRules& rules) {
  for (int round = 0; round < kMostRounds && apply_rewrites(model, rules); ++round) model = rebuild(model);
}

}  // namespace

Model optimise(Model model, const RewriteRules& spellings) {
  // Fusions come before the layout pass, which would move their axes.
  const RewriteRules fusions = joined({dilation_rules(), einsum_rules(), arithmetic_rules(), activation_rules(),
                                       normalization_rules(), movement_rules()});
  rewrite_until_settled(model, fusions);

  const RewriteRules all = joined(
      {fusions, convolution_rules(), weight_folding_rules(), recurrent_loop_rules(), recurrent_direction_rules()});
  for (int round = 0; round < kMostRounds; ++round) {
    const int64_t nodes_before = count_nodes(model.main());
    if (auto moved = propagate_layout(model)) model = std::move(*moved);
    if (apply_rewrites(model, all)) {
      model = rebuild(model);
    } else if (count_nodes(model.main()) == nodes_before) {
      break;
    }
  }
  rewrite_until_settled(model, spellings);
  share_equal_weights(model);
  return model;
}

Model fuse_attention(Model model) {
  rewrite_until_settled(model, attention_rules());
  return model;
}

}  // namespace tensorferry
