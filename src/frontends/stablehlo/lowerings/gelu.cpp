// Only the whole GELU is replaced: elsewhere 1 - erf would lose the small values for which erfc is used.
#include "frontends/stablehlo/lowerings/gelu.h"

#include <numbers>

namespace tensorferry::hlo {
namespace {

Value polynomial(Builder& b, Value x, const Floats& coefficients) {
  Value sum = b.scalar(coefficients[0], x.dtype());
  for (const double coefficient : sublist(coefficients, 1)) sum = b.add(b.mul(sum, x), coefficient);
  return sum;
}

// The float32 erfc of the Cephes library, in the order in which StableHLO spells it.
Value spelt_out_erfc(Builder& b, Value x) {
  const Floats near_zero = {7.85386146e-5, -8.0101937e-4, 0.00518832775, -0.0268538129,
                            0.112835854,   -0.37612626,   1.12837911};
  const Floats below_two = {0.0232682,    -0.138703942, 0.368742466,  -0.582473278, 0.621000468,
                            -0.494451523, 0.340488,     -0.274112701, 0.563825965};
  const Floats from_two = {-10.477664,  12.9772,    -7.49551868,  2.92101908,
                           -1.01526523, 0.42184633, -0.282076746, 0.564189494};
  constexpr double kUnderflow = -88.7228394;
  const Value square = b.mul(x, x);
  const Value magnitude = b.abs(x);
  const Value inverse = b.div(1, square);
  const Value series =
      b.where(b.less(magnitude, 2), polynomial(b, inverse, below_two), polynomial(b, inverse, from_two));
  const Value scaled = b.mul(b.mul(b.exp(b.neg(square)), b.div(1, magnitude)), series);
  const Value tail = b.where(b.less(b.neg(square), kUnderflow), 0, scaled);
  return b.where(b.less(magnitude, 1), b.sub(1, b.mul(x, polynomial(b, square, near_zero))),
                 b.where(b.less(x, 0), b.sub(2, tail), tail));
}

}  // namespace

// The builder reuses equal nodes, so building the same expression again gives the same value.
Value as_gelu(Builder& b, Value x, Value y) {
  const Node* half = x.produced_by(Op::kMul);
  const Node* rounded = y.produced_by(Op::kCast);
  const Value erfc = rounded ? rounded->input(0) : y;
  if (!half || half->input(1).uniform() != 0.5 || !erfc.produced_by(Op::kWhere) || erfc.dtype() != DType::kF32)
    return {};
  const Value v = half->input(0);
  if (!is_float(v.dtype()) || v.shape() != x.shape()) return {};
  const Value argument = b.cast(b.mul(b.neg(v), 1 / std::numbers::sqrt2), DType::kF32);
  return spelt_out_erfc(b, argument) == erfc ? b.op(Op::kGelu, {v}) : Value();
}

}  // namespace tensorferry::hlo
