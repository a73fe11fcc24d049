#include "frontends/tflite/dynamic_range.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "frontends/tensorflow/lowerings/operands.h"

namespace tensorferry::tflite {
namespace {

constexpr std::string_view kPlainSpec = "int2_fp32_int4_e8m0_drq";
constexpr std::string_view kCentredSpec = "cint2_fp32_int4_e8m0_drq";

// Keeps the steps of an input of zeros from being 0.
constexpr double kLeastRange = 1e-30;

InputRounding dense_rounding(const Operator& op, const TensorInfo& weights) {
  const bool is_asymmetric = op.attrs.flag("asymmetric_inputs");
  if (weights.has_block_shape) return is_asymmetric ? InputRounding::kAsymmetricShifted : InputRounding::kSymmetric;
  if (weights.quantization->block_size) return InputRounding::kAsymmetric;
  // The kernel for packed 4-bit weights takes no notice of the option.
  constexpr int64_t kLeastPackedUnits = 4;
  constexpr int64_t kLeastPackedDepth = 32;
  const Ints& dims = weights.allocated_shape;
  const bool is_packed = weights.type.dtype == DType::kI4 && weights.data && dims.size() == 2 &&
                         dims[0] >= kLeastPackedUnits && dims[1] >= kLeastPackedDepth && dims[1] % 2 == 0;
  return is_asymmetric && !is_packed ? InputRounding::kAsymmetric : InputRounding::kSymmetric;
}

InputRounding convolution_rounding(const TensorInfo& data, const TensorInfo& weights) {
  const Floats scales = weights.quantization->scale.floats();
  const bool has_one_scale = std::adjacent_find(scales.begin(), scales.end(), std::not_equal_to()) == scales.end();
  const bool has_groups =
      !data.allocated_shape.empty() && sublist(data.allocated_shape, -1) != sublist(weights.allocated_shape, -1);
  return has_one_scale && !has_groups ? InputRounding::kSymmetric : InputRounding::kAsymmetric;
}

// real = (level - zero_point) * step, in floats. The levels may still lie beyond the range of int8.
struct InputLevels {
  Value levels, step;
  /// Null for 0.
  Value zero_point;
};

InputLevels input_levels(Builder& b, Value x, InputRounding rounding, int64_t axes) {
  const auto extreme = [&](std::string_view reduction, Value of) {
    return b.reduce(reduction, of, axis_range(-axes, 0), true);
  };
  if (rounding == InputRounding::kSymmetric) {
    const Value range = b.max(extreme("ReduceMax", b.abs(x)), kLeastRange);
    return {tf::round_half_away(b, b.mul(x, b.div(INT8_MAX, range))), b.div(range, INT8_MAX)};
  }
  const Value high = b.max(extreme("ReduceMax", x), kLeastRange);
  const Value range = b.sub(high, b.min(extreme("ReduceMin", x), 0));
  const Value step = b.div(range, UINT8_MAX);
  const Value zero_point = tf::round_half_away(b, b.sub(INT8_MAX, b.mul(b.div(high, range), UINT8_MAX)));
  const Value scaled = b.mul(x, b.div(1, step));
  return {rounding == InputRounding::kAsymmetric ? b.add(tf::round_half_away(b, scaled), zero_point)
                                                 : tf::round_half_away(b, b.add(scaled, zero_point)),
          step, zero_point};
}

// A block's step is the first power of two at or above its largest magnitude / (7 + dilation).
Value rounded_in_powers_of_two(Builder& b, Value x, double dilation) {
  constexpr int64_t kBlock = 32;
  constexpr int kHighestLevel = 7;
  const Value blocks = b.reshape(x, {-1, kBlock});
  const Value range = b.reduce(Op::kReduceMax, b.abs(blocks), {1}, true);
  const Value least_step = b.max(b.div(range, kHighestLevel + dilation), kLeastRange);
  const Value nearest = b.pow(2, b.op(Op::kRound, {b.mul(b.log(least_step), std::numbers::log2e)}));
  const Value step = b.where(b.less(nearest, least_step), b.add(nearest, nearest), nearest);
  const Value levels = b.clip(b.op(Op::kRound, {b.div(blocks, step)}), -kHighestLevel - 1, kHighestLevel);
  return b.reshape_to(b.mul(levels, step), b.shape_of(x));
}

// Of int8, as float32.
Tensor row_sums(const Tensor& matrix) {
  const int64_t length = matrix.dims()[1];
  const auto read = [=](int64_t first, int64_t count, char* out) {
    std::vector<int8_t> row(length);
    for (int64_t i = 0; i < count; ++i) {
      matrix.read((first + i) * length, length, reinterpret_cast<char*>(row.data()));
      const auto sum = static_cast<float>(std::accumulate(row.begin(), row.end(), int64_t{0}));
      std::copy_n(reinterpret_cast<const char*>(&sum), sizeof(float), out + i * sizeof(float));
    }
    matrix.evict();
  };
  return Tensor::deferred(DType::kF32, {matrix.dims()[0]}, read, {matrix});
}

std::optional<InputRounding> rounding_attribute(const SourceOp& op) {
  if (!op.attrs.has("input_rounding")) return std::nullopt;
  return static_cast<InputRounding>(op.attrs.integer("input_rounding"));
}

}  // namespace

std::optional<InputRounding> input_rounding_of(const Operator& op, const TensorInfo& data, const TensorInfo& weights) {
  const bool is_dynamic = is_float(data.type.dtype) && weights.quantization;
  if (op.attrs.has("spec")) {
    const std::string& spec = op.attrs.text("spec");
    if (spec != kPlainSpec && spec != kCentredSpec) refuse("its quant_spec {} is not known", quote(spec));
    const double dilation = op.attrs.real("act_dilation");
    if (!is_dynamic || !weights.data || weights.type.dtype != DType::kI2 || weights.quantization->block_size ||
        !(dilation >= 0)) {
      refuse("its operands do not fit its quant_spec");
    }
    return InputRounding::kPowersOfTwo;
  }
  if (!is_dynamic) return std::nullopt;
  if (op.name == "FULLY_CONNECTED") return dense_rounding(op, weights);
  if (op.name == "CONV_2D") return convolution_rounding(data, weights);
  if (op.name == "DEPTHWISE_CONV_2D" || op.name == "TRANSPOSE_CONV") return InputRounding::kAsymmetric;
  return op.attrs.flag("asymmetric_inputs") ? InputRounding::kAsymmetric : InputRounding::kSymmetric;
}

bool has_centred_weights(const Operator& op) { return op.attrs.text("spec", "") == kCentredSpec; }

Value rounded_input(Builder& b, const SourceOp& op, Value x, int64_t axes) {
  const auto rounding = rounding_attribute(op);
  if (!rounding) return x;
  if (rounding == InputRounding::kPowersOfTwo) return rounded_in_powers_of_two(b, x, op.attrs.real("act_dilation"));
  const auto [levels, step, zero_point] = input_levels(b, x, *rounding, axes);
  return b.mul(zero_point ? b.sub(b.clip(levels, INT8_MIN, INT8_MAX), zero_point) : levels, step);
}

// Each row has a zero point of its own, which no integer kernel takes, so its share is subtracted afterwards.
Value product_of_levels(Builder& b, const SourceOp& op, Value x, Value weights) {
  const auto rounding = rounding_attribute(op);
  const auto stored = quantized_source(weights);
  if (!rounding || !stored || !stored->integers.constant() || stored->integers.dtype() != DType::kI8 ||
      stored->quantization.block_size || stored->quantization.axis != 0 ||
      stored->quantization.zero_point.uniform() != 0 || x.dtype() != DType::kF32) {
    return {};
  }
  const auto [levels, step, zero_point] = input_levels(b, x, *rounding, 1);
  const Quantization whole_numbers = Quantization::whole_numbers();
  const Value sums = b.matmul(dequantize(b, quantize(b, levels, whole_numbers, DType::kI8), whole_numbers),
                              transpose_weights(b, weights, {1, 0}));
  if (!zero_point) return b.mul(sums, step);
  const Value weight_sums =
      b.mul(b.constant(row_sums(*stored->integers.constant())), b.constant(stored->quantization.scale));
  return b.mul(b.sub(sums, b.mul(zero_point, weight_sums)), step);
}

}  // namespace tensorferry::tflite
