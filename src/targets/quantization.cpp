#include "targets/quantization.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

// A later opset is better where one may be used.
Legalised before_its_opset(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  const auto quantizer = LinearQuantizer::of(call, result);
  if (!quantizer || goal.opset >= quantizer->first_opset()) return std::nullopt;
  if (goal.may_rise || quantizer->needs_narrow_type()) refuse_below_opset(quantizer->first_opset());
  return Values{quantizer->by_arithmetic(b)};
}

}  // namespace

std::optional<LinearQuantizer> LinearQuantizer::of(const Call& call, const Type& result) {
  const bool quantizes = call.op == Op::kQuantizeLinear;
  const Value x = call.input(0);
  const DType integer = quantizes ? result.dtype : x.dtype();
  const DType real = quantizes ? x.dtype() : result.dtype;
  const auto quantization = is_integer(integer) && real == DType::kF32 ? quantization_of(call) : std::nullopt;
  return quantization ? std::optional(LinearQuantizer{quantizes, x, integer, *quantization}) : std::nullopt;
}

int LinearQuantizer::first_opset() const {
  if (quantization.block_size || bit_width(integer) == 4 || bit_width(integer) == 16) return 21;
  return quantization.is_per_tensor() ? 0 : 13;
}

Value LinearQuantizer::by_arithmetic(Builder& b) const {
  return quantizes ? quantize_by_arithmetic(b, x, quantization, integer) : dequantize_by_arithmetic(b, x, quantization);
}

const LegaliseRules& quantization_rules() {
  static const LegaliseRules rules = {{Op::kDequantizeLinear, before_its_opset},
                                      {Op::kQuantizeLinear, before_its_opset}};
  return rules;
}

}  // namespace tensorferry
