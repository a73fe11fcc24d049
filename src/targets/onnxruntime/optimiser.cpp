// What ONNX Runtime's own rewrites get wrong.
#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

// Its optimiser turns (1 / x) * y into y / x, even for integers.
Legalised integer_reciprocal(Builder& b, const Call& call, const Type& result, const Goal&) {
  if (!is_integer(result.dtype) || call.input(0).uniform() != 1.0 || product(call.input(0).shape()) != 1)
    return std::nullopt;
  const Value x = call.input(1);
  return Values{b.where(b.equal(b.abs(x), call.input(0)), x, 0)};
}

// It moves a Transpose through a Pad without looking at its axes.
Legalised pad_without_axes(Builder& b, const Call& call, const Type&, const Goal&) {
  const Value axes = call.optional_input(3);
  return axes && axes.constant() && call.input(0).has_rank() ? Legalised(Values{pad_all_axes(b, call)}) : std::nullopt;
}

}  // namespace

Faults optimiser_faults() {
  return {
      {"reciprocal of integers", kShown, {Op::kDiv}, integer_reciprocal},
      {"Transpose through Pad", kShown, {Op::kPad}, pad_without_axes},
  };
}

}  // namespace tensorferry::onnxruntime
