#include "passes/optimise/zero_sums.h"

#include "ops/dead_code.h"
#include "ops/observed.h"
#include "ops/value_facts.h"

namespace tensorferry {

void drop_unobserved_zero_sums(Model& model) {
  std::vector<const Node*> sums;
  walk(model.main(), [&](const Node& node) {
    const Node* negation = node.op == Op::kSub ? node.input(1).produced_by(Op::kNeg) : nullptr;
    if (negation && node.input(0).uniform() == 0.0 && node.input(0).rank() == 0) sums.push_back(&node);
  });
  if (sums.empty()) return;
  const Observed signs(model, attention_to_sign_of_zero);
  ValueFacts facts;
  for (const Node* sum : sums) {
    const Value x = sum->input(1).producer()->input(0);
    if (!signs.has(sum->output()) || !facts.of(x).minus_zero) sum->output().replace_all_uses_with(x);
  }
  remove_dead_code(model);
}

}  // namespace tensorferry
