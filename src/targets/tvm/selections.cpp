// TopK and NonMaxSuppression.
#include <cfloat>

#include "targets/tvm/faults.h"

namespace tensorferry::tvm {
namespace {

// For each element of the last axis, how many come before it in a stable order.
Value ranks_by_comparing(Builder& b, Value x, bool largest) {
  const Value own = b.unsqueeze(x, {-1});
  const Value other = b.unsqueeze(x, {-2});
  const Value place = b.iota(x.dim(-1));
  const Value wins_tie = b.logical_and(b.equal(other, own), b.less(place, b.unsqueeze(place, {1})));
  const Value is_before = b.logical_or(largest ? b.greater(other, own) : b.less(other, own), wins_tie);
  return b.reduce(Op::kReduceSum, b.cast(is_before, DType::kI64), {-1});
}

Value inverse_order(Builder& b, Value order) {
  const Value places = b.broadcast_to(b.iota(order.dim(-1)), order.shape());
  return b.op(Op::kScatterElements, {places, order, places}, {{"axis", -1}});
}

std::optional<int64_t> fixed_bound(const Dim& size) {
  if (size.is_static()) return size.value();
  const Atom* atom = size.as_atom();
  for (const Dim& operand : atom && atom->kind == Atom::Kind::kMin ? atom->operands : Dims()) {
    if (const auto bound = fixed_bound(operand)) return bound;
  }
  return std::nullopt;
}

// At least `k` indices along the last axis. Where nothing bounds them, all pairs are compared.
Value first_in_order(Builder& b, Value x, const Dim& k, bool largest) {
  auto bound = fixed_bound(k);
  if (x.dim(-1).is_static()) bound = std::min(bound.value_or(INT64_MAX), x.dim(-1).value());
  if (!bound) return inverse_order(b, ranks_by_comparing(b, x, largest));
  if (!provably_less_equal(*bound, x.dim(-1))) {
    const DType dtype = x.dtype();
    const Operand last = is_float(dtype) ? Operand(largest ? -INFINITY : INFINITY)
                                         : Operand(largest ? lowest_integer(dtype) : highest_integer(dtype));
    x = b.pad(x, Dims(x.rank(), 0), concatenated(Dims(x.rank() - 1, 0), {*bound}), last);
  }
  return b.op_with_outputs(Op::kTopK, 2, {x, b.ints({*bound})}, {{"largest", largest}})[1];
}

Legalised computed_top_k(Builder& b, const Call& call, const Type&, const Goal& goal) {
  // Before it, the importer takes K for an attribute, and 1 in its absence.
  constexpr int kFirstOpsetReadRightly = 11;
  if (goal.opset < kFirstOpsetReadRightly) refuse_below_opset(kFirstOpsetReadRightly);
  const Value x = call.input(0);
  if (!x.has_rank()) return std::nullopt;
  if (!varies(call.input(1))) {
    if (call.attrs.flag("sorted", true)) return std::nullopt;
    return b.emit({call.op, call.inputs, call.attrs.with("sorted", 1), call.outputs});
  }
  const int64_t axis = normalize_axis(call.attrs.integer("axis", -1), x.rank());
  const Ints to_last = concatenated(other_axes({axis}, x.rank()), {axis});
  const Dim k = b.sizes(call.input(1))[0];
  const Value order = first_in_order(b, b.transpose(x, to_last), k, call.attrs.flag("largest", true));
  const Value places = b.transpose(take_run(b, order, x.rank() - 1, 0, k), inverse_permutation(to_last));
  return Values{b.op(Op::kGatherElements, {x, places}, {{"axis", axis}}), places};
}

namespace suppression {
enum Input : uint8_t { kBoxes, kScores, kMost, kOverlap, kLeastScore };
}

// It suppresses nothing by a score of 0 or less, suppresses at an overlap that equals the threshold, and sets memory
// aside for as many boxes as are allowed.
Values suppress_by_positive_scores(Builder& b, const Call& call) {
  using enum suppression::Input;
  // Of boxes for each class, where the number of boxes varies.
  constexpr int64_t kMostReserved = 1 << 20;
  Value scores = b.assume_rank(call.input(kScores), 3);
  const Dim count = scores.dim(2);
  const auto overlap = call.optional_input(kOverlap) ? call.input(kOverlap).uniform() : 0.0;
  if (!overlap || *overlap >= 1) refuse("TVM needs a constant threshold of overlap, below 1");
  const Value most = call.optional_input(kMost) ? b.reshape(call.input(kMost), {1}) : b.ints({0});
  const bool is_one_list = scores.dim(0) == 1 && scores.dim(1) == 1;
  if (!is_one_list && !(most.uniform() > 0.0)) refuse("TVM needs a constant number of boxes for each class");
  int64_t reserved = count.is_static() ? count.value() : kMostReserved;
  if (const auto bound = fixed_bound(b.integers(most)[0])) reserved = std::min(reserved, *bound);

  Value least = call.optional_input(kLeastScore);
  if (!least || !(least.uniform() >= 0.0)) {
    const Value ranks = count.is_static() ? inverse_order(b, first_in_order(b, scores, count, true))
                                          : ranks_by_comparing(b, scores, true);
    const Value keys = b.cast(b.sub(b.dim(count), ranks), DType::kF32);
    scores = least ? b.where(b.greater(scores, b.reshape(least, {})), keys, 0) : keys;
    least = b.scalar(0, DType::kF32);
  }
  const float just_above = std::max(std::nextafter(static_cast<float>(*overlap), 1.0F), FLT_MIN);
  const Values operands = {call.input(kBoxes), scores, b.ints({std::max<int64_t>(reserved, 1)}),
                           b.scalar(just_above, DType::kF32), least};
  const Value picked = b.op(call.op, operands, call.attrs);
  return {most.uniform() > 0.0 ? picked : b.op(Op::kSlice, {picked, b.ints({0}), b.max(most, 0)})};
}

}  // namespace

Faults selection_faults() {
  return {
      {"computed K", kShown, {Op::kTopK}, computed_top_k},
      {"suppression of negative scores",
       kShown,
       {Op::kNonMaxSuppression},
       BeforeOptimising{[](const Node&) { return true; }, suppress_by_positive_scores}},
  };
}

}  // namespace tensorferry::tvm
