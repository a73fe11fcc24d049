// Equivalents, at older opsets, of operators whose axes vary, and of those that take a loop to spell out.
#include "recipes/fourier.h"
#include "recipes/scans.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

// For each axis below `rank`, whether `axes` names it.
Value is_named(Builder& b, Value axes, int64_t rank) {
  const Value matches =
      b.equal(b.unsqueeze(b.iota(rank), {1}), b.mod(b.reshape(axes, {-1}), std::max<int64_t>(rank, 1)));
  return b.greater(b.reduce(Op::kReduceSum, b.cast(matches, DType::kI64), {1}), 0);
}

Value without_axes(Builder& b, Value x, Value removed, const Type& result) {
  const Value shape = b.op(Op::kCompress, {b.shape_of(x), b.logical_not(removed)});
  return b.reshape_to(x, result.shape ? b.assume(shape, {std::ssize(*result.shape)}) : shape);
}

Legalised unsqueeze(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  if (goal.opset >= 13 || !varies(call.input(1)) || !result.shape) return std::nullopt;
  const Value is_new = is_named(b, call.input(1), std::ssize(*result.shape));
  const Value old_axes_so_far = b.op(Op::kCumSum, {b.cast(b.logical_not(is_new), DType::kI64), b.dim(0)});
  const Value sizes =
      b.gather(b.concat({b.ints({1}), b.shape_of(call.input(0))}, 0), b.where(is_new, 0, old_axes_so_far));
  return Values{b.reshape_to(call.input(0), sizes)};
}

Legalised squeeze(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  const Value x = call.input(0);
  if (goal.opset >= 13 || !varies(call.optional_input(1)) || !x.has_rank()) return std::nullopt;
  return Values{without_axes(b, x, is_named(b, call.input(1), x.rank()), result)};
}

Value is_reduced(Builder& b, const Call& reduction) {
  const Value axes = reduction.input(1);
  const Value named = is_named(b, axes, reduction.input(0).rank());
  return reduction.attrs.flag("noop_with_empty_axes") ? named
                                                      : b.logical_or(named, b.equal(b.op(Op::kSize, {axes}), 0));
}

Legalised reduce(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  if (goal.opset >= (call.op == Op::kReduceSum ? 13 : 18) || !varies(call.optional_input(1)) ||
      !call.input(0).has_rank())
    return std::nullopt;
  const Value x =
      along_named_axes(b, call, [&](Value part, int64_t axis) { return b.reduce(call.op, part, {axis}, true); });
  return Values{call.attrs.flag("keepdims", true) ? x : without_axes(b, x, is_reduced(b, call), result)};
}

Legalised cumulative_product(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  const auto axis = call.input(1).constant_ints();
  if (goal.opset >= 26 || !axis || axis->size() != 1 || !result.shape) return std::nullopt;
  const auto multiply = [&](Value x, Value y) { return b.mul(x, y); };
  return Values{running_combination(b, call.input(0), axis->front(), call.attrs, b.scalar(1, result.dtype), multiply)};
}

// No two elements of one slice along the axis have the same target, so a loop can combine a slice at a time.
Legalised scatter_with_reduction(Builder& b, const Call& call, const Type&, const Goal& goal) {
  const std::string reduction = call.attrs.text("reduction", "none");
  if (reduction == "none" || goal.opset >= (reduction == "add" || reduction == "mul" ? 16 : 18)) return std::nullopt;
  const Op combine = reduction == "add"   ? Op::kAdd
                     : reduction == "mul" ? Op::kMul
                     : reduction == "max" ? Op::kMax
                                          : Op::kMin;
  const int64_t axis = call.attrs.integer("axis", 0);
  return b.loop(b.gather(b.shape_of(call.input(1)), axis), {}, {call.input(0)}, [&](Value trip, const Values& state) {
    const auto slice = [&](size_t input) { return b.gather(call.input(input), b.unsqueeze(trip, {0}), axis); };
    const Value combined = b.op(combine, {b.op(Op::kGatherElements, {state[0], slice(1)}, {{"axis", axis}}), slice(2)});
    return LoopStep{{}, {b.op(Op::kScatterElements, {state[0], slice(1), combined}, {{"axis", axis}})}};
  });
}

// Equal strings get equal numbers.
Legalised equal_strings(Builder& b, const Call& call, const Type&, const Goal& goal) {
  if (goal.opset >= 19 || call.input(0).dtype() != DType::kString) return std::nullopt;
  const Value both = b.concat({b.reshape(call.input(0), {-1}), b.reshape(call.input(1), {-1})}, 0);
  const Value numbers = b.op_with_outputs(Op::kUnique, 3, {both})[2];
  const Dim count = b.sizes(b.op(Op::kSize, {call.input(0)}))[0];
  return Values{b.equal(b.reshape_to(b.slice_axis(numbers, 0, 0, count), b.shape_of(call.input(0))),
                        b.reshape_to(b.slice_axis(numbers, 0, count, INT64_MAX), b.shape_of(call.input(1))))};
}

Legalised fourier(Builder& b, const Call& call, const Type&, const Goal& goal) {
  return goal.opset < 17 && is_whole_transform(call) ? Legalised(fourier_by_matrix(b, call)) : std::nullopt;
}

}  // namespace

bool is_whole_transform(const Call& call) {
  return call.inputs.size() == 1 && !(call.attrs.flag("inverse") && call.attrs.flag("onesided"));
}

Values fourier_by_matrix(Builder& b, const Call& call) {
  const bool inverse = call.attrs.flag("inverse");
  const bool one_sided = call.attrs.flag("onesided");
  const Value x = call.input(0);
  const Value signal =
      x.dim(-1).value() == 1 ? b.squeeze(x, {-1}) : make_complex(b, b.gather(x, 0, -1), b.gather(x, 1, -1));
  const Transform kind = inverse ? Transform::kInverse : one_sided ? Transform::kOneSided : Transform::kForward;
  const ComplexParts spectrum = parts_of(b, fourier_transform_by_matrix(b, signal, kind));
  return Values{b.stack({spectrum.real, spectrum.imaginary}, -1)};
}

Value along_named_axes(Builder& b, const Call& reduction, const std::function<Value(Value, int64_t)>& reduce) {
  const Value reduced = is_reduced(b, reduction);
  Value x = reduction.input(0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    x = b.if_else(
        b.gather(reduced, axis), [&] { return Values{reduce(x, axis)}; }, [&] { return Values{x}; })[0];
  }
  return x;
}

const LegaliseRules& run_time_operand_rules() {
  static const LegaliseRules rules = {
      {Op::kCumProd, cumulative_product},
      {Op::kDFT, fourier},
      {Op::kEqual, equal_strings},
      {Op::kReduceL1, reduce},
      {Op::kReduceMax, reduce},
      {Op::kReduceMean, reduce},
      {Op::kReduceMin, reduce},
      {Op::kReduceProd, reduce},
      {Op::kReduceSum, reduce},
      {Op::kScatterElements, scatter_with_reduction},
      {Op::kSqueeze, squeeze},
      {Op::kUnsqueeze, unsqueeze},
  };
  return rules;
}

}  // namespace tensorferry
