// Frameworks tell -0 from 0 by a float's top bit, which a comparison does without bitwise operators.
#include "passes/matching.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

// Whether the top bit of these integers is set, if they are the bits of floats; else null. NaN has no sign.
Value sign_of_float_bits(Builder& b, Value bits) {
  const Node* cast = bits.produced_by(Op::kCast);
  const bool keeps_bits =
      cast && is_integer(cast->input(0).dtype()) && bit_width(cast->input(0).dtype()) == bit_width(bits.dtype());
  const Node* bit_cast = (keeps_bits ? cast->input(0) : bits).produced_by(Op::kBitCast);
  const Value x = bit_cast ? bit_cast->input(0) : Value();
  if (!x || !is_float(x.dtype()) || !is_computable(x.dtype())) return {};
  const Value is_below = b.less(x, 0);
  return b.logical_or(is_below, b.less(b.op(Op::kReciprocal, {x}), 0));
}

Rewrite sign_by_comparing(Builder& b, const Node& root) {
  const Value bits = root.input(0);
  const Value operand = root.input(1);
  if (!is_integer(bits.dtype()) || !operand.constant() || operand.rank() != 0) return {};
  const int top = bit_width(bits.dtype()) - 1;
  const int64_t number = operand.constant_ints()->front();
  const bool reads_sign = root.op == Op::kLess       ? number == 0 && !is_unsigned(bits.dtype())
                          : root.op == Op::kBitShift ? number == top && root.attrs.text("direction") == "RIGHT"
                                                     : static_cast<uint64_t>(number) << (63 - top) == uint64_t{1} << 63;
  const Value sign = reads_sign ? sign_of_float_bits(b, bits) : Value();
  if (!sign) return {};
  return root.op == Op::kBitwiseAnd ? b.where(sign, operand, 0) : b.cast(sign, root.output().dtype());
}

}  // namespace

RewriteRules sign_bit_rules() {
  return {{Op::kBitShift, "sign bit", sign_by_comparing},
          {Op::kBitwiseAnd, "sign bit", sign_by_comparing},
          {Op::kLess, "sign bit", sign_by_comparing}};
}

}  // namespace tensorferry
