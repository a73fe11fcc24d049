#include "frontends/tflite/dynamic_range.h"

#include <cmath>
#include <numbers>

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

std::optional<InputRounding> rounding_attribute(const SourceOp& op) {
  if (!op.attrs.has("input_rounding")) return std::nullopt;
  return static_cast<InputRounding>(op.attrs.integer("input_rounding"));
}

Attributes composite_attributes(InputRounding rounding) {
  return {{"symmetric", rounding == InputRounding::kSymmetric},
          {"shifted", rounding == InputRounding::kAsymmetricShifted}};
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
  return b.op(Op::kCoreRoundedRows, {x}, composite_attributes(*rounding).with("axes", axes));
}

Value rounded_product(Builder& b, const SourceOp& op, Value x, Value weights) {
  const auto rounding = rounding_attribute(op);
  if (!rounding || rounding == InputRounding::kPowersOfTwo) return b.matmul(rounded_input(b, op, x), weights);
  return b.op(Op::kCoreRoundedMatMul, {x, weights}, composite_attributes(*rounding));
}

}  // namespace tensorferry::tflite
