#include "targets/corners.h"

#include "ops/exact.h"
#include "ops/operators.h"
#include "passes/matching.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

// Beside these, an error of 1e-7 does not show, or does.
constexpr double kModerate = 1e-3;
constexpr double kLargeFactor = 1e4;

bool may_be_within(const Facts& x, double size) { return x.low < size && x.high > -size; }

// One number that the user feeds, such as dropout's rate, or a little arithmetic on it. It is taken to be moderate.
bool is_setting(Value x, int depth = 4) {
  const Node* node = x.producer();
  if (!node) return !x.constant() && !x.graph()->owner() && (!x.has_rank() || x.rank() == 0);
  const auto is_part = [&](Value operand) { return operand.constant() || is_setting(operand, depth - 1); };
  return depth > 0 && node->op.is(Op::kCast, Op::kDiv, Op::kReciprocal, Op::kSub) &&
         std::ranges::all_of(node->inputs(), is_part);
}

bool may_magnify_as_divisor(Value divisor, ValueFacts& facts) {
  return may_be_within(facts.of(divisor), 1 / kLargeFactor) && !is_setting(divisor);
}

bool may_magnify(Value factor, ValueFacts& facts) {
  const Node* node = factor.producer();
  const bool is_bounded = facts.of(factor).magnitude() < kLargeFactor || is_setting(factor);
  return !is_bounded && (factor.constant() || (node && node->op.is(Op::kCosh, Op::kExp, Op::kReciprocal, Op::kSinh)));
}

// A constant of moderate size, beside which a tiny number is lost in rounding anyway.
bool is_moderate(Value x, ValueFacts& facts) { return x && x.constant() && !may_be_within(facts.of(x), kModerate); }

// Whether a node tells a tiny operand from one that is off by the rounding error of 1.
Attention attention_to_tiny_numbers(const Node& node, size_t operand, ValueFacts& facts) {
  using enum Op::Id;
  using enum Attention;
  const Op op = node.op;
  const Value x = node.input(operand);
  // Asking what weights hold would read them all.
  const bool is_weight = before_float_casts(x).constant() || (is_layer(op) && operand > 0 && facts.is_fixed(x));
  if (!is_float(x.dtype()) || is_weight) return kIgnores;
  const Value other = node.optional_input(operand == 0 ? 1 : 0);
  if (op.is(kArgMax, kArgMin, kLog, kLpNormalization, kReciprocal, kSign, kSqrt, kTopK)) return kObserves;
  if (is_comparison(op)) return may_be_within(facts.of(other), kModerate) ? kObserves : kIgnores;
  if (op == kPow) return operand == 0 && other.uniform() >= 1.0 ? kPassesOn : kObserves;
  if (op == kDiv) return operand == 1 || may_magnify_as_divisor(other, facts) ? kObserves : kPassesOn;
  if (op == kMul) return may_magnify(other, facts) ? kObserves : kPassesOn;
  if (op.is(kAdd, kSub)) return is_moderate(other, facts) ? kIgnores : kPassesOn;
  if (op == kMax || (op == kClip && operand == 0))
    return is_moderate(other, facts) && facts.of(other).low > 0 ? kIgnores : kPassesOn;
  // A layer's result is tiny only if all that it sums is, as in a mixture of probabilities.
  if (is_layer(op)) return facts.of(x).magnitude() <= 1 && facts.of(x).low >= 0 ? kPassesOn : kIgnores;
  const bool keeps_scale = carries_elements(node, operand) || has_trait(op, kReduces | kOnSequences) ||
                           op.is(kAbs, kAveragePool, kCast, kCumProd, kCumSum, kGlobalAveragePool, kLeakyRelu, kNeg,
                                 kResize, kSin, kSum, kTanh);
  return keeps_scale ? kPassesOn : kIgnores;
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

// A convolution fails rather than yield an empty image.
bool Corners::may_be_zero(const Dim& size) {
  if (provably_less_equal(1, size)) return false;
  if (!window_counts_) {
    window_counts_.emplace();
    for (const Node* node : model_.main().nodes()) {
      if (!has_trait(node->op, kSlides) || !is_layer(node->op) || !node->output().has_rank()) continue;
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
