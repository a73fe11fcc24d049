#include "passes/matching.h"

#include <cmath>

#include "ops/observed.h"
#include "ops/operators.h"

namespace tensorferry {

std::optional<Ints> extra_unit_axes(const Dims& longer, const Dims& shorter) {
  Ints extra;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      extra.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(extra) : std::nullopt;
}

std::optional<double> scalar_of(Value value) {
  return value && value.constant() && value.constant()->count() == 1 ? value.uniform() : std::nullopt;
}

bool is_near(double value, double expected, DType dtype) {
  return std::isfinite(expected) &&
         std::abs(value - expected) <= std::abs(expected) * (bit_width(dtype) < 32 ? 4e-3 : 2e-6);
}

std::array<std::pair<Value, Value>, 2> both_orders(const Node& node) {
  return {{{node.input(0), node.input(1)}, {node.input(1), node.input(0)}}};
}

std::optional<ScalarAffine> peel_once(Value value) {
  const Node* node = value.producer();
  if (!node || !is_float(value.dtype())) return std::nullopt;
  if (node->op == Op::kNeg) return ScalarAffine{node->input(0), -1};
  if (node->op != Op::kAdd && node->op != Op::kSub && node->op != Op::kMul && node->op != Op::kDiv) return std::nullopt;
  const bool constant_first = node->input(0).constant() != nullptr;
  const Value base = node->input(constant_first ? 1 : 0);
  const Value constant = node->input(constant_first ? 0 : 1);
  const auto number = scalar_of(constant);
  // A constant of higher rank would add axes.
  if (!number || !std::isfinite(*number) ||
      (constant.rank() > 0 && (!base.has_rank() || constant.rank() > base.rank())))
    return std::nullopt;
  if (node->op == Op::kAdd) return ScalarAffine{base, 1, *number};
  if (node->op == Op::kSub) return constant_first ? ScalarAffine{base, -1, *number} : ScalarAffine{base, 1, -*number};
  if (*number == 0 || (node->op == Op::kDiv && constant_first)) return std::nullopt;
  return ScalarAffine{base, node->op == Op::kMul ? *number : 1 / *number};
}

ScalarAffine peel(Value value) {
  constexpr int kMostSteps = 8;
  ScalarAffine total{value};
  for (int i = 0; i < kMostSteps; ++i) {
    const auto step = peel_once(total.base);
    if (!step) break;
    total = {step->base, total.scale * step->scale, total.scale * step->offset + total.offset};
  }
  return total;
}

bool meets_a_step(Value value) {
  constexpr size_t kMostFollowed = 32;
  constexpr Op::Id kSteps[] = {Op::kCeil, Op::kEqual, Op::kFloor, Op::kMod, Op::kRound};
  Values reached = {value};
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const Use& use : sublist(reached[i].uses(), 0, kMostFollowed)) {
      const Node& user = *use.node;
      if (contains(kSteps, user.op) || (user.op == Op::kCast && is_integer(user.output().dtype()))) return true;
      const bool is_arithmetic =
          user.op == Op::kAdd || user.op == Op::kSub || user.op == Op::kMul || user.op == Op::kDiv;
      const bool passes_on = is_arithmetic || user.op == Op::kCast || carries_elements(user, use.index);
      if (passes_on && reached.size() < kMostFollowed) reached.push_back(user.output());
    }
  }
  return false;
}

bool is_float_cast(const Node& node) {
  const auto is_usual = [](Value x) { return is_float(x.dtype()) && is_computable(x.dtype()); };
  return node.op == Op::kCast && is_usual(node.input(0)) && is_usual(node.output());
}

Value before_float_casts(Value value) {
  return value.producer() && is_float_cast(*value.producer()) ? value.producer()->input(0) : value;
}

const Node* sole_reader(Value value) {
  const Node* reader = nullptr;
  for (const Use& use : value.uses()) {
    if (use.node->op == Op::kShape) continue;
    if ((reader && reader != use.node) || use.node->graph() != value.graph()) return nullptr;
    reader = use.node;
  }
  return reader;
}

Value before_reshapes(Value value) {
  while (value.producer() && is_reshaping(value.producer()->op)) value = value.producer()->input(0);
  return value;
}

Value reshaped_plainly(Builder& b, Value x, const Dims& shape) {
  if (const auto axes = extra_unit_axes(x.shape(), shape)) return b.squeeze(x, *axes);
  if (const auto axes = extra_unit_axes(shape, x.shape())) return b.unsqueeze(x, *axes);
  return b.reshape(x, shape);
}

}  // namespace tensorferry
