// Softmax and LogSoftmax, from their arithmetic, wherever the maximum and the sum were taken.
#include <cmath>

#include "ops/infer.h"
#include "passes/axis_factors.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

// Sums of 16-bit floats are taken in float32.
Arranged before_moves_and_casts(AxisFactors& factors, const Arranged& given) {
  Arranged x = factors.source_of(given);
  x.value = before_float_casts(x.value);
  return factors.source_of(x);
}

// The reduction that gives `statistic`, which broadcasts against something of this layout.
struct Statistic {
  const Node* reduction;
  Layout layout;

  static std::optional<Statistic> of(AxisFactors& factors, Value statistic, Op op, const Layout& layout) {
    if (statistic.rank() > std::ssize(layout)) return std::nullopt;
    const Arranged source = before_moves_and_casts(factors, AxisFactors::aligned(statistic, layout));
    const Node* reduction = source.value.produced_by(op);
    return reduction ? std::optional(Statistic{reduction, source.layout}) : std::nullopt;
  }

  /// The factors that it runs over, if it reduces `x`, as `operand` holds it, and keeps the others in their places.
  std::optional<Axis> reduced(AxisFactors& factors, Value operand, const Arranged& x) const {
    const auto axes = reduced_axes(call_of(*reduction));
    const auto own = axes ? factors.layout_of(operand, x) : std::nullopt;
    if (!own || factors.flat(pick(*own, other_axes(*axes, operand.rank()))) != factors.flat(layout))
      return std::nullopt;
    return factors.flat(pick(*own, *axes));
  }
};

// JAX leaves the elements that it has set to -inf out of the sum, to which they add nothing anyway.
Value before_needless_mask(Value summed, Value x) {
  const Node* zeroing = summed.produced_by(Op::kWhere);
  const Node* hiding = x.produced_by(Op::kWhere);
  const bool is_needless = zeroing && hiding && zeroing->input(0) == hiding->input(0) &&
                           zeroing->input(2).uniform() == 0.0 && hiding->input(2).uniform() == -INFINITY &&
                           before_float_casts(zeroing->input(1)).produced_by(Op::kExp);
  return is_needless ? zeroing->input(1) : summed;
}

// `result` is made of `shifted` or its exponentials by moves. Without the shift by the maximum the source overflows
// where Softmax does not, so that form stays.
Rewrite normalized_exponentials(Builder& b, Op op, const Node& root, Value sum) {
  AxisFactors factors;
  const Layout layout = factors.of_shape(root.output().shape());
  if (root.input(0).shape() != root.output().shape()) return {};
  Arranged shifted = factors.source_of({root.input(0), layout});
  Value powers = shifted.value;
  if (op == Op::kSoftmax) {
    if (!powers.produced_by(Op::kExp)) return {};
    shifted.value = powers.producer()->input(0);
  }
  const Node* difference = shifted.value.produced_by(Op::kSub);
  const auto total = difference ? Statistic::of(factors, sum, Op::kReduceSum, layout) : std::nullopt;
  if (!total || difference->input(0).shape() != shifted.value.shape()) return {};
  const Arranged x = {difference->input(0), shifted.layout};
  const auto top = Statistic::of(factors, difference->input(1), Op::kReduceMax, x.layout);
  const Value summed = before_needless_mask(total->reduction->input(0), x.value);
  if (op == Op::kLogSoftmax) {
    powers = before_float_casts(summed);
    if (!powers.produced_by(Op::kExp) || powers.producer()->input(0) != shifted.value) return {};
  }
  const auto searched = top ? top->reduced(factors, top->reduction->input(0), x) : std::nullopt;
  const auto added = total->reduced(factors, summed, {powers, x.layout});
  for (int64_t axis = 0; searched && added && axis < x.value.rank(); ++axis) {
    const Axis own = factors.finest(x.layout[axis]);
    if (own.empty() || own != factors.finest(*searched) || own != factors.finest(*added)) continue;
    const Value y = b.op(op, {x.value}, {{"axis", axis == x.value.rank() - 1 ? -1 : axis}});
    return factors.arranged(b, {y, x.layout}, layout);
  }
  return decline("the maximum and the sum are not over one axis");
}

Rewrite fuse_softmax(Builder& b, const Node& quotient) {
  const Node* first = quotient.input(0).producer();
  if (!first || (first->op != Op::kExp && !reshapes_or_transposes(*first))) return {};
  return normalized_exponentials(b, Op::kSoftmax, quotient, quotient.input(1));
}

Rewrite fuse_log_softmax(Builder& b, const Node& difference) {
  const Node* log = difference.input(1).produced_by(Op::kLog);
  return log ? normalized_exponentials(b, Op::kLogSoftmax, difference, log->input(0)) : Rewrite();
}

}  // namespace

RewriteRules softmax_rules() {
  return {{Op::kDiv, "Softmax", fuse_softmax}, {Op::kSub, "LogSoftmax", fuse_log_softmax}};
}

}  // namespace tensorferry
