#include "ops/operators.h"

#include "ops/folding_rules.h"
#include "ops/inference_rules.h"

namespace tensorferry {

const Operator& operator_of(Op op) {
  static constexpr Operator kOperators[] = {
#define OPERATOR(id, name, traits, inference, folding, axes) {traits, infers::inference, folds::folding, Axes::axes},
#include "ir/operators.inc"
#undef OPERATOR
      {kNoTrait, infers::by_schema, folds::never, Axes::kFixed}};
  return kOperators[op.id()];
}

}  // namespace tensorferry
