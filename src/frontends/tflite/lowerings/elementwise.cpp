// Activations, normalizations and changes between integers and real numbers.
#include <cfloat>
#include <cmath>

#include "frontends/tflite/lowerings/tables.h"
#include "frontends/tflite/operators.h"
#include "ir/tensor_views.h"

namespace tensorferry::tflite {
namespace {

Values identity(Builder&, const SourceOp& op) { return {op.input(0)}; }

Values to_real(Builder& b, const SourceOp& op) { return {dequantize(b, op.input(0), quantization_of(op.attrs))}; }

// The integers that the activation in the attribute "clamp" leaves, unless it leaves all.
std::optional<std::pair<int64_t, int64_t>> clamped_range(const SourceOp& op) {
  const auto activation = static_cast<Activation>(op.attrs.integer("clamp", 0));
  if (activation == Activation::kNone) return std::nullopt;
  const Quantization quantization = quantization_of(op.attrs);
  const int64_t lowest = lowest_integer(op.attrs.dtype("dtype"));
  const int64_t highest = highest_integer(op.attrs.dtype("dtype"));
  const auto level = [&](double real) {
    const double exact = std::round(real / quantization.scale.floats()[0]) + quantization.zero_point.floats()[0];
    return static_cast<int64_t>(std::fmin(std::fmax(exact, lowest), highest));
  };
  const int64_t low = level(activation == Activation::kReluMinus1To1 ? -1 : 0);
  const int64_t high = activation == Activation::kRelu ? highest : level(activation == Activation::kRelu6 ? 6 : 1);
  return low == lowest && high == highest ? std::nullopt : std::optional(std::pair(low, high));
}

Value activated(Builder& b, const SourceOp& op) {
  return clamped_range(op) ? activate(b, op.input(0), op.attrs.integer("clamp")) : op.input(0);
}

// As in TFLite, the activation clamps the levels.
Values to_integers(Builder& b, const SourceOp& op) {
  const DType dtype = op.attrs.dtype("dtype");
  const auto range = bit_width(dtype) == 8 ? clamped_range(op) : std::nullopt;
  const Value integers = quantize(b, range ? op.input(0) : activated(b, op), quantization_of(op.attrs), dtype);
  return {range ? b.clip(integers, range->first, range->second) : integers};
}

Values to_range(Builder& b, const SourceOp& op) {
  return {saturate(b, activated(b, op), quantization_of(op.attrs), op.attrs.dtype("dtype"))};
}

// The reader does the scaling of both QUANTIZE and DEQUANTIZE, which leaves the widening of float16.
Values rescale(Builder& b, const SourceOp& op) {
  if (!is_float(op.input(0).dtype())) refuse("its input has no scale");
  return {b.cast(op.input(0), DType::kF32)};
}

// TFLite's own kernels limit results to the finite floats. That is only kept where finite operands commonly give an
// infinity, which a mask of zeros would then turn into NaN.
Values divide(Builder& b, const SourceOp& op) {
  const Value y = op.input(1);
  const Value quotient = tf::emit(b, "Div", {op.input(0), y});
  const bool may_be_zero = !y.constant() && !y.produced_by(Op::kSqrt);
  return {may_be_zero && declared_dtype(op) == DType::kF32 ? b.clip(quotient, -FLT_MAX, FLT_MAX) : quotient};
}

// From floats to integers it saturates, and NaN gives the largest integer.
Values cast(Builder& b, const SourceOp& op) {
  const DType dtype = declared_dtype(op);
  const Value given = op.input(0);
  const Value x =
      is_complex(given.dtype()) && is_integer(dtype) ? tf::emit(b, "Real", {given}, {{"Tout", DType::kF32}}) : given;
  if (!is_float(x.dtype()) || !is_integer(dtype)) return {tf::emit(b, "Cast", {x}, {{"DstT", dtype}})};
  const Value real = bit_width(x.dtype()) < 32 ? b.cast(x, DType::kF32) : x;
  const Value above_lowest = b.max(real, lowest_integer(dtype));
  if (holds_exactly(real.dtype(), dtype)) {
    return {b.cast(b.where(b.less(real, highest_integer(dtype)), above_lowest, highest_integer(dtype)), dtype)};
  }
  const double beyond = std::ldexp(1, bit_width(dtype) - (is_unsigned(dtype) ? 0 : 1));
  const Value highest = b.constant(converted(Tensor::from_floats(DType::kF64, {}, {beyond}), dtype));
  return {b.where(b.less(real, beyond), b.cast(above_lowest, dtype), highest)};
}

Values gelu(Builder& b, const SourceOp& op) {
  return {b.op(Op::kGelu, {op.input(0)},
               op.attrs.flag("approximate") ? Attributes{{"approximate", "tanh"}} : Attributes())};
}

Values hard_swish(Builder& b, const SourceOp& op) { return {b.op(Op::kHardSwish, {op.input(0)})}; }

template <int Low>
Values relu_to_one(Builder& b, const SourceOp& op) {
  return {b.clip(op.input(0), Low, 1)};
}

Values prelu(Builder& b, const SourceOp& op) { return {b.op(Op::kPRelu, {op.input(0), op.input(1)})}; }

Values softmax(Builder& b, const SourceOp& op) {
  const double beta = op.attrs.real("beta");
  return {b.op(Op::kSoftmax, {beta == 1 ? op.input(0) : b.mul(op.input(0), beta)}, {{"axis", -1}})};
}

// The floor is on the norm, where TensorFlow's is on its square.
Values l2_normalization(Builder& b, const SourceOp& op) {
  constexpr double kSmallestNorm = 1e-6;
  return {b.div(op.input(0), b.max(b.reduce(Op::kReduceL2, op.input(0), {-1}, true), kSmallestNorm))};
}

}  // namespace

LoweringTable elementwise_lowerings() {
  return {
      {"CAST", cast},
      {"DENSIFY", identity},
      {"DEQUANTIZE", rescale},
      {"DIV", divide},
      {"GELU", gelu},
      {"HARD_SWISH", hard_swish},
      {"L2_NORMALIZATION", l2_normalization},
      {"PRELU", prelu},
      {"QUANTIZE", rescale},
      {"RELU_0_TO_1", relu_to_one<0>},
      {"RELU_N1_TO_1", relu_to_one<-1>},
      {"SOFTMAX", softmax},
      {"declared", identity},
      {"to_range", to_range},
      {"to_integers", to_integers},
      {"to_real", to_real},
  };
}

}  // namespace tensorferry::tflite
