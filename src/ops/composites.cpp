#include "ops/composites.h"

#include "ops/value_facts.h"

namespace tensorferry {
namespace {

bool is_at_most(Value x, double bound) {
  if (const auto number = x.uniform()) return *number <= bound;
  const Facts facts = ValueFacts().of(x);
  return !facts.nan && !facts.plus_infinity && facts.high <= bound;
}

}  // namespace

// Floats of 16 bits are normalized in float32.
Value normalization_by_means(Builder& b, const Call& call) {
  const DType dtype = call.input(0).dtype();
  const Ints& axes = call.attrs.ints("axes");
  Value x = bit_width(dtype) < 32 ? b.cast(call.input(0), DType::kF32) : call.input(0);
  if (call.attrs.flag("centred")) x = b.sub(x, b.reduce(Op::kReduceMean, x, axes, true));
  const Value variance = b.reduce(Op::kReduceMean, b.pow(x, 2), axes, true);
  return b.cast(b.div(x, b.sqrt(b.add(variance, call.attrs.real("epsilon")))), dtype);
}

bool swallows_scores(Value fill) { return is_at_most(fill, -1e30); }

bool leaves_no_weight(Value fill, Value bias) {
  if (!is_at_most(fill, fill.dtype() == DType::kF16 ? -3e4 : -1e9)) return false;
  if (!bias || fill.uniform() == -INFINITY) return true;
  // A padding mask in the bias can push visible scores down to the fill.
  const Facts facts = ValueFacts().of(bias);
  return !facts.minus_infinity && is_at_most(fill, 2 * facts.low);
}

}  // namespace tensorferry
