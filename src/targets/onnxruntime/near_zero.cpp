// Guards for -0 and for tiny numbers, which a division or a logarithm makes large.
#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

// ONNX Runtime's Sigmoid is off by the rounding error of 1, so below about -16 it has no correct digit.
Legalised sigmoid_with_its_tail(Builder& b, const Call& call, const Node& node, Corners& corners) {
  constexpr double kStartOfTail = -4;
  if (!corners.shows_tiny_numbers(node.output()) || corners.facts(node.input(0)).low >= kStartOfTail)
    return std::nullopt;
  const Value x = call.input(0);
  const Value wide = bit_width(x.dtype()) < 32 ? b.cast(x, DType::kF32) : x;
  return Values{b.cast(b.op(Op::kReciprocal, {b.add(b.exp(b.neg(wide)), 1)}), x.dtype())};
}

bool picks_only_positive(const Node& where) {
  const Node* test = where.input(0).produced_by(Op::kGreater);
  return test && test->input(0) == where.input(1) && test->input(1).uniform() >= 0.0;
}

// ONNX Runtime's Where keeps -0 only from its last operand, and only if that is not broadcast. Infinities it keeps.
Legalised select_with_sign(Builder& b, const Call& call, const Node& node, Corners& corners) {
  if (!is_float(node.output().dtype()) || !corners.shows_sign_of_zero(node.output())) return std::nullopt;
  const bool loses_first = corners.facts(node.input(1)).minus_zero && !picks_only_positive(node);
  const bool loses_last =
      corners.facts(node.input(2)).minus_zero && !identical(node.input(2).type(), node.output().type());
  if (!loses_first && !loses_last) return std::nullopt;
  const auto inverse = [&](Value x) { return b.op(Op::kReciprocal, {x}); };
  const Value picked = b.emit(call)[0];
  const Value first = inverse(call.input(1));
  const Value signed_zero = inverse(b.where(call.input(0), first, inverse(call.input(2))));
  return Values{b.where(b.greater(b.abs(picked), 0), picked, signed_zero)};
}

}  // namespace

Faults near_zero_faults() {
  return {
      {"tail of Sigmoid", kShown, {Op::kSigmoid}, sigmoid_with_its_tail},
      {"Where loses -0", kShown, {Op::kWhere}, select_with_sign},
  };
}

}  // namespace tensorferry::onnxruntime
