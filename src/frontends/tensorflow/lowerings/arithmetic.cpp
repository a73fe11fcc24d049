// Arithmetic, comparisons, logic and bit operators, element by element.
#include <cmath>
#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/complex.h"
#include "ops/exact.h"

namespace tensorferry::tf {
namespace {

Value add(Builder& b, Value x, Value y) {
  if (x.dtype() == DType::kString) return b.op(Op::kStringConcat, {x, y});
  const auto is_plain_zero = [](Value term) { return term.uniform() == 0.0 && !std::signbit(*term.uniform()); };
  const Value sum = b.add(x, y);
  // See passes/zero_sums.h.
  return is_float(x.dtype()) && (is_plain_zero(x) || is_plain_zero(y)) ? b.sub(0, b.neg(sum)) : sum;
}

Values add_all(Builder& b, const SourceOp& op) {
  if (op.inputs.size() > 2 && is_float(op.input(0).dtype())) return {b.op(Op::kSum, op.inputs)};
  Value sum = op.input(0);
  for (const Value x : sublist(op.inputs, 1)) sum = b.add(sum, x);
  return {sum};
}

// TensorFlow rounds the quotient down; ONNX's integer Div rounds it toward zero.
Value floor_divide(Builder& b, Value x, Value y) {
  if (is_float(x.dtype())) return b.floor(b.div(x, y));
  const Value quotient = b.div(x, y);
  if (is_unsigned(x.dtype())) return quotient;
  const auto sizes = x.elements();
  const auto divisor = y.uniform();
  const auto is_size = [](const Dim& dim) { return dim.is_nonnegative(); };
  if (divisor > 0.0 && sizes && std::all_of(sizes->begin(), sizes->end(), is_size)) return quotient;
  // The truncated product lies beyond x exactly when the quotient was rounded up.
  const Value product = b.mul(quotient, y);
  const Value rounded_up = divisor > 0.0 ? b.greater(product, x) : b.not_equal(b.sub(x, product), b.mod(x, y));
  return b.sub(quotient, b.cast(rounded_up, x.dtype()));
}

Value truncate(Builder& b, Value x) { return b.where(b.less(x, 0), b.op(Op::kCeil, {x}), b.floor(x)); }

Value truncate_divide(Builder& b, Value x, Value y) {
  return is_float(x.dtype()) ? truncate(b, b.div(x, y)) : b.div(x, y);
}

Attributes exact_on_integers(Value x, Attributes attrs = {}) { return is_integer(x.dtype()) ? exact(attrs) : attrs; }

Value truncate_modulo(Builder& b, Value x, Value y) {
  return b.binary(Op::kMod, x, y, exact_on_integers(x, {{"fmod", 1}}));
}
Value power(Builder& b, Value x, Value y) { return b.binary(Op::kPow, x, y, exact_on_integers(x)); }

Value zero_where_zero(Builder& b, Value tested, Value result) {
  const auto known = tested.uniform();
  return known && *known != 0 ? result : b.where(b.equal(tested, 0), 0, result);
}

Value divide_no_nan(Builder& b, Value x, Value y) { return zero_where_zero(b, y, b.div(x, y)); }
Value multiply_no_nan(Builder& b, Value x, Value y) { return zero_where_zero(b, y, b.mul(x, y)); }
Value x_div_y(Builder& b, Value x, Value y) { return zero_where_zero(b, x, b.div(x, y)); }
Value x_log_y(Builder& b, Value x, Value y) { return zero_where_zero(b, x, b.mul(x, b.log(y))); }
Value x_log1p_y(Builder& b, Value x, Value y) { return zero_where_zero(b, x, b.mul(x, emit(b, "Log1p", {y}))); }

Value square(Builder& b, Value x) { return b.mul(x, x); }

Value squared_difference(Builder& b, Value x, Value y) {
  const Value difference = b.sub(x, y);
  return b.mul(difference, conjugate(b, difference));
}

Value reciprocal(Builder& b, Value x) { return is_float(x.dtype()) ? b.op(Op::kReciprocal, {x}) : b.div(1, x); }

template <Name OpName>
Values on_floats(Builder& b, const SourceOp& op) {
  return {is_integer(op.input(0).dtype()) ? op.input(0) : b.op(OpName.text, {op.input(0)})};
}

Values clip_by_value(Builder& b, const SourceOp& op) {
  const auto [x, low, high] = op.first<3>();
  // Where the bounds cross, TensorFlow gives the lower one and ONNX's Clip the upper.
  const bool ordered = low.uniform() && high.uniform() && *low.uniform() <= *high.uniform();
  return {ordered && low.rank() == 0 && high.rank() == 0 ? b.clip(x, low, high) : b.max(b.min(x, high), low)};
}

// Without `incompatible_shape_error`, shapes that cannot broadcast are simply unequal.
Values equal(Builder& b, const SourceOp& op) {
  const auto [x, y] = op.first<2>();
  bool comparable = true;
  if (!op.attrs.flag("incompatible_shape_error", true) && x.has_rank() && y.has_rank()) {
    for (int64_t axis = -std::min(x.rank(), y.rank()); axis < 0; ++axis) {
      const auto sizes = static_values({x.dim(axis), y.dim(axis)});
      comparable &= !sizes || contains(*sizes, 1) || x.dim(axis) == y.dim(axis);
    }
  }
  const Value same = comparable ? b.equal(x, y) : b.scalar(0, DType::kBool);
  return {op.op == "Equal" ? same : b.logical_not(same)};
}

Values approximate_equal(Builder& b, const SourceOp& op) {
  return {b.less(b.abs(b.sub(op.input(0), op.input(1))), op.attrs.real("tolerance"))};
}

Value is_finite(Builder& b, Value x) { return b.less(b.abs(x), kInfinity); }

// TensorFlow clamps the distance to the width of the type.
Value power_of_two(Builder& b, Value distance, DType dtype) {
  const int width = bit_width(distance.dtype());
  Ints powers;
  for (int i = 0; i < width; ++i) powers.push_back(static_cast<int64_t>(uint64_t{1} << i));
  const Value table = b.cast(b.ints(powers), dtype);
  return b.gather(table, b.clip(distance, 0, width - 1));
}

Value left_shift(Builder& b, Value x, Value y) { return b.mul(x, power_of_two(b, y, x.dtype())); }

// ONNX shifts only unsigned integers. The complement of a negative number shifts as a positive one does.
Value right_shift(Builder& b, Value x, Value y) {
  const DType wide = bit_width(x.dtype()) == 64 ? DType::kU64 : DType::kU32;
  const auto shifted = [&](Value bits) {
    const Value distance = b.cast(b.clip(y, 0, bit_width(x.dtype()) - 1), wide);
    return b.cast(b.binary(Op::kBitShift, b.cast(bits, wide), distance, {{"direction", "RIGHT"}}), x.dtype());
  };
  if (is_unsigned(x.dtype())) return shifted(x);
  if (y.constant() && y.uniform() && *y.uniform() < bit_width(x.dtype()) - 1) {
    const Value divisor = power_of_two(b, y, x.dtype());
    return b.div(b.sub(x, b.mod(x, divisor)), divisor);
  }
  const Value negative = b.less(x, 0);
  const Value magnitude = shifted(b.where(negative, b.sub(-1, x), x));
  return b.where(negative, b.sub(-1, magnitude), magnitude);
}

Value population_count(Builder& b, Value x) {
  const int width = bit_width(x.dtype());
  const Value distances = b.iota(width, DType::kU64);
  const Value bits =
      b.binary(Op::kBitShift, b.unsqueeze(b.cast(x, DType::kU64), {-1}), distances, {{"direction", "RIGHT"}});
  return b.cast(b.reduce(Op::kReduceSum, b.cast(b.mod(bits, 2), DType::kI32), {-1}), DType::kU8);
}

Values cast(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const DType dtype = op.attrs.dtype("DstT");
  if (op.attrs.flag("Truncate") && is_float(dtype) && is_float(x.dtype()) && !holds_exactly(dtype, x.dtype())) {
    refuse("it truncates floats, where ONNX's Cast rounds");
  }
  return {b.cast(x, dtype)};
}

// A vector as the condition picks whole rows.
Values select(Builder& b, const SourceOp& op) {
  auto [condition, yes, no] = op.first<3>();
  const Value ranked = yes.has_rank() ? yes : no;
  if (condition.has_rank() && condition.rank() != 1) return {b.where(condition, yes, no)};
  if (condition.has_rank() && ranked.has_rank()) {
    return {b.where(b.unsqueeze(condition, axis_range(1, ranked.rank())), yes, no)};
  }
  const Value missing_axes = b.sub(b.shape_of(b.shape_of(yes)), b.shape_of(b.shape_of(condition)));
  const Value shape = b.concat({b.shape_of(condition), b.fill(missing_axes, b.dim(1))}, 0);
  const Value result = b.where(b.reshape_to(condition, shape), yes, no);
  return {ranked.has_rank() ? b.assume(result, ranked.shape()) : result};
}

Values unchanged(Builder&, const SourceOp& op) { return {op.input(0)}; }

}  // namespace

LoweringTable arithmetic_lowerings() {
  return {
      {"Abs", direct<"Abs">},
      {"AccumulateNV2", add_all},
      {"Add", binary<add>},
      {"AddN", add_all},
      {"AddV2", binary<add>},
      {"ApproximateEqual", approximate_equal},
      {"BitwiseAnd", direct<"BitwiseAnd">},
      {"BitwiseOr", direct<"BitwiseOr">},
      {"BitwiseXor", direct<"BitwiseXor">},
      {"Cast", cast},
      {"Ceil", on_floats<"Ceil">},
      {"CheckNumerics", unchanged},
      {"CheckNumericsV2", unchanged},
      {"ClipByValue", clip_by_value},

      {"Div", direct<"Div">},
      {"DivNoNan", binary<divide_no_nan>},
      {"Equal", equal},
      {"Floor", on_floats<"Floor">},
      {"FloorDiv", binary<floor_divide>},
      {"FloorMod", direct<"Mod">},
      {"Greater", direct<"Greater">},
      {"GreaterEqual", direct<"GreaterOrEqual">},

      {"Inv", unary<reciprocal>},
      {"Invert", direct<"BitwiseNot">},
      {"IsFinite", unary<is_finite>},
      {"IsInf", direct<"IsInf">},
      {"IsNan", direct<"IsNaN">},
      {"LeftShift", binary<left_shift>},
      {"Less", direct<"Less">},
      {"LessEqual", direct<"LessOrEqual">},
      {"LogicalAnd", direct<"And">},
      {"LogicalNot", direct<"Not">},
      {"LogicalOr", direct<"Or">},
      {"Maximum", direct<"Max">},
      {"Minimum", direct<"Min">},
      {"Mod", binary<truncate_modulo>},
      {"Mul", direct<"Mul">},
      {"MulNoNan", binary<multiply_no_nan>},
      {"Neg", direct<"Neg">},
      {"NotEqual", equal},
      {"PopulationCount", unary<population_count>},
      {"Pow", binary<power>},

      {"RealDiv", direct<"Div">},
      {"Reciprocal", unary<reciprocal>},
      {"RightShift", binary<right_shift>},
      {"Rint", on_floats<"Round">},
      {"Round", on_floats<"Round">},
      {"Select", select},
      {"SelectV2", direct<"Where">},
      {"Sign", direct<"Sign">},
      {"Square", unary<square>},
      {"SquaredDifference", binary<squared_difference>},
      {"Sub", direct<"Sub">},

      {"TruncateDiv", binary<truncate_divide>},
      {"TruncateMod", binary<truncate_modulo>},
      {"Xdivy", binary<x_div_y>},
      {"Xlog1py", binary<x_log1p_y>},
      {"Xlogy", binary<x_log_y>},
  };
}

}  // namespace tensorferry::tf
