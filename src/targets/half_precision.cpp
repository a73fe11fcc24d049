// Each node that runs in float16 gets casts on both sides, and the builder cancels those between two such nodes.
#include "targets/half_precision.h"

#include <unordered_map>

#include "ir/tensor_views.h"
#include "ops/rebuild.h"
#include "targets/half_precision_plan.h"

namespace tensorferry {

Model to_half_precision(const Model& model) {
  HalfPrecisionPlan plan(model);
  std::unordered_map<Value, Value, ValueHash> halves;
  const auto half_of = [&](Builder& b, Value x) {
    if (!x.constant()) return b.cast(x, DType::kF16);
    Value& half = halves[x];
    if (!half) half = b.constant(converted(*x.constant(), DType::kF16));
    return half;
  };
  return rebuild(model, [&](Rebuilder& rebuilder, const Node& node, const Values& inputs) -> std::optional<Values> {
    Builder& b = rebuilder.builder();
    Values operands = inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_float32_data(node, i)) continue;
      if (plan.runs_in_half(node)) {
        operands[i] = half_of(b, inputs[i]);
      } else if (plan.stores_in_half(node.input(i))) {
        operands[i] = b.cast(half_of(b, inputs[i]), DType::kF32);
      }
    }
    if (operands == inputs) return std::nullopt;
    Values results = rebuilder.copy(node, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.output(i).dtype() == DType::kF32) results[i] = b.cast(results[i], DType::kF32);
    }
    return results;
  });
}

}  // namespace tensorferry
