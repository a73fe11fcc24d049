// Arithmetic that ONNX Runtime computes otherwise than the sources.
#include <cmath>

#include "ops/infer.h"
#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

// Its Sign for floats of 16 bits turns NaN into 0.
Legalised sign(Builder& b, const Call& call, const Type& result, const Goal&) {
  if (!is_float(result.dtype) || bit_width(result.dtype) != 16) return std::nullopt;
  return Values{b.cast(b.op(Op::kSign, {b.cast(call.input(0), DType::kF32)}), result.dtype)};
}

// It takes an exponent only of the types that it takes as a base.
Legalised exponent_type(Builder& b, const Call& call, const Type&, const Goal& goal) {
  const Value exponent = call.input(1);
  if (exponent.dtype() == call.input(0).dtype() || has_kernel(call.op, exponent.dtype(), goal)) return std::nullopt;
  return Values{b.pow(call.input(0), b.cast(exponent, is_float(exponent.dtype()) ? DType::kF32 : DType::kI64))};
}

// The mean of nothing is NaN in every framework. ONNX leaves it open, and ONNX Runtime gives 0. If an axis that is
// kept makes the input empty, the mean is empty too.
Legalised mean_of_nothing(Builder& b, const Call& call, const Node& node, Corners& corners) {
  const Value old = node.input(0);
  if (corners.is_from_onnx() || !is_float(old.dtype())) return std::nullopt;
  if (old.has_rank()) {
    const Dims sizes = pick(old.shape(), reduced_axes(call_of(node)).value_or(axis_range(0, old.rank())));
    if (std::ranges::none_of(sizes, [&](const Dim& size) { return corners.may_be_zero(size); })) return std::nullopt;
  }
  const Value mean = b.emit(call)[0];
  const Value x = call.input(0);
  const bool is_static = x.has_rank() && product(x.shape()).is_static();
  const Value count = is_static ? b.op(Op::kSize, {x}) : b.opaque({Op::kSize, {x}}, {Type::of_rank(DType::kI64, 0)})[0];
  return Values{b.where(b.cast(count, DType::kBool), mean, NAN)};
}

}  // namespace

Faults arithmetic_faults() {
  return {
      {"Sign of 16 bits", kShown, {Op::kSign}, sign},
      {"types of exponents", kShown, {Op::kPow}, exponent_type},
      {"mean of nothing", kShown, {Op::kReduceMean}, mean_of_nothing},
  };
}

}  // namespace tensorferry::onnxruntime
