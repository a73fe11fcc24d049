#include "targets/corners.h"

#include "ops/exact.h"
#include "ops/operators.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

bool gates_its_own_operand(const Node& product, size_t operand) {
  const Node* gate = product.input(operand).produced_by(Op::kSigmoid);
  const Node* scaled = gate ? gate->input(0).produced_by(Op::kMul) : nullptr;
  const Value other = product.input(1 - operand);
  return gate && (gate->input(0) == other || (scaled && scaled->input(0) == other));
}

// Whether a node tells a tiny operand from one that is off by the rounding error of 1.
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

}  // namespace

Corners::Corners(const Model& model, const Target& target) : model_(model) {
  for (const Fault& fault : target.faults) {
    const Guard* cure = std::get_if<Guard>(&fault.cure);
    for (const Op::Id op : cure ? fault.ops : Ops()) guards_[op].push_back(*cure);
  }
}

Legalised Corners::guard(Builder& b, const Node& node, const Values& inputs) {
  const auto guards = guards_.find(node.op.id());
  const bool is_marked = node.attrs.has(kExact) || node.attrs.has(kLeftOpen);
  if (guards == guards_.end() && !is_marked) return std::nullopt;
  const Call call = plain_call(node, inputs);
  const auto is_unusable = [](Value x) { return x && (x.is_blocked() || !x.type().is_defined()); };
  if (guards != guards_.end() && std::ranges::none_of(inputs, is_unusable)) {
    for (const Guard cure : guards->second) {
      if (auto results = cure(b, call, node, *this)) return with_shapes_of(b, node, std::move(*results));
    }
  }
  return is_marked ? Legalised(with_shapes_of(b, node, b.emit(call))) : std::nullopt;
}

// A convolution or a pool fails rather than yield an empty image.
bool Corners::may_be_zero(const Dim& size) {
  if (provably_less_equal(1, size)) return false;
  if (!window_counts_) {
    window_counts_.emplace();
    for (const Node* node : model_.main().nodes()) {
      const bool slides = has_trait(node->op, kSlides);
      if (!slides || !node->output().has_rank()) continue;
      for (const Dim& count : sublist(node->output().shape(), 2)) window_counts_->insert(count);
    }
  }
  return !window_counts_->contains(size);
}

bool Corners::shows_sign_of_zero(Value value) {
  if (!zero_signs_) zero_signs_.emplace(model_, attention_to_sign_of_zero);
  return zero_signs_->has(value);
}

bool Corners::shows_tiny_numbers(Value value) {
  if (!tiny_numbers_) {
    tiny_numbers_.emplace(model_,
                          [&](const Node& node, size_t i) { return attention_to_tiny_numbers(node, i, facts_); });
  }
  return tiny_numbers_->has(value);
}

}  // namespace tensorferry
