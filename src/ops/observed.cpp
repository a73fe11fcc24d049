#include "ops/observed.h"

#include "ops/exact.h"
#include "ops/operators.h"
#include "ops/region_edges.h"

namespace tensorferry {

Observed::Observed(const Model& model, const Rule& attention) : is_observed_(model.value_count()) {
  Values pending;
  const auto mark = [&](Value value) {
    if (!value || is_observed_[value.id()]) return;
    is_observed_[value.id()] = true;
    pending.push_back(value);
  };
  const auto mark_operands = [&](const Node& node, Attention wanted) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.inputs()[i] && attention(node, i) == wanted) mark(node.inputs()[i]);
    }
  };
  walk(model.main(), [&](const Node& node) { mark_operands(node, Attention::kObserves); });
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    for (const Value source : sources_across_regions(value)) mark(source);
    if (value.producer() && value.producer()->regions().empty()) mark_operands(*value.producer(), Attention::kPassesOn);
  }
}

bool carries_elements(const Node& node, size_t operand) {
  const Op op = node.op;
  if (op == Op::kConcat || op == Op::kMax || op == Op::kMin || op == Op::kClip) return true;
  if (op == Op::kWhere) return operand > 0;
  if (op == Op::kPad || has_trait(op, kScatters)) return operand == 0 || operand == 2;
  return operand == 0 && (moves_elements(op) || picks_elements(op) || op == Op::kTrilu || op == Op::kRelu);
}

Attention attention_to_sign_of_zero(const Node& node, size_t operand) {
  const Op op = node.op;
  if (!is_float(node.input(operand).dtype())) return Attention::kIgnores;
  const bool inverts = op == Op::kReciprocal || (op == Op::kDiv && operand == 1) ||
                       (op == Op::kPow && operand == 0 && !(node.input(1).uniform() >= 0.0));
  if (inverts || op == Op::kBitCast || (op == Op::kTopK && node.attrs.has(kExact))) return Attention::kObserves;
  constexpr Op::Id kOdd[] = {Op::kAsin, Op::kAsinh, Op::kAtan,  Op::kAtanh, Op::kCast, Op::kCeil,  Op::kDiv,
                             Op::kErf,  Op::kExpm1, Op::kFloor, Op::kLog1p, Op::kNeg,  Op::kRound, Op::kSign,
                             Op::kSin,  Op::kSinh,  Op::kSqrt,  Op::kTan,   Op::kTanh};
  const bool multiplies = op == Op::kMul && node.input(0) != node.input(1);
  return carries_elements(node, operand) || contains(kOdd, op) || multiplies ? Attention::kPassesOn
                                                                             : Attention::kIgnores;
}

}  // namespace tensorferry
