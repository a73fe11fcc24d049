// OpenVINO computes uint32 as int32, and clamps its constants to that range. So the bits are kept in int32, whose sums
// and products wrap around alike. The casts between two operators cancel.
#include "ops/operators.h"
#include "targets/openvino/faults.h"

namespace tensorferry::openvino {
namespace {

constexpr int kWordBits = 32;
constexpr int64_t kHalfWord = 1 << 16;

bool is_word(Value x) { return x && x.type().is_tensor() && x.dtype() == DType::kU32; }
Value masked(Builder& b, Value x, Operand mask) { return b.binary(Op::kBitwiseAnd, x, mask); }
Value lower_half(Builder& b, Value x) { return masked(b, x, kHalfWord - 1); }
// A division goes through float32, which holds these 16 bits.
Value upper_half(Builder& b, Value x) { return lower_half(b, b.div(masked(b, x, -kHalfWord), kHalfWord)); }
// Maps the unsigned order to the signed one, and back.
Value with_top_bit_flipped(Builder& b, Value x) { return b.binary(Op::kBitwiseXor, x, INT32_MIN); }

// The bits of 2 to a power, which is 0 from 32 on.
Value power_of_two(Builder& b, Value exponent) {
  Ints powers(kWordBits + 1);
  for (int i = 0; i < kWordBits; ++i) powers[i] = static_cast<int32_t>(uint32_t{1} << i);
  return b.gather(b.constant(Tensor::from_ints(DType::kI32, {kWordBits + 1}, powers)), exponent);
}

// `amount` is from 0 to 32.
Value word_shifted_right(Builder& b, Value x, Value amount) {
  const auto divided = [&](Value half, Value bits) { return b.div(half, power_of_two(b, b.clip(bits, 0, 16))); };
  const Value upper = divided(upper_half(b, x), b.sub(amount, 16));
  const Value raised = b.mul(upper, power_of_two(b, b.max(b.sub(16, amount), 0)));
  return b.add(raised, divided(lower_half(b, x), amount));
}

Legalised shift_by_arithmetic(Builder& b, const Call& call, const Type& result, const Goal&) {
  if (!is_unsigned(result.dtype) || bit_width(result.dtype) > kWordBits) return std::nullopt;
  const Value x = b.cast(call.input(0), DType::kI32);
  const Value given = b.cast(call.input(1), DType::kI32);
  const Value amount = b.where(b.less(given, 0), kWordBits, b.min(given, kWordBits));
  if (call.attrs.text("direction") == "RIGHT") return Values{b.cast(word_shifted_right(b, x, amount), result.dtype)};
  const Value raised = b.mul(x, power_of_two(b, amount));
  return Values{b.cast(result.dtype == DType::kU32 ? raised : wrapped_around(b, raised, result.dtype), result.dtype)};
}

// Half of the dividend is a positive int32. A divisor with the top bit goes into it once at most.
Value unsigned_quotient(Builder& b, Value x, Value divisor) {
  const Value half = word_shifted_right(b, x, b.scalar(1, DType::kI32));
  const Value even = b.where(b.less(divisor, 0), 0, b.mul(exact_quotient(b, half, b.max(divisor, 1)), 2));
  const Value rest = with_top_bit_flipped(b, b.sub(x, b.mul(even, divisor)));
  return b.where(b.less(rest, with_top_bit_flipped(b, divisor)), even, b.add(even, 1));
}

Legalised cast_of_words(Builder& b, const Call& call, const Type& result, const Goal&) {
  constexpr double kWordSpan = 0x1p32;
  const Value x = call.input(0);
  if (is_float(x.dtype()) && result.dtype == DType::kU32) {
    const Value real = b.cast(x, DType::kF32);
    const Value centred = b.where(b.less(real, kWordSpan / 2), real, b.sub(real, kWordSpan));
    return Values{b.cast(b.cast(centred, DType::kI32), DType::kU32)};
  }
  if (!is_word(x) || !is_float(result.dtype)) return std::nullopt;
  const Value bits = b.cast(x, DType::kI32);
  const Value upper = b.mul(b.cast(upper_half(b, bits), DType::kF32), kHalfWord);
  return Values{b.cast(b.add(upper, b.cast(lower_half(b, bits), DType::kF32)), result.dtype)};
}

bool depends_on_order(Op op) {
  using enum Op::Id;
  return (is_comparison(op) && op != kEqual) || op.is(kArgMax, kArgMin, kClip, kMax, kMin);
}

Legalised on_signed_words(Builder& b, const Call& given, const Type& result, const Goal&) {
  if (std::ranges::none_of(given.inputs, is_word)) return std::nullopt;
  const bool orders = depends_on_order(given.op);
  Call call = given;
  for (Value& x : call.inputs) {
    if (is_word(x)) x = orders ? with_top_bit_flipped(b, b.cast(x, DType::kI32)) : b.cast(x, DType::kI32);
  }
  const Value x = call.input(0);
  Values results;
  if (call.op.is(Op::kDiv, Op::kMod)) {
    const Value quotient = unsigned_quotient(b, x, call.input(1));
    results = {call.op == Op::kDiv ? quotient : b.sub(x, b.mul(quotient, call.input(1)))};
  } else if (call.op == Op::kSign) {
    results = {b.cast(b.not_equal(x, 0), DType::kI32)};
  } else {
    results = call.op == Op::kAbs ? Values{x} : b.emit(call);
  }
  if (result.dtype != DType::kU32) return results;
  for (Value& y : results) y = b.cast(orders ? with_top_bit_flipped(b, y) : y, DType::kU32);
  return results;
}

Ops operators_on_words() {
  using enum Op::Id;
  return {kAbs,
          kAdd,
          kArgMax,
          kArgMin,
          kBitwiseAnd,
          kBitwiseNot,
          kBitwiseOr,
          kBitwiseXor,
          kClip,
          kConcat,
          kCumSum,
          kDiv,
          kEqual,
          kExpand,
          kFlatten,
          kGather,
          kGatherElements,
          kGatherND,
          kGreater,
          kGreaterOrEqual,
          kLess,
          kLessOrEqual,
          kMax,
          kMin,
          kMod,
          kMul,
          kNeg,
          kPad,
          kReshape,
          kScatterElements,
          kScatterND,
          kShape,
          kSign,
          kSlice,
          kSplit,
          kSqueeze,
          kSub,
          kTile,
          kTranspose,
          kUnsqueeze,
          kWhere};
}

}  // namespace

Faults word_faults() {
  return {
      {"shifts", kShown, {Op::kBitShift}, shift_by_arithmetic},
      {"casts of uint32", kShown, {Op::kCast}, cast_of_words},
      {"uint32 as int32", kShown, operators_on_words(), on_signed_words},
  };
}

}  // namespace tensorferry::openvino
