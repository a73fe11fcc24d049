#include "passes/structure/dequantize.h"

#include "ops/rebuild.h"
#include "recipes/quantization.h"

namespace tensorferry {
namespace {

// Where ties matter, the source node rounds by arithmetic between its clamp and its QuantizeLinear.
Value before_rounding(const Node& quantizer) {
  constexpr Op::Id kRoundingOps[] = {Op::kAdd, Op::kDiv, Op::kFloor, Op::kMul, Op::kRound, Op::kSub};
  Value x = quantizer.input(0);
  bool rounds = false;
  for (const Node* node = x.producer(); node && node->origin == quantizer.origin && contains(kRoundingOps, node->op);
       node = x.producer()) {
    rounds |= node->op == Op::kFloor || node->op == Op::kRound;
    x = node->input(0);
  }
  return rounds ? x : Value();
}

std::optional<Values> without_rounding(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
  if (node.op != Op::kDequantizeLinear || node.output().dtype() != DType::kF32) return std::nullopt;
  Builder& b = rebuilder.builder();
  const Value x = inputs.at(0);
  const auto quantization = is_integer(x.dtype()) ? quantization_of(Call{node.op, inputs, node.attrs}) : std::nullopt;
  if (!quantization) return std::nullopt;
  if (x.constant()) return Values{b.constant(dequantized(*x.constant(), *quantization))};
  const Node* rounding = x.produced_by(Op::kQuantizeLinear);
  if (!rounding || rounding->input(0).dtype() != DType::kF32 || quantization_of(call_of(*rounding)) != quantization) {
    return std::nullopt;
  }
  if (const Value clamped = before_rounding(*rounding)) return Values{clamped};
  return Values{saturate(b, rounding->input(0), *quantization, x.dtype())};
}

}  // namespace

Model remove_quantization(const Model& model) { return rebuild(model, without_rounding); }

}  // namespace tensorferry
