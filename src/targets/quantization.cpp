// QuantizeLinear and DequantizeLinear at opsets that lack their types, axes, blocks or kernels.
#include "recipes/quantization.h"

#include "targets/legalise.h"
#include "targets/onnxruntime/exact_quantization.h"

namespace tensorferry {
namespace {

// ONNX Runtime has no kernels for the versions that this opset brought.
constexpr int kOpsetWithoutKernels = 28;

int first_opset(const Quantization& quantization, DType dtype) {
  if (quantization.block_size || bit_width(dtype) == 4 || bit_width(dtype) == 16) return 21;
  return quantization.is_per_tensor() ? 0 : 13;
}

// ONNX Runtime quantizes float weights anew, with one scale, if they stand between quantized activations. It folds no
// DequantizeLinear, so one with a scale of 1 keeps them from becoming such weights.
Value unfolded_levels(Builder& b, const Tensor& integers) {
  const Value stored = b.constant(in_whole_bytes(integers));
  if (bit_width(stored.dtype()) == 16) return stored;
  return dequantize(b, stored, Quantization::whole_numbers());
}

// Arithmetic is exact too, but no runtime fuses it, so a later opset is better where one may be used.
Legalised by_arithmetic(Builder& b, const Call& call, const Type& result, const Target& target) {
  const bool quantizes = call.op == Op::kQuantizeLinear;
  const Value x = call.input(0);
  const DType integer = quantizes ? result.dtype : x.dtype();
  const DType real = quantizes ? x.dtype() : result.dtype;
  const auto quantization = is_integer(integer) && real == DType::kF32 ? quantization_of(call) : std::nullopt;
  const bool needs_narrow_type = bit_width(integer) < 8 && !x.constant();
  const bool has_kernels = target.opset < kOpsetWithoutKernels;
  if (has_kernels) {
    if (!quantization || target.opset >= first_opset(*quantization, integer)) return std::nullopt;
    if (target.may_rise || needs_narrow_type) refuse_below_opset(first_opset(*quantization, integer));
  } else if (!quantization || needs_narrow_type) {
    throw TooNew(call.op, kOpsetWithoutKernels);
  }
  if (quantizes) return Values{quantize_by_arithmetic(b, x, *quantization, integer)};
  const Value levels = has_kernels && x.constant() ? unfolded_levels(b, *x.constant()) : x;
  return Values{dequantize_by_arithmetic(b, levels, *quantization)};
}

// ONNX Runtime would reduce the integers themselves, even at an opset whose operator takes none.
Legalised extremum_of_reals(Builder& b, const Call& call, const Type&, const Target& target) {
  if (target.engine != Engine::kOnnxRuntime || has_kernel(call.op, DType::kU8, target)) return std::nullopt;
  Call hidden = call;
  hidden.inputs[0] = with_hidden_quantization(b, call.input(0));
  return hidden.inputs == call.inputs ? std::nullopt : Legalised(b.emit(hidden));
}

}  // namespace

const LegaliseRules& quantization_rules() {
  static const LegaliseRules rules = {{Op::kDequantizeLinear, by_arithmetic},
                                      {Op::kQuantizeLinear, by_arithmetic},
                                      {Op::kReduceMax, extremum_of_reals},
                                      {Op::kReduceMin, extremum_of_reals}};
  return rules;
}

}  // namespace tensorferry
