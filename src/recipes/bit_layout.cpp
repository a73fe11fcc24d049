#include "recipes/bit_layout.h"

#include <cmath>
#include <numbers>

namespace tensorferry {
namespace {

struct FloatLayout {
  DType working_type;
  /// 2 to the power of the mantissa's bits.
  int64_t unit;
  /// The exponent of infinity and NaN.
  int64_t top_exponent;

  explicit FloatLayout(DType dtype)
      : working_type(dtype == DType::kF64 ? dtype : DType::kF32),
        unit(int64_t{1} << mantissa_bits(dtype)),
        top_exponent((int64_t{1} << (bit_width(dtype) - 1 - mantissa_bits(dtype))) - 1) {}

  int64_t bias() const { return top_exponent / 2; }

  /// What each exponent multiplies by. Subnormal numbers have that of the lowest normal ones.
  Value scales(Builder& b) const {
    Floats values;
    for (int64_t i = 0; i < top_exponent; ++i)
      values.push_back(std::ldexp(1, static_cast<int>(std::max<int64_t>(i, 1) - bias())));
    values.push_back(HUGE_VAL);
    return b.constant(Tensor::from_floats(working_type, {top_exponent + 1}, values));
  }
};

// Random floats in [1, 2) are made by shifting random bits into the mantissa of 1. Null for anything else.
Value as_one_plus_fraction(Builder& b, Value bits, DType dtype) {
  const FloatLayout layout(dtype);
  const Node* merge = bits.produced_by(Op::kBitwiseOr);
  if (!merge || !merge->input(1).constant() || merge->input(1).rank() != 0) return {};
  const Node* shift = merge->input(0).produced_by(Op::kBitShift);
  if (!shift || merge->input(1).constant()->ints()[0] != layout.bias() * layout.unit ||
      shift->attrs.text("direction") != "RIGHT" ||
      shift->input(1).uniform() != bit_width(dtype) - mantissa_bits(dtype)) {
    return {};
  }
  return b.cast(b.add(b.div(b.cast(merge->input(0), layout.working_type), layout.unit), 1), dtype);
}

Value float_from_bits(Builder& b, Value bits, DType dtype) {
  if (const Value simple = as_one_plus_fraction(b, bits, dtype)) return simple;
  const FloatLayout layout(dtype);
  const Value head = b.div(bits, layout.unit);
  const Value fraction = b.div(b.cast(b.sub(bits, b.mul(head, layout.unit)), layout.working_type), layout.unit);
  const Value sign_and_exponent = b.cast(head, DType::kI32);
  const Value exponent = b.mod(sign_and_exponent, layout.top_exponent + 1);
  const Value significand = b.add(fraction, b.cast(b.greater(exponent, 0), layout.working_type));
  const Value sign = b.where(b.equal(exponent, sign_and_exponent), b.scalar(1, layout.working_type), -1);
  const Value is_nan = b.logical_and(b.equal(exponent, layout.top_exponent), b.greater(fraction, 0));
  return b.cast(b.mul(b.where(is_nan, NAN, b.mul(significand, b.gather(layout.scales(b), exponent))), sign), dtype);
}

// A rounded logarithm is the exponent or one more, which a comparison settles.
Value bits_from_float(Builder& b, Value given) {
  const FloatLayout layout(given.dtype());
  const Value x = b.cast(given, layout.working_type);
  const Value is_finite = b.less(b.abs(x), HUGE_VAL);
  const Value magnitude = b.where(is_finite, b.abs(x), 0);
  const Value estimate = b.add(b.div(b.log(magnitude), std::numbers::ln2), static_cast<double>(layout.bias()) + 0.5);
  Value exponent = b.cast(b.clip(estimate, 1, layout.top_exponent - 1), DType::kI32);
  exponent = b.max(b.sub(exponent, b.cast(b.less(magnitude, b.gather(layout.scales(b), exponent)), DType::kI32)), 1);
  const Value significand = b.mul(b.div(magnitude, b.gather(layout.scales(b), exponent)), layout.unit);
  const Value finite =
      b.add(b.mul(b.cast(b.sub(exponent, 1), DType::kI64), layout.unit), b.cast(significand, DType::kI64));
  const Value other =
      b.add(b.mul(b.cast(b.op(Op::kIsNaN, {x}), DType::kI64), layout.unit / 2), layout.top_exponent * layout.unit);
  const Value negative = b.logical_or(b.less(x, 0), b.less(b.div(1, x), 0));
  const int64_t sign_bit = INT64_MIN >> (64 - bit_width(given.dtype()));
  return b.add(b.where(is_finite, finite, other), b.mul(b.cast(negative, DType::kI64), sign_bit));
}

}  // namespace

DType unsigned_of_width(int bits) {
  for (const DType dtype : {DType::kU8, DType::kU16, DType::kU32, DType::kU64}) {
    if (bit_width(dtype) == bits) return dtype;
  }
  refuse("it works on the bits of a type of {} bits", bits);
}

int mantissa_bits(DType dtype) {
  if (!is_float(dtype) || !is_computable(dtype)) refuse("it works on the mantissa of {}", name_of(dtype));
  return dtype == DType::kF64 ? 52 : dtype == DType::kF32 ? 23 : dtype == DType::kF16 ? 10 : 7;
}

Value bit_cast_by_arithmetic(Builder& b, Value x, DType dtype) {
  const Value bits = is_float(x.dtype()) ? bits_from_float(b, x) : x;
  return is_float(dtype) ? float_from_bits(b, b.cast(bits, unsigned_of_width(bit_width(dtype))), dtype)
                         : b.cast(bits, dtype);
}

}  // namespace tensorferry
