// Bitwise operators from sums, products and remainders.
#include <bit>

#include "targets/integer_types.h"

namespace tensorferry {
namespace {

constexpr int kHalfWord = 32;
constexpr int kWholeWord = 64;

// 2^64 is 0.
Value powers_of_two(Builder& b, int first, int last) {
  Ints powers;
  for (int i = first; i <= last; ++i) powers.push_back(i < kWholeWord ? static_cast<int64_t>(uint64_t{1} << i) : 0);
  return b.ints(powers);
}

// For a constant whose set bits are neighbours; else null.
Value masked_by_run(Builder& b, Value x, Value mask) {
  if (!mask.constant() || mask.rank() != 0) return {};
  const auto bits = static_cast<uint64_t>(mask.constant_ints()->front());
  const int first = std::countr_zero(bits);
  const int end = first + std::popcount(bits);
  if (bits == 0 || end != std::bit_width(bits)) return {};
  return first == 0 ? low_bits(b, x, end) : b.sub(low_bits(b, x, end), low_bits(b, x, first));
}

}  // namespace

Value low_bits(Builder& b, Value x, int width) {
  if (width >= bit_width(x.dtype())) return x;
  if (width == bit_width(x.dtype()) - 1) return b.where(b.less(x, 0), b.sub(x, lowest_integer(x.dtype())), x);
  return b.mod(x, int64_t{1} << width);
}

Value shifted_left(Builder& b, Value x, Value amount, int width) {
  return low_bits(b, b.mul(x, b.gather(powers_of_two(b, 0, width), amount)), width);
}

Value shifted_right(Builder& b, Value x, Value amount, int width) {
  if (width < kWholeWord) return b.div(x, b.gather(powers_of_two(b, 0, width), amount));
  // After one step the sign is gone.
  const Value halved = low_bits(b, b.div(b.sub(x, low_bits(b, x, 1)), 2), kWholeWord - 1);
  const Value rest = b.div(halved, b.gather(powers_of_two(b, 0, kWholeWord - 1), b.max(b.sub(amount, 1), 0)));
  return b.where(b.equal(amount, 0), x, rest);
}

Value combined_bits(Builder& b, Op op, Value x, Value y, int width) {
  if (const Value masked = op == Op::kBitwiseAnd ? masked_by_run(b, x, y) : Value()) return masked;
  if (width > kHalfWord) {
    const auto high = [&](Value word) { return shifted_right(b, word, b.dim(kHalfWord), width); };
    const Value low = combined_bits(b, op, low_bits(b, x, kHalfWord), low_bits(b, y, kHalfWord), kHalfWord);
    return b.add(b.mul(combined_bits(b, op, high(x), high(y), kHalfWord), int64_t{1} << kHalfWord), low);
  }
  const Value weights = powers_of_two(b, 0, width - 1);
  const auto bits = [&](Value word) {
    return b.greater_equal(b.mod(b.unsqueeze(word, {-1}), powers_of_two(b, 1, width)), weights);
  };
  const Op logic = op == Op::kBitwiseAnd ? Op::kAnd : op == Op::kBitwiseOr ? Op::kOr : Op::kXor;
  const Value first = bits(x);
  return b.reduce(Op::kReduceSum, b.where(b.op(logic, {first, bits(y)}), weights, 0), {-1});
}

}  // namespace tensorferry
