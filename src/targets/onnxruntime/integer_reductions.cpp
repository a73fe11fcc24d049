// ONNX Runtime sums and multiplies integers along axes in float64, which neither wraps around nor holds 64 bits.
#include "ops/exact.h"
#include "ops/infer.h"
#include "recipes/einsum_terms.h"
#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

bool is_exact_on_integers(const Node& node) { return node.attrs.has(kExact) && is_integer(node.input(0).dtype()); }

// Whether the integers are picked from a shape, so that their product is the size of a tensor.
bool are_sizes(Value x) {
  constexpr int kMostSteps = 4;
  for (int step = 0; step < kMostSteps && !x.elements() && x.producer(); ++step) {
    if (!contains(std::array{Op::kCast, Op::kConcat, Op::kGather, Op::kSlice}, x.producer()->op)) break;
    x = x.producer()->input(0);
  }
  return x.elements() || x.produced_by(Op::kShape);
}

bool sums_stay_small(const Node& sum, Corners& corners) {
  constexpr double kExactInFloat64 = 0x1p53;
  const Facts& total = corners.facts(sum.output());
  const auto highest = static_cast<double>(highest_integer(sum.output().dtype()));
  const bool may_have_wrapped = total.high > highest || (total.high == highest && total.low != 0);
  return are_sizes(sum.input(0)) || (!may_have_wrapped && total.magnitude() <= kExactInFloat64);
}

Value sum_in_halves(Builder& b, const Call& call) {
  constexpr int64_t kHalf = int64_t{1} << 32;
  const auto summed = [&](Value x) { return b.op(call.op, concatenated({x}, sublist(call.inputs, 1)), call.attrs); };
  const Value wide = b.cast(call.input(0), DType::kI64);
  if (bit_width(call.input(0).dtype()) < 64) return summed(wide);
  const Value high = b.div(wide, kHalf);
  const Value low = summed(b.sub(wide, b.mul(high, kHalf)));
  return b.add(b.mul(summed(high), kHalf), low);
}

// Its MatMul stays in integers.
Value sum_by_product(Builder& b, Value x, const Ints& axes, bool keep_dims) {
  const Ints kept = other_axes(axes, x.rank());
  const Dim count = product(pick(x.shape(), axes));
  const Value rows = b.reshape(b.transpose(x, concatenated(kept, axes)), concatenated(pick(x.shape(), kept), {count}));
  const Value sums = b.squeeze(b.matmul(rows, b.full({count, 1}, 1, x.dtype())), {-1});
  return keep_dims ? b.unsqueeze(sums, axes) : sums;
}

Legalised exact_sum(Builder& b, const Call& call, const Node& node, Corners& corners) {
  if (!is_exact_on_integers(node) || sums_stay_small(node, corners)) return std::nullopt;
  const Value x = call.input(0);
  const auto axes = reduced_axes(call);
  if (axes && bit_width(x.dtype()) == 64) return Values{sum_by_product(b, x, *axes, call.attrs.flag("keepdims", true))};
  return Values{b.cast(sum_in_halves(b, call), x.dtype())};
}

// Keeps the axis.
Value product_along(Builder& b, Value x, int64_t axis) {
  const Value ones = b.full_like(b.reduce(Op::kReduceSum, x, {axis}, true), 1);
  return b.loop(b.gather(b.shape_of(x), axis), {}, {ones}, [&](Value i, const Values& state) {
    const Value next = b.mul(state[0], b.gather(x, b.unsqueeze(i, {0}), axis));
    return LoopStep{{}, {ones.has_rank() ? b.assume(next, ones.shape()) : next}};
  })[0];
}

Legalised exact_product(Builder& b, const Call& call, const Node& node, Corners& corners) {
  if (!is_exact_on_integers(node) || are_sizes(node.input(0)) || corners.facts(node.input(0)).magnitude() <= 1)
    return std::nullopt;
  Value x = call.input(0);
  const Value inexact = b.emit(call)[0];
  const Value axes = call.optional_input(1);
  if (inexact.has_rank() && inexact.rank() == 0) {
    x = product_along(b, b.reshape(x, {-1}), 0);
  } else if (!varies(axes)) {
    for (const int64_t axis : x.has_rank() ? *reduced_axes(call) : axes.constant()->ints())
      x = product_along(b, x, axis);
  } else {
    x = along_named_axes(b, call, [&](Value part, int64_t axis) { return product_along(b, part, axis); });
  }
  return Values{b.reshape_to(x, b.shape_of(inexact))};
}

// Its Einsum takes that way for a label that only one operand has.
Legalised exact_einsum(Builder& b, const Call& call, const Node& node, Corners&) {
  auto einsum = is_integer(node.input(0).dtype()) ? Einsum::of(call) : std::nullopt;
  if (!einsum) return std::nullopt;
  for (size_t i = 0; i < einsum->operands.size(); ++i) {
    Labelled& x = einsum->operands[i];
    const std::string needed = einsum->labels_beside(i);
    if (x.labels_among(needed) == x.labels) continue;
    x = diagonal(b, x);
    const std::string kept = x.labels_among(needed);
    x = {sum_by_product(b, x.value, other_axes(x.axes(kept), x.value.rank()), false), kept};
  }
  return Values{einsum->emit(b)};
}

}  // namespace

Faults integer_reduction_faults() {
  return {
      {"integer Einsum", shown_in("1.32"), {Op::kEinsum}, exact_einsum},
      {"integer ReduceProd", shown_in("1.32"), {Op::kReduceProd}, exact_product},
      {"integer ReduceSum", shown_in("1.32"), {Op::kReduceSum}, exact_sum},
  };
}

}  // namespace tensorferry::onnxruntime
