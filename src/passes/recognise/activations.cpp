// Activations that frameworks spell out in arithmetic. They are found by what they compute, whatever the order.
#include <cmath>
#include <numbers>

#include "passes/matching.h"
#include "passes/rules.h"
#include "recipes/error_function.h"

namespace tensorferry {
namespace {

// Coefficients from the constant to the cubic one.
using Cubic = std::array<double, 4>;

std::optional<Cubic> multiplied(const std::optional<Cubic>& p, const std::optional<Cubic>& q) {
  if (!p || !q) return std::nullopt;
  Cubic result = {};
  for (size_t i = 0; i < 4; ++i) {
    for (size_t j = 0; j < 4; ++j) {
      if (i + j > 3 && (*p)[i] * (*q)[j] != 0) return std::nullopt;
      if (i + j <= 3) result[i + j] += (*p)[i] * (*q)[j];
    }
  }
  return result;
}

std::optional<Cubic> as_cubic(Value value, Value x, int depth = 7) {
  if (value == x) return Cubic{0, 1};
  if (const auto number = scalar_of(value)) return Cubic{*number};
  const Node* node = value.producer();
  if (!node || depth == 0) return std::nullopt;
  if (const auto step = peel_once(value)) {
    auto result = multiplied(as_cubic(step->base, x, depth - 1), Cubic{step->scale});
    if (result) (*result)[0] += step->offset;
    return result;
  }
  if (node->op != Op::kAdd && node->op != Op::kMul && node->op != Op::kPow) return std::nullopt;
  auto left = as_cubic(node->input(0), x, depth - 1);
  const auto right = left ? as_cubic(node->input(1), x, depth - 1) : std::nullopt;
  if (!right || node->op == Op::kMul) return multiplied(left, right);
  if (node->op == Op::kPow) {
    const auto square = multiplied(left, left);
    return *right == Cubic{2} ? square : *right == Cubic{3} ? multiplied(square, left) : std::nullopt;
  }
  for (size_t i = 0; i < 4; ++i) (*left)[i] += (*right)[i];
  return left;
}

bool is_cubic(Value value, Value x, const Cubic& expected) {
  const auto found = as_cubic(value, x);
  return found && std::equal(found->begin(), found->end(), expected.begin(),
                             [&](double a, double e) { return is_near(a, e, x.dtype()); });
}

// Tries each reading of a product as `scale * x * gate`.
template <typename Match>
Rewrite match_gated(const Node& product, const Match& match) {
  const DType dtype = product.output().dtype();
  if (!is_float(dtype) || dtype == DType::kF64) return {};
  for (const auto& [operand, gate] : both_orders(product)) {
    ScalarAffine x{operand};
    for (int step = 0; step < 3; ++step) {
      if (!identical(x.base.type(), product.output().type())) break;
      if (const Value fused = match(x.base, x.scale, peel(gate))) return fused;
      const auto next = peel_once(x.base);
      if (!next || next->offset != 0) break;
      x = {next->base, x.scale * next->scale};
    }
  }
  return {};
}

Value scaled(Builder& b, Value x, double scale) { return is_near(scale, 1, x.dtype()) ? x : b.mul(x, scale); }

// Reads erfc as 1 - erf. The builder finds the existing nodes if the value is what it would build.
ScalarAffine without_erfc(Builder& b, const ScalarAffine& gate) {
  const Node* where = gate.base.produced_by(Op::kWhere);
  const Node* is_large = where ? where->input(0).produced_by(Op::kGreater) : nullptr;
  if (!is_large || !peel(where->input(2)).base.produced_by(Op::kErf)) return gate;
  if (complementary_erf(b, is_large->input(0)) != gate.base) return gate;
  return {peel(where->input(2)).base, -gate.scale, gate.scale + gate.offset};
}

Rewrite fuse_gelu(Builder& b, const Node& root) {
  return match_gated(root, [&](Value x, double scale, const ScalarAffine& given) -> Value {
    const ScalarAffine gate = without_erfc(b, given);
    const Node* odd = gate.base.producer();
    if (!odd || (odd->op != Op::kErf && odd->op != Op::kTanh) || gate.offset == 0) return {};
    // Both functions are odd, so 1 - erf(-u) is 1 + erf(u).
    const double sign = gate.scale / gate.offset;
    constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Cubic inner = odd->op == Op::kErf ? Cubic{0, sign / std::numbers::sqrt2}
                                            : Cubic{0, sign * kSlope, 0, sign * kSlope * 0.044715};
    if ((sign != 1 && sign != -1) || !is_cubic(odd->input(0), x, inner)) return {};
    const Attributes attrs = odd->op == Op::kTanh ? Attributes{{"approximate", "tanh"}} : Attributes();
    return scaled(b, b.op(Op::kGelu, {x}, attrs), 2 * scale * gate.offset);
  });
}

// The finite upper bound of a Clip whose lower one is 0.
std::optional<double> ceiling_of(const Node* clip) {
  const auto top =
      clip && scalar_of(clip->optional_input(1)) == 0.0 ? scalar_of(clip->optional_input(2)) : std::nullopt;
  return top && std::isfinite(*top) ? top : std::nullopt;
}

Rewrite fuse_hard_swish(Builder& b, const Node& root) {
  return match_gated(root, [&](Value x, double scale, const ScalarAffine& gate) -> Value {
    const Node* sigmoid = gate.base.produced_by(Op::kHardSigmoid);
    const Node* clip = gate.base.produced_by(Op::kClip);
    const double top = ceiling_of(clip).value_or(1);
    const bool matches = sigmoid ? sigmoid->input(0) == x &&
                                       is_near(sigmoid->attrs.real("alpha", 0.2), 1.0 / 6, x.dtype()) &&
                                       is_near(sigmoid->attrs.real("beta", 0.5), 0.5)
                                 : ceiling_of(clip) > 0.0 && is_cubic(clip->input(0), x, {top / 2, top / 6});
    return matches && gate.offset == 0 ? scaled(b, b.op(Op::kHardSwish, {x}), scale * gate.scale * top) : Value();
  });
}

// Clip(a * x + c, 0, top) / top
Rewrite fuse_hard_sigmoid(Builder& b, const Node& root) {
  const DType dtype = root.output().dtype();
  const auto outer = root.op == Op::kClip ? ScalarAffine{root.output()} : peel_once(root.output());
  const Node* clip = !outer ? nullptr : root.op == Op::kClip ? &root : inner_node(outer->base, Op::kClip);
  const auto top = ceiling_of(clip);
  if (!(top > 0.0) || dtype != DType::kF32 || outer->offset != 0 || !is_near(*top * outer->scale, 1)) return {};
  ScalarAffine inner{clip->input(0)};
  // The arithmetic of a value that others use too stays.
  for (auto step = peel_once(inner.base); step && inner.base.sole_user(); step = peel_once(inner.base)) {
    inner = {step->base, inner.scale * step->scale, inner.scale * step->offset + inner.offset};
  }
  if (inner.base == clip->input(0)) return {};
  // HardSigmoid shifts after it scales, and so cancels the digits of a large shift.
  constexpr double kLargestShift = 8;
  if (std::abs(inner.offset / *top) > kLargestShift) return decline("its ramp lies far from 0");
  if (meets_a_step(root.output())) return decline(kRoundingShows);
  return b.op(Op::kHardSigmoid, {inner.base}, {{"alpha", inner.scale / *top}, {"beta", inner.offset / *top}});
}

// The slope, if `value` is a constant times min(x, 0). Keras and TFLite spell that -relu(-x), others (x - |x|) / 2.
Value slope_below_zero(Builder& b, Value value, Value x) {
  constexpr int kMostFactors = 2;
  Value slope = b.scalar(1, x.dtype());
  for (int i = 0; i < kMostFactors; ++i) {
    const Node* product = inner_node(value, Op::kMul);
    if (!product || !product->input(1).constant()) break;
    slope = b.mul(slope, product->input(1));
    value = product->input(0);
  }
  const Node* relu = inner_node(value, Op::kRelu);
  const Node* negation = relu ? inner_node(relu->input(0), Op::kNeg) : nullptr;
  if (negation && negation->input(0) == x) return b.neg(slope);
  const Node* difference = inner_node(value, Op::kSub);
  const Node* size = difference && difference->input(0) == x ? inner_node(difference->input(1), Op::kAbs) : nullptr;
  return size && size->input(0) == x ? b.mul(slope, 2) : Value();
}

Rewrite fuse_parametric_relu(Builder& b, const Node& root) {
  for (const auto& [positive, negative] : both_orders(root)) {
    const Node* relu = inner_node(positive, Op::kRelu);
    if (!relu || !is_float(positive.dtype()) || root.output().shape() != positive.shape() ||
        (root.op == Op::kSub && positive != root.input(0)))
      continue;
    if (const Value slope = slope_below_zero(b, negative, relu->input(0)))
      return b.op(Op::kPRelu, {relu->input(0), root.op == Op::kAdd ? slope : b.neg(slope)});
  }
  return {};
}

// 1 / (1 + exp(v)), which is how JAX spells it.
Rewrite fuse_sigmoid(Builder& b, const Node& root) {
  const Node* sum = scalar_of(root.input(0)) == 1.0 ? inner_node(root.input(1), Op::kAdd) : nullptr;
  const Node* power = sum && scalar_of(sum->input(1)) == 1.0 ? inner_node(sum->input(0), Op::kExp) : nullptr;
  if (!power || power->output().shape() != root.output().shape()) return {};
  const Node* negation = power->input(0).produced_by(Op::kNeg);
  return b.op(Op::kSigmoid, {negation ? negation->input(0) : b.neg(power->input(0))});
}

Rewrite fuse_softsign(Builder& b, const Node& quotient) {
  const Value x = quotient.input(0);
  const auto sum = x.dtype() == DType::kF64 ? std::nullopt : peel_once(quotient.input(1));
  const Node* size = sum && sum->scale == 1 && sum->offset == 1 ? sum->base.produced_by(Op::kAbs) : nullptr;
  return size && size->input(0) == x ? b.op(Op::kSoftsign, {x}) : Rewrite();
}

Rewrite fuse_mish(Builder& b, const Node& root) {
  return match_gated(root, [&](Value x, double scale, const ScalarAffine& gate) -> Value {
    const Node* tanh = gate.offset == 0 ? inner_node(gate.base, Op::kTanh) : nullptr;
    const Node* softplus = tanh ? inner_node(tanh->input(0), Op::kSoftplus) : nullptr;
    return softplus && softplus->input(0) == x ? scaled(b, b.op(Op::kMish, {x}), scale * gate.scale) : Value();
  });
}

}  // namespace

RewriteRules activation_rules() {
  return {
      {Op::kAdd, "PRelu", fuse_parametric_relu},
      {Op::kClip, "HardSigmoid", fuse_hard_sigmoid},
      {Op::kDiv, "HardSigmoid", fuse_hard_sigmoid},
      {Op::kDiv, "Sigmoid", fuse_sigmoid},
      {Op::kDiv, "Softsign", fuse_softsign},
      {Op::kMul, "Gelu", fuse_gelu},
      {Op::kMul, "HardSigmoid", fuse_hard_sigmoid},
      {Op::kMul, "HardSwish", fuse_hard_swish},
      {Op::kMul, "Mish", fuse_mish},
      {Op::kSub, "PRelu", fuse_parametric_relu},
  };
}

}  // namespace tensorferry
