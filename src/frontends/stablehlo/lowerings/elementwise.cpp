// Arithmetic, comparisons and conversions.
#include <cmath>
#include <numbers>

#include "frontends/stablehlo/lowerings/common.h"
#include "frontends/stablehlo/lowerings/gelu.h"
#include "frontends/stablehlo/lowerings/tables.h"
#include "ops/exact.h"

namespace tensorferry::hlo {
namespace {

// Operators that mean what one of TensorFlow's means, and so share its lowering.
const std::unordered_map<std::string_view, std::string_view>& tensorflow_names() {
  static const std::unordered_map<std::string_view, std::string_view> names = {
      {"atan2", "Atan2"},
      {"ceil", "Ceil"},
      {"chlo.acos", "Acos"},
      {"chlo.acosh", "Acosh"},
      {"chlo.asin", "Asin"},
      {"chlo.asinh", "Asinh"},
      {"chlo.atan", "Atan"},
      {"chlo.atanh", "Atanh"},
      {"chlo.cosh", "Cosh"},
      {"chlo.erf", "Erf"},
      {"chlo.sinh", "Sinh"},
      {"chlo.tan", "Tan"},
      {"cosine", "Cos"},
      {"exponential", "Exp"},
      {"exponential_minus_one", "Expm1"},
      {"floor", "Floor"},
      {"is_finite", "IsFinite"},
      {"log", "Log"},
      {"log_plus_one", "Log1p"},
      {"logistic", "Sigmoid"},
      {"negate", "Neg"},
      {"round_nearest_even", "Round"},
      {"rsqrt", "Rsqrt"},
      {"sign", "Sign"},
      {"sine", "Sin"},
      {"sqrt", "Sqrt"},
      {"subtract", "Sub"},
      {"tan", "Tan"},
      {"tanh", "Tanh"},
  };
  return names;
}

Values shared_with_tensorflow(Builder& b, const SourceOp& op) {
  return {as_in_tensorflow(b, tensorflow_names().at(op.op), op.inputs)};
}

bool is_bool(Value x) { return x.dtype() == DType::kBool; }

Values add(Builder& b, const SourceOp& op) {
  const auto [x, y] = op.first<2>();
  return {is_bool(x) ? b.logical_or(x, y) : is_complex(x.dtype()) ? as_in_tensorflow(b, "AddV2", {x, y}) : b.add(x, y)};
}

Values multiply(Builder& b, const SourceOp& op) {
  const auto [x, y] = op.first<2>();
  if (const Value gelu = as_gelu(b, x, y)) return {gelu};
  return {is_bool(x) ? b.logical_and(x, y) : as_in_tensorflow(b, "Mul", {x, y})};
}

// The one number that fills `x`, whatever its shape.
Value filler_of(Builder& b, Value x) {
  if (const Node* fill = x.produced_by(Op::kConstantOfShape); fill && fill->attrs.has("value")) {
    return b.constant(fill->attrs.tensor("value").reshaped({}));
  }
  if (const Node* expand = x.produced_by(Op::kExpand)) x = expand->input(0);
  return x.uniform() ? b.constant(x.constant()->element(0)) : Value();
}

Value extremum(Builder& b, Value x, Value y, bool largest) {
  if (is_bool(x)) return largest ? b.logical_or(x, y) : b.logical_and(x, y);
  // JAX's softmax takes the larger of -inf and the maximum.
  for (const auto& [bound, other] : {std::pair(x, y), {y, x}}) {
    const bool fits = bound.rank() == 0 || bound.shape() == other.shape();
    if (fits && is_float(x.dtype()) && filler_of(b, bound) == extreme_value(b, x.dtype(), !largest)) return other;
  }
  return largest ? b.max(x, y) : b.min(x, y);
}

Values maximum(Builder& b, const SourceOp& op) { return {extremum(b, op.input(0), op.input(1), true)}; }
Values minimum(Builder& b, const SourceOp& op) { return {extremum(b, op.input(0), op.input(1), false)}; }

Values clamp(Builder& b, const SourceOp& op) {
  const auto [low, x, high] = op.first<3>();
  return {extremum(b, extremum(b, x, low, true), high, false)};
}

// Dividing by 0, or the lowest integer by -1, would trap. JAX's symbolic sizes are at least 1.
bool is_safe_divisor(Builder& b, Value y) {
  if (const Value filler = filler_of(b, y)) y = filler;
  if (y.constant() && y.constant()->count() <= kSmallTensor) {
    const Ints values = y.constant()->ints();
    return !contains(values, 0) && !contains(values, -1);
  }
  const auto sizes = y.elements();
  return sizes && std::all_of(sizes->begin(), sizes->end(),
                              [](const Dim& size) { return size.as_atom() && size.is_nonnegative(); });
}

// As in XLA, a division by 0 sets all bits.
Value integer_quotient(Builder& b, Value x, Value y) {
  if (is_safe_divisor(b, y)) return b.div(x, y);
  const Value by_zero = b.equal(y, 0);
  if (is_unsigned(x.dtype())) return b.where(by_zero, -1, b.div(x, b.max(y, 1)));
  const Value by_minus_one = b.equal(y, -1);
  const Value quotient = b.div(x, b.where(b.logical_or(by_zero, by_minus_one), 1, y));
  return b.where(by_zero, -1, b.where(by_minus_one, b.neg(x), quotient));
}

Values divide(Builder& b, const SourceOp& op) {
  const auto [x, y] = op.first<2>();
  return {is_integer(x.dtype()) ? integer_quotient(b, x, y) : as_in_tensorflow(b, "RealDiv", {x, y})};
}

// It has the sign of the dividend. ONNX leaves open what a divisor of 0 gives.
Values remainder(Builder& b, const SourceOp& op) {
  const auto [x, y] = op.first<2>();
  if (is_integer(x.dtype()) && !is_safe_divisor(b, y)) return {b.sub(x, b.mul(integer_quotient(b, x, y), y))};
  return {as_in_tensorflow(b, "TruncateMod", {x, y})};
}

// TensorFlow has no negative powers of integers. They round toward zero, which leaves only those of 1 and -1.
Values power(Builder& b, const SourceOp& op) {
  const auto [x, y] = op.first<2>();
  const Value result = as_in_tensorflow(b, "Pow", {x, y});
  if (!is_signed_integer(x.dtype()) || y.uniform() >= 0.0) return {result};
  return {b.where(b.logical_and(b.less(y, 0), b.not_equal(b.abs(x), 1)), 0, result)};
}

Values absolute(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  return {is_complex(x.dtype()) ? as_in_tensorflow(b, "ComplexAbs", {x}, {{"Tout", result_dtype(op)}}) : b.abs(x)};
}

Values cube_root(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Value wide = bit_width(x.dtype()) < 32 ? b.cast(x, DType::kF32) : x;
  return {b.cast(b.mul(b.op(Op::kSign, {wide}), b.pow(b.abs(wide), 1.0 / 3)), x.dtype())};
}

// Adding 0.5 first would round the float just below 0.5 up.
Values round_away_from_zero(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Value whole = b.floor(b.abs(x));
  const Value up = b.cast(b.greater_equal(b.sub(b.abs(x), whole), 0.5), x.dtype());
  return {b.mul(b.op(Op::kSign, {x}), b.add(whole, up))};
}

// -0 precedes 0, as their reciprocals show. ONNX cannot see the sign of NaN, so NaN is the largest value.
Value precedes_in_total_order(Builder& b, Value x, Value y) {
  const Value zeros = b.logical_and(b.equal(x, y), b.less(b.op(Op::kReciprocal, {x}), b.op(Op::kReciprocal, {y})));
  const Value nan = b.logical_and(b.op(Op::kIsNaN, {y}), b.logical_not(b.op(Op::kIsNaN, {x})));
  return b.logical_or(b.logical_or(b.less(x, y), zeros), nan);
}

Value compared_totally(Builder& b, Value x, Value y, Direction direction) {
  const bool negated = direction == Direction::kEq || direction == Direction::kGe || direction == Direction::kLe;
  const bool swapped = direction == Direction::kGt || direction == Direction::kLe;
  Value holds = swapped ? precedes_in_total_order(b, y, x) : precedes_in_total_order(b, x, y);
  if (direction == Direction::kEq || direction == Direction::kNe)
    holds = b.logical_or(holds, precedes_in_total_order(b, y, x));
  return negated ? b.logical_not(holds) : holds;
}

Values compare(Builder& b, const SourceOp& op) {
  constexpr std::string_view kOperators[] = {"Equal", "Equal", "GreaterOrEqual", "Greater", "LessOrEqual", "Less"};
  auto [x, y] = op.first<2>();
  const int64_t code = op.attrs.integer("comparison_direction", 0);
  if (code < 0 || code >= std::ssize(kOperators)) refuse("its direction {} is unknown", code);
  const auto direction = static_cast<Direction>(code);
  if (is_float(x.dtype()) && op.attrs.integer("compare_type", 0) == kTotalOrder)
    return {compared_totally(b, x, y, direction)};
  if (is_bool(x) && kOperators[code] != "Equal") {
    x = b.cast(x, DType::kI32);
    y = b.cast(y, DType::kI32);
  }
  const Value holds = b.op(kOperators[code], {x, y});
  return {direction == Direction::kNe ? b.logical_not(holds) : holds};
}

Values select(Builder& b, const SourceOp& op) {
  const auto [condition, yes, no] = op.first<3>();
  // As in jnp.tril of a mask.
  const bool is_condition =
      filler_of(b, yes) == b.scalar(1, DType::kBool) && filler_of(b, no) == b.scalar(0, DType::kBool);
  return {is_condition ? b.broadcast_to(condition, yes.shape()) : b.where(condition, yes, no)};
}

// XLA saturates and turns NaN into 0, where ONNX defines nothing.
Value float_to_integer(Builder& b, Value x, DType dtype) {
  if (bit_width(x.dtype()) < 32) x = b.cast(x, DType::kF32);
  const Value number = b.where(b.op(Op::kIsNaN, {x}), 0, x);
  const auto lowest = static_cast<double>(lowest_integer(dtype));
  if (holds_exactly(x.dtype(), dtype)) return b.cast(b.clip(number, lowest, highest_integer(dtype)), dtype);
  const double limit = std::ldexp(1, bit_width(dtype) - is_signed_integer(dtype));
  return b.where(b.less(number, limit), b.cast(b.max(number, lowest), dtype), extreme_value(b, dtype, true));
}

Values convert(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const DType dtype = result_dtype(op);
  if (is_complex(x.dtype()) || is_complex(dtype))
    return {as_in_tensorflow(b, "Cast", {x}, {{"SrcT", x.dtype()}, {"DstT", dtype}})};
  if (is_float(x.dtype()) && is_integer(dtype)) return {float_to_integer(b, x, dtype)};
  // ONNX saturates floats of 8 bits unless told not to.
  if (is_float(dtype) && bit_width(dtype) == 8 && dtype != x.dtype())
    return {b.op(Op::kCast, {x}, {{"to", dtype}, {"saturate", 0}})};
  return {b.cast(x, dtype)};
}

Values complex_part(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  if (op.op != "complex" && !is_complex(x.dtype())) return {op.op == "real" ? x : b.full_like(x, 0)};
  const std::string_view name = op.op == "complex" ? "Complex" : op.op == "real" ? "Real" : "Imag";
  return {as_in_tensorflow(b, name, op.inputs, {{"Tout", result_dtype(op)}})};
}

Values fourier_transform(Builder& b, const SourceOp& op) {
  const Strings kinds = {"FFT", "IFFT", "RFFT", "IRFFT"};
  const Ints& lengths = op.attrs.ints("fft_length");
  std::string name = pick(kinds, {op.attrs.integer("fft_type")})[0];
  Values inputs = {op.input(0)};
  if (name.ends_with("RFFT")) inputs.push_back(b.cast(b.ints(lengths), DType::kI32));
  if (lengths.size() > 1) name += fmt::format("{}D", lengths.size());
  const bool from_real = !is_complex(inputs[0].dtype());
  return {as_in_tensorflow(b, name, inputs,
                           {{"Tcomplex", from_real ? result_dtype(op) : inputs[0].dtype()},
                            {"Treal", from_real ? inputs[0].dtype() : result_dtype(op)}})};
}

Values power_of_two(Builder& b, const SourceOp& op) { return {b.pow(2, op.input(0))}; }

// It is exact for powers of two, where programs round it down.
Values binary_logarithm(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Value near = b.mul(b.log(x), std::numbers::log2e);
  const Value whole = b.op(Op::kRound, {near});
  return {b.where(b.equal(b.pow(2, whole), x), whole, near)};
}

// The wider type holds the product exactly.
Values fused_multiply_add(Builder& b, const SourceOp& op) {
  const DType dtype = op.input(0).dtype();
  if (!is_float(dtype) || dtype == DType::kF64)
    refuse("ONNX has no wider type for the product of two {}", name_of(dtype));
  const auto wide = [&](size_t i) { return b.cast(op.input(i), dtype == DType::kF32 ? DType::kF64 : DType::kF32); };
  return {b.cast(b.add(b.mul(wide(0), wide(1)), wide(2)), dtype)};
}

}  // namespace

LoweringTable elementwise_lowerings() {
  LoweringTable table = {
      {"abs", absolute},           {"add", add},
      {"cbrt", cube_root},         {"clamp", clamp},
      {"compare", compare},        {"complex", complex_part},
      {"convert", convert},        {"divide", divide},
      {"fft", fourier_transform},  {"imag", complex_part},
      {"maximum", maximum},        {"minimum", minimum},
      {"multiply", multiply},      {"real", complex_part},
      {"remainder", remainder},    {"round_nearest_afz", round_away_from_zero},
      {"select", select},          {"power", power},
      {"exp2", power_of_two},      {"log2", binary_logarithm},
      {"fma", fused_multiply_add},
  };
  for (const auto& entry : tensorflow_names()) table.emplace(entry.first, shared_with_tensorflow);
  return table;
}

}  // namespace tensorferry::hlo
