// OpenVINO divides, reduces and multiplies matrices of integers in float32. Bytes saturate, and 16 bits do not wrap.
#include "ops/infer.h"
#include "ops/operators.h"
#include "targets/openvino/faults.h"

namespace tensorferry::openvino {
namespace {

bool is_short_integer(DType dtype) { return is_integer(dtype) && bit_width(dtype) >= 8 && bit_width(dtype) < 32; }
bool is_long_integer(DType dtype) { return dtype == DType::kI32 || dtype == DType::kI64; }

// Arithmetic on a tensor's sizes, which must stay plain for OpenVINO to infer shapes.
bool is_of_sizes(Value x, int depth = 6) {
  const Node* node = x.producer();
  if (!node || depth == 0) return x.constant() != nullptr;
  if (node->op.is(Op::kShape, Op::kSize)) return true;
  return node->regions().empty() && std::ranges::all_of(node->inputs(), [&](Value operand) {
           return !operand || is_of_sizes(operand, depth - 1);
         });
}

Value narrowed(Builder& b, Value x, DType dtype) {
  return b.cast(is_short_integer(dtype) ? wrapped_around(b, b.cast(x, DType::kI32), dtype) : x, dtype);
}

Legalised wrap_in_int32(Builder& b, const Call& call, const Node& node, Corners&) {
  const DType dtype = node.output().dtype();
  if (!is_short_integer(dtype)) return std::nullopt;
  Call wide = call;
  for (Value& x : wide.inputs) x = x.dtype() == dtype ? b.cast(x, DType::kI32) : x;
  return Values{narrowed(b, b.emit(wide)[0], dtype)};
}

Legalised wrap_before_cast(Builder& b, const Call& call, const Node& node, Corners& corners) {
  const DType from = node.input(0).dtype();
  const DType to = node.output().dtype();
  if (!is_integer(from) || !is_integer(to) || holds_exactly(to, from)) {
    if (from == DType::kU32 && is_integer(to) && corners.facts(node.input(0)).high > INT32_MAX)
      refuse("OpenVINO computes 64-bit integers in 32 bits, and a uint32 may not fit");
    return std::nullopt;
  }
  if (!is_short_integer(to)) return std::nullopt;
  const Facts& x = corners.facts(node.input(0));
  const bool fits =
      x.low >= static_cast<double>(lowest_integer(to)) && x.high <= static_cast<double>(highest_integer(to));
  return fits ? std::nullopt : Legalised(Values{narrowed(b, call.input(0), to)});
}

Legalised divide_exactly(Builder& b, const Call& call, const Node& node, Corners& corners) {
  const DType dtype = node.output().dtype();
  if (!is_long_integer(dtype) || is_of_sizes(node.input(0)) || corners.facts(node.input(0)).magnitude() < kWholeInFloat)
    return std::nullopt;
  const Value x = call.input(0);
  const Value divisor = call.input(1);
  const Value quotient = exact_quotient(b, x, divisor);
  if (call.op == Op::kDiv) return Values{quotient};
  const Value rest = b.sub(x, b.mul(quotient, divisor));
  if (call.attrs.flag("fmod")) return Values{rest};
  const Value has_other_sign = b.less(b.mul(rest, b.clip(divisor, -1, 1)), 0);
  return Values{b.where(has_other_sign, b.add(rest, divisor), rest)};
}

bool is_small_constant(Value x) { return x.constant() && ValueFacts().of(x).magnitude() <= kWholeInFloat; }

// Where sizes vary, it passes the choices through float32.
Legalised choose_by_products(Builder& b, const Call& call, const Type& result, const Goal&) {
  const Values choices = sublist(call.inputs, 1);
  const auto is_size = [](Value x) { return is_of_sizes(x); };
  if (!is_long_integer(result.dtype) || std::ranges::all_of(call.inputs, is_size) ||
      std::ranges::all_of(choices, is_small_constant))
    return std::nullopt;
  // The ends of int64 stand for no bound.
  const auto choice = [&](size_t i) {
    const bool is_unbounded = choices[i].constant() && ValueFacts().of(choices[i]).magnitude() > kNoBound;
    return is_unbounded ? b.clip(choices[i], INT32_MIN, INT32_MAX) : choices[i];
  };
  const Value flags = b.cast(call.input(0), result.dtype);
  const Value first = b.mul(flags, choice(0));
  return Values{b.add(first, b.mul(b.sub(1, flags), choice(1)))};
}

// CumSum and TopK work on integers. The neutral element in front gives an empty axis a result.
Value reduce_axis_exactly(Builder& b, Op op, Value x, int64_t axis) {
  if (op == Op::kReduceProd) {
    constexpr int64_t kMostFactors = 64;
    const Dim& count = x.dim(axis);
    if (!count.is_static() || count.value() == 0 || count.value() > kMostFactors)
      refuse("OpenVINO multiplies integers along an axis in float32");
    const Values factors = b.split(x, axis, Dims(count.value(), 1));
    Value all = factors[0];
    for (const Value factor : sublist(factors, 1)) all = b.mul(all, factor);
    return all;
  }
  if (!provably_less_equal(1, x.dim(axis))) {
    Dims one_row = x.shape();
    one_row[axis] = 1;
    const int64_t neutral = op == Op::kReduceSum ? 0 : op == Op::kReduceMax ? INT32_MIN : INT32_MAX;
    x = b.concat({b.full(one_row, neutral, x.dtype()), x}, axis);
  }
  if (op == Op::kReduceSum) return b.slice_axis(b.op(Op::kCumSum, {x, b.dim(axis)}), axis, -1, INT64_MAX);
  return b.op_with_outputs(Op::kTopK, 2, {x, b.ints({1})}, {{"axis", axis}, {"largest", op == Op::kReduceMax}})[0];
}

// Even small sums go this way, since an operator that OpenVINO fuses into an integer reduction misses some elements.
Legalised reduce_exactly(Builder& b, const Call& call, const Node& node, Corners&) {
  const DType dtype = node.output().dtype();
  if (!is_integer(dtype) || bit_width(dtype) < 8 || is_of_sizes(node.input(0))) return std::nullopt;
  const auto axes = node.input(0).has_rank() ? reduced_axes(call) : std::nullopt;
  if (!axes || dtype == DType::kU64) return std::nullopt;
  const bool picks = call.op.is(Op::kReduceMax, Op::kReduceMin);
  if (picks && is_short_integer(dtype)) return std::nullopt;
  const auto in_signed_order = [&](Value x) { return picks && dtype == DType::kU32 ? b.add(x, INT32_MIN) : x; };
  Value y = in_signed_order(is_long_integer(dtype) ? call.input(0) : b.cast(call.input(0), DType::kI32));
  for (const int64_t axis : *axes) y = reduce_axis_exactly(b, call.op, y, axis);
  if (!call.attrs.flag("keepdims", true)) y = b.squeeze(y, *axes);
  return Values{narrowed(b, in_signed_order(y), dtype)};
}

Legalised multiply_exactly(Builder& b, const Call& call, const Node& node, Corners& corners) {
  const DType dtype = node.output().dtype();
  if (!is_integer(dtype) || dtype == DType::kU64) return std::nullopt;
  const Dim terms = node.input(0).dim(-1);
  const double largest_term = corners.facts(node.input(0)).magnitude() * corners.facts(node.input(1)).magnitude();
  if (terms.is_static() && largest_term * static_cast<double>(terms.value()) <= kWholeInFloat) {
    const Value left = b.cast(call.input(0), DType::kF32);
    return Values{narrowed(b, b.cast(b.matmul(left, b.cast(call.input(1), DType::kF32)), DType::kI32), dtype)};
  }
  Value left = b.cast(call.input(0), DType::kI32);
  Value right = b.cast(call.input(1), DType::kI32);
  const bool has_columns = right.rank() > 1;
  if (has_columns && left.rank() > 1) right = b.unsqueeze(right, {right.rank() - 2});
  if (has_columns) left = b.unsqueeze(left, {left.rank()});
  const Value products = b.mul(left, right);
  const int64_t axis = products.rank() - (has_columns ? 2 : 1);
  return Values{narrowed(b, b.squeeze(reduce_axis_exactly(b, Op::kReduceSum, products, axis), {axis}), dtype)};
}

}  // namespace

// The first quotient has 24 good bits, and that of its remainder brings it within 1. Products wrap around, so the
// remainders are exact. Where the first is near 2^31, float32 would round it out of range.
Value exact_quotient(Builder& b, Value x, Value divisor) {
  constexpr int64_t kLargestInFloat = INT32_MAX - 127;
  const auto rest_of = [&](Value quotient) { return b.sub(x, b.mul(quotient, divisor)); };
  const Value rough = b.div(b.clip(x, -kLargestInFloat, kLargestInFloat), divisor);
  const Value close = b.add(rough, b.div(rest_of(rough), divisor));
  const Value sign = b.where(b.less(x, 0), -1, b.scalar(1, x.dtype()));
  const Value step = b.where(b.less(divisor, 0), b.neg(sign), sign);
  // Negative sizes, since the lowest integer has no positive one.
  const Value rest = b.mul(rest_of(close), b.neg(sign));
  const Value is_short = b.less_equal(rest, b.min(divisor, b.neg(divisor)));
  return b.where(b.less(0, rest), b.sub(close, step), b.where(is_short, b.add(close, step), close));
}

Value wrapped_around(Builder& b, Value x, DType narrow) {
  const int64_t lowest = lowest_integer(narrow);
  return b.add(b.binary(Op::kBitwiseAnd, b.sub(x, lowest), highest_integer(narrow) - lowest), lowest);
}

Faults integer_faults() {
  using enum Op::Id;
  return {
      {"bytes saturate", kShown, {kAbs, kAdd, kBitwiseNot, kCumSum, kDiv, kMod, kMul, kNeg, kSub}, wrap_in_int32},
      {"casts to 16 bits", kShown, {kCast}, wrap_before_cast},
      {"integer division", kShown, {kDiv, kMod}, divide_exactly},
      {"integer reductions", kShown, {kReduceMax, kReduceMin, kReduceProd, kReduceSum}, reduce_exactly},
      {"integer Where", kShown, {kWhere}, choose_by_products},
      {"integer MatMul", kShown, {kMatMul}, multiply_exactly},
  };
}

}  // namespace tensorferry::openvino
