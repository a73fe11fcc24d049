// TVM's maxima drop NaN and start from the lowest finite number, its sums of nothing are whatever the memory held, and
// some of its functions lose the digits of tiny results.
#include "ops/infer.h"
#include "ops/operators.h"
#include "ops/rebuild.h"
#include "targets/tvm/faults.h"

namespace tensorferry::tvm {
namespace {

Value is_nan(Builder& b, Value x) { return b.op(Op::kIsNaN, {x}); }

// The importer also stacks the operands of its own.
Value extremum_by_comparing(Builder& b, const Call& call, const Node& node, Corners& corners) {
  Value best = call.input(0);
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    const Value x = call.input(i);
    const Value wins = call.op == Op::kMax ? b.greater(x, best) : b.less(x, best);
    best = b.where(corners.facts(node.input(i)).nan ? b.logical_or(wins, is_nan(b, x)) : wins, x, best);
  }
  return best;
}

Value reduction_with_corners(Builder& b, const Call& call, const Facts& facts) {
  const Value x = call.input(0);
  const auto any = [&](Value flags) {
    const Values operands = concatenated({b.cast(flags, DType::kF32)}, sublist(call.inputs, 1));
    return b.greater(b.op(Op::kReduceMax, operands, {{"keepdims", call.attrs.flag("keepdims", true)}}), 0);
  };
  Call plain = call;
  plain.attrs.erase(kExact);
  Value y = b.emit(plain)[0];
  if (call.op == Op::kReduceMax && facts.minus_infinity) y = b.where(any(b.greater(x, -INFINITY)), y, -INFINITY);
  if (call.op == Op::kReduceMin && facts.plus_infinity) y = b.where(any(b.less(x, INFINITY)), y, INFINITY);
  return facts.nan && call.attrs.has(kExact) ? b.where(any(is_nan(b, x)), NAN, y) : y;
}

Operand result_of_nothing(Op op, DType dtype) {
  if (op == Op::kReduceMin) return is_float(dtype) ? Operand(INFINITY) : Operand(highest_integer(dtype));
  if (op == Op::kReduceMax) return is_float(dtype) ? Operand(-INFINITY) : Operand(lowest_integer(dtype));
  if (op.is(Op::kReduceLogSum, Op::kReduceLogSumExp) && is_float(dtype)) return -INFINITY;
  return op == Op::kReduceProd ? 1 : 0;
}

// The axes of the first operand that are summed over.
Ints axes_that_may_be_empty(const Node& node, Corners& corners) {
  const Value x = node.input(0);
  Ints axes = node.op == Op::kMatMul ? Ints{-1} : reduced_axes(call_of(node)).value_or(Ints());
  std::erase_if(axes, [&](int64_t axis) { return !corners.may_be_zero(x.dim(axis)); });
  return axes;
}

Value with_corners(Builder& b, const Call& call, const Node& node, Corners& corners) {
  using enum Op::Id;
  const Value x = call.input(0);
  const auto facts = [&] { return corners.facts(node.input(0)); };
  if (call.op.is(kMax, kMin) && is_float(x.dtype())) return extremum_by_comparing(b, call, node, corners);
  if (call.op.is(kClip, kElu, kHardSigmoid, kRelu, kSelu, kSign) && is_float(x.dtype()) && facts().nan)
    return b.where(is_nan(b, x), x, b.emit(call)[0]);
  if (call.op == kBitShift && corners.facts(node.input(1)).high >= bit_width(x.dtype()))
    return b.where(b.less(call.input(1), bit_width(x.dtype())), b.emit(call)[0], 0);
  if (!x.has_rank()) return {};
  if (call.op.is(kArgMax, kArgMin) && (facts().infinity() || facts().nan || !is_float(x.dtype()))) {
    // Where nothing beats the number that it starts from, it is one place outside.
    const Value place = b.emit(call)[0];
    const Dim last = x.dim(call.attrs.integer("axis", 0)) - 1;
    return call.attrs.flag("select_last_index") ? b.min(place, b.dim(last)) : b.max(place, 0);
  }
  const bool sums = call.op == kMatMul || (is_reduction(call.op) && call.op != kReduceMean);
  if (!sums || x.dtype() == DType::kBool || (call.op != kMatMul && reduced_axes(call).value_or(Ints()).empty()))
    return {};
  const bool picks = picks_elements(call.op) && is_float(x.dtype());
  const Value y = picks ? reduction_with_corners(b, call, facts()) : b.emit(call)[0];
  const Ints axes = axes_that_may_be_empty(node, corners);
  if (axes.empty()) return y;
  return b.where(b.greater(b.dim(product(pick(x.shape(), axes))), 0), y, result_of_nothing(call.op, x.dtype()));
}

}  // namespace

Model with_special_values(Model model) {
  Corners corners(model, Target{});
  return rebuild(model, [&](Rebuilder& rebuilder, const Node& node, const Values& inputs) -> Legalised {
    const auto is_unusable = [](Value x) { return x && (x.is_blocked() || !x.type().is_defined()); };
    if (inputs.empty() || !inputs[0] || std::ranges::any_of(inputs, is_unusable)) return std::nullopt;
    Builder& b = rebuilder.builder();
    const Value guarded = with_corners(b, {node.op, inputs, node.attrs}, node, corners);
    return guarded ? Legalised(with_shapes_of(b, node, {guarded})) : std::nullopt;
  });
}

Faults special_value_faults() {
  using enum Op::Id;
  constexpr CuredIn kPass = {"special-values"};
  return {
      {"NaN in Max", kShown, {kMax, kMin}, kPass},
      {"NaN in Relu", kShown, {kClip, kElu, kHardSigmoid, kRelu, kSelu, kSign}, kPass},
      {"infinity in ReduceMax", kShown, {kReduceMax, kReduceMin}, kPass},
      {"infinity in ArgMax", kShown, {kArgMax, kArgMin}, kPass},
      {"sum of nothing", kShown, {kMatMul, kReduceSum}, kPass},
      {"long shifts", kShown, {kBitShift}, kPass},
      {"Tanh near 0", kShown, {kAtanh, kTanh}, series_near_zero},
      {"no Expm1", kShown, {kExpm1}, exponential_less_one},
      {"tail of Softplus", kShown, {kSoftplus}, softplus_with_its_tail},
  };
}

}  // namespace tensorferry::tvm
