// Guards for -0 and for tiny numbers, which a division or a logarithm makes large.
#include "ops/operators.h"
#include "targets/onnxruntime/corners.h"

namespace tensorferry {
namespace {

// ONNX Runtime's Sigmoid is off by the rounding error of 1, so below about -16 it has no correct digit.
Legalised sigmoid_with_its_tail(Builder& b, const Call& call, const Node& node, Corners& corners) {
  constexpr double kStartOfTail = -4;
  if (!corners.shows_tiny_numbers(node.output()) || corners.facts(node.input(0)).low >= kStartOfTail)
    return std::nullopt;
  const Value x = call.input(0);
  const Value wide = bit_width(x.dtype()) < 32 ? b.cast(x, DType::kF32) : x;
  return Values{b.cast(b.op(Op::kReciprocal, {b.add(b.exp(b.neg(wide)), 1)}), x.dtype())};
}

bool picks_only_positive(const Node& where) {
  const Node* test = where.input(0).produced_by(Op::kGreater);
  return test && test->input(0) == where.input(1) && test->input(1).uniform() >= 0.0;
}

// ONNX Runtime's Where keeps -0 only from its last operand, and only if that is not broadcast. Infinities it keeps.
Legalised select_with_sign(Builder& b, const Call& call, const Node& node, Corners& corners) {
  if (!is_float(node.output().dtype()) || !corners.shows_sign_of_zero(node.output())) return std::nullopt;
  const bool loses_first = corners.facts(node.input(1)).minus_zero && !picks_only_positive(node);
  const bool loses_last =
      corners.facts(node.input(2)).minus_zero && !identical(node.input(2).type(), node.output().type());
  if (!loses_first && !loses_last) return std::nullopt;
  const auto inverse = [&](Value x) { return b.op(Op::kReciprocal, {x}); };
  const Value picked = b.emit(call)[0];
  const Value first = inverse(call.input(1));
  const Value signed_zero = inverse(b.where(call.input(0), first, inverse(call.input(2))));
  return Values{b.where(b.greater(b.abs(picked), 0), picked, signed_zero)};
}

bool gates_its_own_operand(const Node& product, size_t operand) {
  const Node* gate = product.input(operand).produced_by(Op::kSigmoid);
  const Node* scaled = gate ? gate->input(0).produced_by(Op::kMul) : nullptr;
  const Value other = product.input(1 - operand);
  return gate && (gate->input(0) == other || (scaled && scaled->input(0) == other));
}

}  // namespace

Attention attention_to_tiny_numbers(const Node& node, size_t operand, ValueFacts& facts) {
  // Beside these, an error of 1e-7 does not show, or does.
  constexpr double kModerate = 1e-3;
  constexpr double kLargeFactor = 1e4;
  const Op op = node.op;
  const Value x = node.input(operand);
  if (!is_float(x.dtype()) || x.constant()) return Attention::kIgnores;
  if (op == Op::kLog || op == Op::kSqrt || op == Op::kReciprocal || op == Op::kLpNormalization ||
      (op == Op::kDiv && operand == 1))
    return Attention::kObserves;
  if (op == Op::kPow)
    return operand == 0 && node.input(1).uniform() >= 1.0 ? Attention::kPassesOn : Attention::kObserves;
  if (op == Op::kDiv) {
    const Facts& divisor = facts.of(node.input(1));
    return divisor.low >= 0 && divisor.low < 1 / kLargeFactor ? Attention::kObserves : Attention::kPassesOn;
  }
  if (op == Op::kMul) {
    const Value factor = node.input(1 - operand);
    if (factor.constant() && facts.of(factor).magnitude() >= kLargeFactor) return Attention::kObserves;
    return gates_its_own_operand(node, operand) ? Attention::kIgnores : Attention::kPassesOn;
  }
  if (op == Op::kAdd || op == Op::kMax || (op == Op::kClip && operand == 0 && node.optional_input(1))) {
    const Value other = node.optional_input(operand == 0 ? 1 : 0);
    const bool is_lifted = other && other.constant() && facts.of(other).low >= kModerate;
    return is_lifted ? Attention::kIgnores : Attention::kPassesOn;
  }
  constexpr Op::Id kKeepScale[] = {Op::kAbs,    Op::kAveragePool, Op::kCast, Op::kCumProd,
                                   Op::kCumSum, Op::kNeg,         Op::kSum};
  return carries_elements(node, operand) || is_reduction(op) || contains(kKeepScale, op) ? Attention::kPassesOn
                                                                                         : Attention::kIgnores;
}

Guards near_zero_guards() { return {{Op::kSigmoid, sigmoid_with_its_tail}, {Op::kWhere, select_with_sign}}; }

}  // namespace tensorferry
