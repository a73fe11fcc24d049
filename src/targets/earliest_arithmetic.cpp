#include <cmath>

#include "recipes/scans.h"
#include "targets/earliest_opsets.h"

namespace tensorferry {
namespace {

Value clip_by_extrema(Builder& b, const Call& call, const Type& result) {
  const bool fits_attributes = result.dtype == DType::kF32 || result.dtype == DType::kF16;
  if (fits_attributes && !varies(call.optional_input(1)) && !varies(call.optional_input(2))) return {};
  const Value raised = call.optional_input(1) ? b.max(call.input(0), call.input(1)) : call.input(0);
  return call.optional_input(2) ? b.min(raised, call.input(2)) : raised;
}

Value equal_floats(Builder& b, const Call& call, const Type&) {
  const Value x = call.input(0);
  const Value y = call.input(1);
  if (!is_float(x.dtype())) return {};
  const Value is_ordered = b.logical_or(b.less(x, y), b.greater(x, y));
  const Value has_nan = b.logical_or(b.op(Op::kIsNaN, {x}), b.op(Op::kIsNaN, {y}));
  return b.logical_not(b.logical_or(is_ordered, has_nan));
}

Value round_to_even(Builder& b, const Call& call, const Type& result) {
  const Value below = b.floor(call.input(0));
  const Value rest = b.sub(call.input(0), below);
  const Value is_odd = b.less(b.mul(b.floor(b.mul(below, 0.5)), 2), below);
  const Value goes_up = b.logical_or(b.greater(rest, 0.5), b.logical_and(is_odd, b.logical_not(b.less(rest, 0.5))));
  return b.add(below, b.cast(goes_up, result.dtype));
}

Value integer_modulo(Builder& b, const Call& call, const Type& result) {
  if (is_float(result.dtype)) return {};
  // ONNX Runtime's Div fails on 0 even where there is nothing to divide.
  const Value y = b.where(b.equal(call.input(1), 0), 1, call.input(1));
  const Value rest = b.sub(call.input(0), b.mul(b.div(call.input(0), y), y));
  if (call.attrs.flag("fmod") || is_unsigned(result.dtype)) return rest;
  const Value wrong_side = b.logical_and(b.not_equal(rest, 0), b.logical_xor(b.less(rest, 0), b.less(y, 0)));
  return b.where(wrong_side, b.add(rest, y), rest);
}

Value is_infinite(Builder& b, const Call& call, const Type&) {
  const Value x = call.input(0);
  const double largest = largest_finite(x.dtype());
  const Value is_low = b.less(x, call.attrs.flag("detect_negative", true) ? -largest : -HUGE_VAL);
  return b.logical_or(is_low, b.greater(x, call.attrs.flag("detect_positive", true) ? largest : HUGE_VAL));
}

Value above_threshold(Builder& b, const Call& call, const Type&) {
  return b.where(b.greater(call.input(0), call.attrs.real("alpha", 1)), call.input(0), 0);
}

Value gemm_with_a_bias(Builder& b, const Call& call, const Type& result) {
  return call.optional_input(2)
             ? Value()
             : b.op(call.op, {call.input(0), call.input(1), b.full({1}, 0, result.dtype)}, call.attrs);
}

Value product_of_levels(Builder& b, const Call& call, const Type&) {
  const auto centred = [&](size_t i) {
    const Value x = b.cast(call.input(i), DType::kI32);
    const Value zero = call.optional_input(i + 2) ? b.cast(call.input(i + 2), DType::kI32) : b.scalar(0, DType::kI32);
    return b.sub(x, i == 0 && zero.rank() == 1 ? b.unsqueeze(zero, {1}) : zero);
  };
  const Value left = centred(0);
  return b.matmul(left, centred(1));
}

Value running_sum(Builder& b, const Call& call, const Type& result) {
  const auto axis = call.input(1).constant_ints();
  if (!axis || !result.shape) return {};
  return running_combination(b, call.input(0), axis->at(0), call.attrs, b.scalar(0, result.dtype),
                             [&](Value x, Value y) { return b.add(x, y); });
}

// The places of as many ones are the numbers from 0.
Value range_by_nonzero(Builder& b, const Call& call, const Type& result) {
  const Value step = call.input(2);
  const Value span = b.sub(call.input(1), call.input(0));
  const Value steps =
      is_float(result.dtype)
          ? b.op(Op::kCeil, {b.div(span, step)})
          : b.div(b.sub(b.add(span, step), b.where(b.less(step, 0), b.scalar(-1, result.dtype), 1)), step);
  const Value count = b.reshape(b.max(b.cast(steps, DType::kI64), 0), {1});
  const Value places = b.squeeze(b.op(Op::kNonZero, {b.fill(count, b.scalar(1, DType::kF32))}), {0});
  return b.add(b.mul(b.cast(b.assume(places, *result.shape), result.dtype), step), call.input(0));
}

Legalised smallest_by_negation(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  if (goal.opset >= kFirstFullOpset || call.attrs.flag("largest", true)) return std::nullopt;
  const auto mirrored = [&](Value x) { return is_float(result.dtype) ? b.neg(x) : b.sub(-1, x); };
  const Values found =
      b.op_with_outputs(call.op, 2, {mirrored(call.input(0)), call.input(1)}, call.attrs.with("largest", 1));
  return Values{mirrored(found[0]), found[1]};
}

}  // namespace

const LegaliseRules& earliest_arithmetic_rules() {
  static const LegaliseRules rules = {
      {Op::kClip, before<11, clip_by_extrema>}, {Op::kCumSum, before<11, running_sum>},
      {Op::kEqual, before<11, equal_floats>},   {Op::kGemm, before<11, gemm_with_a_bias>},
      {Op::kIsInf, before<10, is_infinite>},    {Op::kMatMulInteger, before<10, product_of_levels>},
      {Op::kMod, before<10, integer_modulo>},   {Op::kRange, before<11, range_by_nonzero>},
      {Op::kRound, before<11, round_to_even>},  {Op::kThresholdedRelu, before<10, above_threshold>},
      {Op::kTopK, smallest_by_negation},
  };
  return rules;
}

}  // namespace tensorferry
