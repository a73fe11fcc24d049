// Activations that are one function above 0 and another below it, however the source selects between the two.
#include <cmath>
#include <map>
#include <numbers>

#include "ops/operators.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

enum class Side : uint8_t { kAbove, kBelow, kAtZero, kNotANumber };
enum class Basis : uint8_t { kOne, kX, kExp, kSoftplus };

/// A sum of multiples of 1, x, exp(k * x) and log(1 + exp(k * x)), by basis and k. NaN counts as x.
using Curve = std::map<std::pair<Basis, double>, double>;
constexpr std::pair<Basis, double> kOfOne = {Basis::kOne, 0};
constexpr std::pair<Basis, double> kOfX = {Basis::kX, 0};

Curve plus_multiple(Curve sum, const Curve& term, double factor) {
  for (const auto& [basis, weight] : term) sum[basis] += factor * weight;
  std::erase_if(sum, [](const auto& entry) { return entry.second == 0; });
  return sum;
}

// k, if the curve is k * x.
std::optional<double> slope_of(const Curve& curve) {
  if (curve.empty()) return 0;
  return curve.size() == 1 && curve.contains(kOfX) ? std::optional(curve.at(kOfX)) : std::nullopt;
}

double value_at_zero(const Curve& curve) {
  double sum = 0;
  for (const auto& [basis, weight] : curve)
    sum += basis.first == Basis::kX ? 0 : basis.first == Basis::kSoftplus ? weight * std::numbers::ln2 : weight;
  return sum;
}

// Works a value out as a function of the one value that it rests on, on one side of 0.
class CurveTracer {
 public:
  CurveTracer(Value x, Side side) : x_(x), side_(side) {}

  std::optional<Curve> curve(Value value) {
    if (value == x_) return Curve{{kOfX, 1}};
    if (const auto number = scalar_of(value); number && std::isfinite(*number))
      return plus_multiple({}, {{kOfOne, 1}}, *number);
    const Node* node = value.producer();
    if (!node || !has_trait(node->op, kUnary | kBroadcasts) || --budget_ < 0) return std::nullopt;
    if (node->op == Op::kWhere) {
      const auto holds = truth(node->input(0));
      return holds ? curve(node->input(*holds ? 1 : 2)) : std::nullopt;
    }
    const auto step = peel_once(value);
    const auto first = curve(step ? step->base : node->input(0));
    if (!first) return std::nullopt;
    const bool is_binary = !step && node->inputs().size() == 2;
    const auto second = is_binary ? curve(node->input(1)) : Curve();
    if (!second || node->inputs().size() > 2) return std::nullopt;
    if (side_ == Side::kNotANumber && (first->contains(kOfX) || second->contains(kOfX))) return Curve{{kOfX, 1}};
    if (step) return plus_multiple(plus_multiple({}, *first, step->scale), {{kOfOne, 1}}, step->offset);
    return applied(node->op, *first, *second);
  }

 private:
  std::optional<bool> is_above(const Curve& first, const Curve& second) const {
    const auto slope = slope_of(plus_multiple(first, second, -1));
    return slope && *slope != 0 ? std::optional((*slope > 0) == (side_ == Side::kAbove)) : std::nullopt;
  }

  std::optional<bool> truth(Value condition) {
    const Node* test = condition.producer();
    if (test && test->op == Op::kIsNaN && curve(test->input(0)) == Curve{{kOfX, 1}}) return side_ == Side::kNotANumber;
    if (!test || !test->op.is(Op::kEqual, Op::kGreater, Op::kGreaterOrEqual, Op::kLess, Op::kLessOrEqual))
      return std::nullopt;
    const auto first = curve(test->input(0));
    const auto second = curve(test->input(1));
    if (!first || !second || !slope_of(*first) || !slope_of(*second) || (first->empty() && second->empty()))
      return std::nullopt;
    if (side_ == Side::kNotANumber) return false;
    if (side_ == Side::kAtZero) return !test->op.is(Op::kGreater, Op::kLess);
    if (test->op == Op::kEqual) return first == second;
    return test->op.is(Op::kLess, Op::kLessOrEqual) ? is_above(*second, *first) : is_above(*first, *second);
  }

  std::optional<Curve> applied(Op op, const Curve& first, const Curve& second) const {
    if (op.is(Op::kAdd, Op::kSub)) {
      // Infinities that cancel would be NaN.
      const double sign = op == Op::kAdd ? 1 : -1;
      const bool cancels = first.contains(kOfX) && second.contains(kOfX) && first.at(kOfX) * second.at(kOfX) * sign < 0;
      return cancels ? std::nullopt : std::optional(plus_multiple(first, second, sign));
    }
    if (op.is(Op::kAbs, Op::kMax, Op::kMin, Op::kRelu)) {
      const Curve other = op == Op::kAbs ? plus_multiple({}, first, -1) : second;
      const auto above = is_above(first, other);
      return !above ? std::nullopt : std::optional(*above != (op == Op::kMin) ? first : other);
    }
    if (const auto slope = slope_of(first); slope && op.is(Op::kExp, Op::kExpm1)) {
      // It must not overflow.
      if (side_ != Side::kAtZero && is_above(first, {}) == true) return std::nullopt;
      const Curve power = {{*slope == 0 ? kOfOne : std::pair(Basis::kExp, *slope), 1}};
      return plus_multiple(power, {{kOfOne, 1}}, op == Op::kExpm1 ? -1 : 0);
    }
    const Curve power = plus_multiple(first, {{kOfOne, 1}}, op == Op::kLog ? -1 : 0);
    if (!op.is(Op::kLog, Op::kLog1p) || power.size() != 1) return std::nullopt;
    const auto& [basis, weight] = *power.begin();
    return basis.first == Basis::kExp && weight == 1 ? std::optional(Curve{{{Basis::kSoftplus, basis.second}, 1}})
                                                     : std::nullopt;
  }

  Value x_;
  Side side_;
  int budget_ = 40;
};

Value named_activation_of(Builder& b, Value x, const Curve& above, const Curve& below) {
  const auto slope = above.contains(kOfX) ? above.at(kOfX) : 0;
  if (above == Curve{{kOfX, 1}, {{Basis::kSoftplus, -1}, 1}} && below == Curve{{{Basis::kSoftplus, 1}, 1}})
    return b.op(Op::kSoftplus, {x});
  if (above.size() != 1 || slope <= 0) return {};
  if (const auto leak = slope_of(below); leak && slope == 1 && *leak != 0 && *leak != 1)
    return b.op(Op::kLeakyRelu, {x}, {{"alpha", *leak}});
  if (below.size() != 2 || !below.contains(kOfOne)) return {};
  const auto& [basis, height] = *below.rbegin();
  if (basis.first != Basis::kExp || below.at(kOfOne) != -height || height < 0) return {};
  if (basis.second == 1 && slope == 1) return b.op(Op::kElu, {x}, {{"alpha", height}});
  if (basis.second == 1) return b.op(Op::kSelu, {x}, {{"alpha", height / slope}, {"gamma", slope}});
  const bool is_continuous = slope == 1 && is_near(height * basis.second, 1, x.dtype()) && x.dtype() == DType::kF32;
  return is_continuous ? b.op(Op::kCelu, {x}, {{"alpha", height}}) : Value();
}

// What the selection looks at.
Value selected_on(const Node& root) {
  for (const Value input : root.op == Op::kWhere ? Values{root.input(0)} : root.inputs()) {
    const Node* node = input.producer();
    if (root.op == Op::kMax && peel_once(input)) return peel_once(input)->base;
    if (node && (root.op == Op::kWhere ? is_comparison(node->op) || node->op == Op::kIsNaN : node->op == Op::kRelu))
      return node->input(node->input(0).constant() ? node->inputs().size() - 1 : 0);
  }
  return {};
}

Rewrite piecewise_activation(Builder& b, const Node& root) {
  const Value y = root.output();
  const Value x = is_float(y.dtype()) && y.dtype() != DType::kF64 ? selected_on(root) : Value();
  if (!x || !identical(x.type(), y.type())) return {};
  const auto above = CurveTracer(x, Side::kAbove).curve(y);
  const auto below = above ? CurveTracer(x, Side::kBelow).curve(y) : std::nullopt;
  if (!below) return {};
  const Value fused = named_activation_of(b, x, *above, *below);
  if (!fused) return {};
  const auto at_zero = CurveTracer(x, Side::kAtZero).curve(y);
  if (!at_zero || value_at_zero(*at_zero) != value_at_zero(*below)) return decline("it jumps at 0");
  if (CurveTracer(x, Side::kNotANumber).curve(y) != Curve{{kOfX, 1}}) return decline("it makes a number of NaN");
  return fused;
}

// Where(x == x, f(x), x), for an f that gives NaN for NaN.
Rewrite needless_guard_against_nan(Builder&, const Node& where) {
  const Node* test = where.input(0).produced_by(Op::kEqual);
  const Node* activation = where.input(1).produced_by(Op::kSoftplus);
  const Value x = where.input(2);
  const bool is_needless = test && activation && test->inputs() == Values{x, x} && activation->input(0) == x;
  return is_needless ? where.input(1) : Rewrite();
}

Rewrite scaled_elu(Builder& b, const Node& product) {
  const auto step = peel_once(product.output());
  const Node* elu = step && step->scale > 0 ? inner_node(step->base, Op::kElu) : nullptr;
  if (!elu) return {};
  return b.op(Op::kSelu, elu->inputs(), {{"alpha", elu->attrs.real("alpha", 1)}, {"gamma", step->scale}});
}

// Where(x > c, c, x) and its kin.
Rewrite select_as_activation(Builder& b, const Node& where) {
  const Node* test = where.input(0).producer();
  const Value y = where.output();
  if (!test || !test->op.is(Op::kGreater, Op::kGreaterOrEqual, Op::kLess, Op::kLessOrEqual) || !is_float(y.dtype()) ||
      y.dtype() == DType::kF64)
    return {};
  const Value x = test->input(0);
  const auto edge = scalar_of(test->input(1));
  if (!edge || !std::isfinite(*edge) || !identical(x.type(), y.type())) return {};
  const bool is_above = test->op.is(Op::kGreater, Op::kGreaterOrEqual);
  if (test->op == Op::kGreater && where.input(1) == x && scalar_of(where.input(2)) == 0.0 && *edge > 0)
    return b.op(Op::kThresholdedRelu, {x}, {{"alpha", *edge}});
  if (const Node* leak = inner_node(where.input(is_above ? 2 : 1), Op::kMul);
      leak && *edge == 0 && where.input(is_above ? 1 : 2) == x && leak->input(0) == x && leak->input(1).constant()) {
    return b.op(Op::kPRelu, leak->inputs());
  }
  if (*edge == 0 || scalar_of(where.input(1)) != edge) return {};
  if (where.input(2) == x) return is_above ? b.min(x, *edge) : b.max(x, *edge);
  const Node* other = inner_node(where.input(2), is_above ? Op::kMax : Op::kMin);
  const auto bound =
      other && other->inputs().size() == 2 && other->input(0) == x ? scalar_of(other->input(1)) : std::nullopt;
  if (!bound || !(is_above ? *bound <= *edge : *bound >= *edge)) return {};
  return b.clip(x, std::min(*bound, *edge), std::max(*bound, *edge));
}

}  // namespace

RewriteRules piecewise_rules() {
  return {
      {Op::kAdd, "piecewise activation", piecewise_activation},
      {Op::kMax, "piecewise activation", piecewise_activation},
      {Op::kMul, "Selu", scaled_elu},
      {Op::kWhere, "needless guard against NaN", needless_guard_against_nan},
      {Op::kWhere, "piecewise activation", piecewise_activation},
      {Op::kWhere, "select as an activation", select_as_activation},
  };
}

}  // namespace tensorferry
