// Exact equivalents of operators, for the element types on which a target cannot run them.
#include "targets/legalise.h"

namespace tensorferry {
namespace {

using Arithmetic = Value (*)(Builder&, const Call&);

// Floats of 16 bits are left to widening.
template <Arithmetic Decompose>
Legalised without_kernel(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  if (has_kernel(call.op, result.dtype, goal) || (is_float(result.dtype) && result.dtype != DType::kF64)) {
    return std::nullopt;
  }
  const Value value = Decompose(b, call);
  return value ? Legalised(Values{value}) : std::nullopt;
}

Value extremum(Builder& b, const Call& call) {
  Value best = call.input(0);
  if (best.dtype() == DType::kBool) return {};
  for (const Value x : sublist(call.inputs, 1))
    best = b.where(call.op == Op::kMax ? b.greater(x, best) : b.less(x, best), x, best);
  return best;
}

Value clip(Builder& b, const Call& call) {
  const Value raised = call.optional_input(1) ? b.max(call.input(0), call.input(1)) : call.input(0);
  return call.optional_input(2) ? b.min(raised, call.input(2)) : raised;
}

Value where_on_bool(Builder& b, const Call& call) {
  if (call.input(1).dtype() != DType::kBool) return {};
  const Value condition = call.input(0);
  return b.logical_or(b.logical_and(condition, call.input(1)), b.logical_and(b.logical_not(condition), call.input(2)));
}

Value sum(Builder& b, const Call& call) {
  Value total = call.input(0);
  for (const Value x : sublist(call.inputs, 1)) total = b.add(total, x);
  return call.op == Op::kMean ? b.div(total, call.inputs.size()) : total;
}

Value gemm(Builder& b, const Call& call) {
  const auto operand = [&](size_t i, std::string_view transposed) {
    return call.attrs.flag(transposed) ? b.transpose(call.input(i), {1, 0}) : call.input(i);
  };
  const Value product = b.mul(b.matmul(operand(0, "transA"), operand(1, "transB")), call.attrs.real("alpha", 1));
  return call.optional_input(2) ? b.add(product, b.mul(call.input(2), call.attrs.real("beta", 1))) : product;
}

Value relu(Builder& b, const Call& call) { return b.max(call.input(0), 0); }

Value leaky_relu(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const Operand slope = call.op == Op::kPRelu ? Operand(call.input(1)) : Operand(call.attrs.real("alpha", 0.01F));
  return b.where(b.less(x, 0), b.mul(x, slope), x);
}

Value softsign(Builder& b, const Call& call) { return b.div(call.input(0), b.add(b.abs(call.input(0)), 1)); }

Value hard_sigmoid(Builder& b, const Call& call) {
  return b.clip(b.add(b.mul(call.input(0), call.attrs.real("alpha", 0.2F)), call.attrs.real("beta", 0.5)), 0, 1);
}

Value clipped_swish(Builder& b, const Call& call) {
  return b.mul(call.input(0), b.clip(b.add(b.div(call.input(0), 6), 0.5), 0, 1));
}

Value thresholded_relu(Builder& b, const Call& call) {
  return b.where(b.greater(call.input(0), call.attrs.real("alpha", 1)), call.input(0), 0);
}

}  // namespace

const LegaliseRules& missing_kernel_rules() {
  static const LegaliseRules rules = {
      {Op::kClip, without_kernel<clip>},
      {Op::kGemm, without_kernel<gemm>},
      {Op::kHardSigmoid, without_kernel<hard_sigmoid>},
      {Op::kHardSwish, without_kernel<clipped_swish>},
      {Op::kLeakyRelu, without_kernel<leaky_relu>},
      {Op::kMax, without_kernel<extremum>},
      {Op::kMean, without_kernel<sum>},
      {Op::kMin, without_kernel<extremum>},
      {Op::kPRelu, without_kernel<leaky_relu>},
      {Op::kRelu, without_kernel<relu>},
      {Op::kSoftsign, without_kernel<softsign>},
      {Op::kSum, without_kernel<sum>},
      {Op::kThresholdedRelu, without_kernel<thresholded_relu>},
      {Op::kWhere, without_kernel<where_on_bool>},
  };
  return rules;
}

}  // namespace tensorferry
