#include "targets/quantization.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

bool has_scalar_step(const Call& call) { return call.input(1).has_rank() && product(call.input(1).shape()) == 1; }

// A later opset is better where one may be used.
Legalised before_its_opset(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  const auto quantizer = LinearQuantizer::of(call, result);
  constexpr int kFirstOpsetWithAxis = 13;
  if (!quantizer && goal.opset < kFirstOpsetWithAxis && !goal.may_rise &&
      (!has_scalar_step(call) || goal.opset < kFirstOpsetWithQuantizers))
    return computed_quantizer_by_arithmetic(b, call, result);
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
  return quantization.is_per_tensor() ? kFirstOpsetWithQuantizers : 13;
}

Value LinearQuantizer::by_arithmetic(Builder& b) const {
  return quantizes ? quantize_by_arithmetic(b, x, quantization, integer) : dequantize_by_arithmetic(b, x, quantization);
}

std::optional<Values> computed_quantizer_by_arithmetic(Builder& b, const Call& call, const Type& result) {
  const Value x = call.input(0);
  const bool quantizes = call.op == Op::kQuantizeLinear;
  const DType integer = quantizes ? result.dtype : x.dtype();
  const DType real = quantizes ? x.dtype() : result.dtype;
  if (!is_integer(integer) || bit_width(integer) != 8 || real != DType::kF32 || call.input(1).dtype() != real ||
      !x.has_rank() || !call.input(1).has_rank() || call.attrs.integer("block_size", 0) != 0)
    return std::nullopt;
  const auto along_axis = [&](Value parameter) {
    if (has_scalar_step(call)) return b.reshape(b.cast(parameter, real), {});
    const int64_t axis = normalize_axis(call.attrs.integer("axis", 1), x.rank());
    return b.unsqueeze(b.cast(parameter, real), axis_range(1, x.rank() - axis));
  };
  const Value step = along_axis(call.input(1));
  const Value zero_point = call.optional_input(2) ? along_axis(call.input(2)) : b.scalar(0, real);
  if (!quantizes) return Values{b.mul(b.sub(b.cast(x, real), zero_point), step)};
  const Value level = b.add(b.op(Op::kRound, {b.div(x, step)}), zero_point);
  return Values{b.cast(b.clip(level, lowest_integer(integer), highest_integer(integer)), integer)};
}

const LegaliseRules& quantization_rules() {
  static const LegaliseRules rules = {{Op::kDequantizeLinear, before_its_opset},
                                      {Op::kQuantizeLinear, before_its_opset}};
  return rules;
}

}  // namespace tensorferry
