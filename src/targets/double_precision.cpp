// Float64 functions that a target lacks, from Exp, Log, Sin, Sqrt and Tanh.
#include <numbers>

#include "recipes/error_function.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

template <Value (*Function)(Builder&, Value, const Attributes&)>
Legalised on_float64(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  if (result.dtype != DType::kF64 || has_kernel(call.op, DType::kF64, goal)) return std::nullopt;
  return Values{Function(b, call.input(0), call.attrs)};
}

Value log_one_plus(Builder& b, Value x) { return b.op(Op::kLog1p, {x}); }

// For x of 0 or less.
Value exp_minus_one(Builder& b, Value x) { return b.mul(b.op(Op::kTanh, {b.mul(x, 0.5)}), b.add(b.exp(x), 1)); }

Value cos(Builder& b, Value x, const Attributes&) {
  const Value sine = b.op(Op::kSin, {b.mul(x, 0.5)});
  return b.sub(1, b.mul(b.mul(sine, sine), 2));
}

Value tan(Builder& b, Value x, const Attributes&) { return b.div(b.op(Op::kSin, {x}), b.op(Op::kCos, {x})); }

Value cosh(Builder& b, Value x, const Attributes&) { return b.mul(b.add(b.exp(x), b.exp(b.neg(x))), 0.5); }

Value sinh(Builder& b, Value x, const Attributes&) { return b.mul(b.op(Op::kTanh, {x}), b.op(Op::kCosh, {x})); }

// The float32 angle is off by one whose tangent is known, and so small that it equals that tangent.
Value atan(Builder& b, Value given, const Attributes&) {
  const Value x = b.clip(given, -1e30, 1e30);
  const Value guess = b.cast(b.op(Op::kAtan, {b.cast(x, DType::kF32)}), DType::kF64);
  const Value sine = b.op(Op::kSin, {guess});
  const Value cosine = b.op(Op::kCos, {guess});
  return b.add(guess, b.div(b.sub(b.mul(x, cosine), sine), b.add(cosine, b.mul(x, sine))));
}

Value asin(Builder& b, Value x, const Attributes&) {
  return b.op(Op::kAtan, {b.div(x, b.sqrt(b.mul(b.sub(1, x), b.add(x, 1))))});
}

Value acos(Builder& b, Value x, const Attributes&) {
  return b.mul(b.op(Op::kAtan, {b.sqrt(b.div(b.sub(1, x), b.add(x, 1)))}), 2);
}

// From here on, squares overflow or swallow the 1 beside them.
constexpr double kHuge = 1e9;

Value asinh(Builder& b, Value x, const Attributes&) {
  const Value size = b.abs(x);
  const Value square = b.mul(x, x);
  const Value moderate = log_one_plus(b, b.add(size, b.div(square, b.add(b.sqrt(b.add(square, 1)), 1))));
  return b.mul(b.op(Op::kSign, {x}), b.where(b.greater(size, kHuge), b.add(b.log(size), std::numbers::ln2), moderate));
}

Value acosh(Builder& b, Value x, const Attributes&) {
  const Value moderate = log_one_plus(b, b.add(b.sub(x, 1), b.mul(b.sqrt(b.sub(x, 1)), b.sqrt(b.add(x, 1)))));
  return b.where(b.greater(x, kHuge), b.add(b.log(x), std::numbers::ln2), moderate);
}

Value atanh(Builder& b, Value x, const Attributes&) {
  return b.mul(b.sub(log_one_plus(b, x), log_one_plus(b, b.neg(x))), 0.5);
}

// Near 0 its Taylor series, since 1 - erfc cancels there.
Value erf(Builder& b, Value x, const Attributes&) {
  const Value series = polynomial(b, b.mul(x, x), {1, -1.0 / 3, 1.0 / 10, -1.0 / 42});
  const Value far = b.mul(b.op(Op::kSign, {x}), b.sub(1, b.exp(log_erfc(b, b.abs(x)))));
  return b.where(b.less(b.abs(x), 0.02), b.mul(b.mul(x, series), 2 * std::numbers::inv_sqrtpi), far);
}

Value elu(Builder& b, Value x, const Attributes& attrs) {
  return b.where(b.less(x, 0), b.mul(exp_minus_one(b, x), attrs.real("alpha", 1)), x);
}

Value selu(Builder& b, Value x, const Attributes& attrs) {
  return b.mul(elu(b, x, {{"alpha", attrs.real("alpha", 1.6732632423543772848)}}),
               attrs.real("gamma", 1.0507009873554804934));
}

Value celu(Builder& b, Value x, const Attributes& attrs) {
  return b.mul(elu(b, b.div(x, attrs.real("alpha", 1)), {}), attrs.real("alpha", 1));
}

Value softplus(Builder& b, Value x, const Attributes&) {
  return b.add(b.max(x, 0), log_one_plus(b, b.exp(b.neg(b.abs(x)))));
}

}  // namespace

const LegaliseRules& double_precision_rules() {
  static const LegaliseRules rules = {
      {Op::kAcos, on_float64<acos>},   {Op::kAcosh, on_float64<acosh>},       {Op::kAsin, on_float64<asin>},
      {Op::kAsinh, on_float64<asinh>}, {Op::kAtan, on_float64<atan>},         {Op::kAtanh, on_float64<atanh>},
      {Op::kCelu, on_float64<celu>},   {Op::kCos, on_float64<cos>},           {Op::kCosh, on_float64<cosh>},
      {Op::kElu, on_float64<elu>},     {Op::kErf, on_float64<erf>},           {Op::kSelu, on_float64<selu>},
      {Op::kSinh, on_float64<sinh>},   {Op::kSoftplus, on_float64<softplus>}, {Op::kTan, on_float64<tan>},
  };
  return rules;
}

}  // namespace tensorferry
