// sort and top_k.
#include <cmath>

#include "frontends/stablehlo/lowerings/common.h"
#include "frontends/stablehlo/lowerings/scalar_function.h"
#include "frontends/stablehlo/lowerings/tables.h"
#include "ops/exact.h"

namespace tensorferry::hlo {
namespace {

Value taken(Builder& b, Value x, Value positions, int64_t axis) {
  return b.op(Op::kGatherElements, {x, positions}, {{"axis", axis}});
}

Values rearranged(Builder& b, Values inputs, Value order, int64_t axis) {
  for (Value& x : inputs) x = taken(b, x, order, axis);
  return inputs;
}

// ONNX's TopK is stable. Returns the values and their positions.
Values first_in_order(Builder& b, Value x, const Dim& count, int64_t axis, bool largest, const Attributes& attrs = {}) {
  Dims shape = x.shape();
  shape[normalize_axis(axis, x.rank())] = count;
  if (contains(shape, 0)) return {b.full(shape, 0, x.dtype()), b.full(shape, 0, DType::kI64)};
  const Value keys = sortable(b, x);
  const Values top =
      b.op_with_outputs(Op::kTopK, 2, {keys, b.dims({count})}, attrs.with("axis", axis).with("largest", largest));
  return {keys == x ? top[0] : taken(b, x, top[1], axis), top[1]};
}

// A comparator takes each input twice in a row.
Values interleaved(const Values& first, const Values& second) {
  Values both;
  for (size_t i = 0; i < first.size(); ++i) both.insert(both.end(), {first[i], second[i]});
  return both;
}

// Whether the comparator orders by input `key` alone, with NaN as the largest value or not ordered at all.
bool orders_by(const ScalarFunction& precedes, const Values& inputs, size_t key, bool descending) {
  Ints groups;
  for (size_t i = 0; i < 2 * inputs.size(); ++i) {
    if (i / 2 != key && precedes.uses_argument(i)) return false;
    groups.push_back(static_cast<int64_t>(i / 2));
  }
  if (!precedes.only_compares(groups)) return false;
  std::vector<Floats> columns(groups.size());
  Floats plain, with_nan;
  for (const double x : probe_values(inputs[key].dtype())) {
    for (const double y : probe_values(inputs[key].dtype())) {
      for (size_t i = 0; i < columns.size(); ++i) columns[i].push_back((i % 2 == 1) == descending ? x : y);
      plain.push_back(x < y);
      with_nan.push_back(x < y || (std::isnan(y) && !std::isnan(x)));
    }
  }
  const auto results = precedes.probe(columns);
  return results && ((*results)[0] == plain || (*results)[0] == with_nan);
}

// TopK does not order NaN. In float64 there is room above infinity for it.
Value without_nan(Builder& b, Value x) {
  constexpr double kAboveFloat32 = 1e300;
  if (!is_float(x.dtype())) return x;
  return b.where(b.op(Op::kIsNaN, {x}), HUGE_VAL, b.min(b.cast(x, DType::kF64), kAboveFloat32));
}

// The stages of a bitonic sorting network: element i meets element i ^ mask, and the lesser goes to the lower place.
// A stage is needed if the axis is longer than its run.
struct Stages {
  Ints masks, runs;

  explicit Stages(const Dim& size) {
    const int64_t longest = size.is_static() ? std::min<int64_t>(size.value(), INT64_MAX / 2) : INT32_MAX;
    for (int64_t run = 1; run < longest; run *= 2) {
      for (int64_t distance = run; distance > 0; distance /= 2) {
        masks.push_back(distance == run ? 2 * run - 1 : distance);
        runs.push_back(run);
      }
    }
  }
};

// The stable order under any comparator.
Value order_by_network(Builder& b, const ScalarFunction& precedes, const Values& inputs, int64_t axis) {
  const Dims shape = inputs[0].shape();
  const int64_t rank = std::ssize(shape);
  const Stages stages(shape[axis]);
  const Value places = b.iota(shape[axis]);
  const auto step = [&](Value trip, const Values& carried) {
    const Value wanted = b.op(Op::kBitwiseXor, {places, b.gather(b.ints(stages.masks), trip)});
    const Value partners = b.where(b.less(wanted, b.dim(shape[axis])), wanted, places);
    const Value own = carried[0];
    const Value other = b.gather(own, partners, axis);
    Values own_keys, other_keys;
    for (const Value x : inputs) {
      own_keys.push_back(taken(b, x, own, axis));
      other_keys.push_back(b.gather(own_keys.back(), partners, axis));
    }
    const Value before = precedes(interleaved(own_keys, other_keys))[0];
    const Value after = precedes(interleaved(other_keys, own_keys))[0];
    const Value goes_first = b.where(b.logical_xor(before, after), before, b.less(own, other));
    const Value is_lower = placed_at(b, b.less(places, partners), {axis}, rank);
    return LoopStep{{}, {b.where(b.logical_xor(goes_first, is_lower), other, own)}};
  };
  const Value needed = b.cast(b.less(b.ints(stages.runs), b.dim(shape[axis])), DType::kI64);
  const Value unsorted = b.broadcast_to(placed_at(b, places, {axis}, rank), shape);
  return b.assume(b.loop(b.reduce(Op::kReduceSum, needed, {0}), {}, {unsorted}, step)[0], shape);
}

Value sorting_order(Builder& b, const ScalarFunction& precedes, const Values& inputs, int64_t axis) {
  for (size_t key = 0; key < inputs.size(); ++key) {
    const Value x = inputs[key];
    for (const bool descending : {false, true}) {
      if (x.dtype() == DType::kF64 || !orders_by(precedes, inputs, key, descending)) continue;
      return first_in_order(b, without_nan(b, x), x.dim(axis), axis, descending)[1];
    }
  }
  return order_by_network(b, precedes, inputs, axis);
}

// The first `count` of the sorted inputs.
Values sorted(Builder& b, const SourceOp& op, const Values& inputs, int64_t axis, const Dim& count) {
  if (contains(inputs[0].shape(), 0) || inputs[0].dim(axis) == 1) return inputs;
  const ScalarFunction precedes(b, op, 0, interleaved(inputs, inputs), 1);
  return rearranged(b, inputs, b.slice_axis(sorting_order(b, precedes, inputs, axis), axis, 0, count), axis);
}

Values sort(Builder& b, const SourceOp& op) {
  const int64_t axis = normalize_axis(op.attrs.integer("dimension", -1), op.input(0).rank());
  if (!op.node().regions().empty()) return sorted(b, op, op.inputs, axis, op.input(0).dim(axis));
  // XlaSort and XlaKeyValueSort have no comparator, and order by their first input.
  const Value keys = op.input(0);
  if (keys.dtype() == DType::kF64) refuse("it sorts float64 without a comparator");
  return rearranged(b, op.inputs, first_in_order(b, without_nan(b, keys), keys.dim(axis), axis, false)[1], axis);
}

// Exact, as on XLA's CPU. The inputs are the operands, their initial values, k if it is symbolic, and then the
// shapes of the results.
Values approximate_top_k(Builder& b, const SourceOp& op) {
  const int64_t axis = normalize_axis(op.attrs.integer("reduction_dim"), op.input(0).rank());
  Dim count = op.node().output().dim(axis);
  if (!count.is_static()) {
    if (!op.attrs.flag("aggregate_to_topk", true)) refuse("the size of its result depends on the platform");
    count = op.attrs.has("top_k") ? Dim(op.attrs.integer("top_k"))
                                  : of_length(b.sizes(op.input(2 * op.outputs)), 1, "counts")[0];
  }
  return sorted(b, op, sublist(op.inputs, 0, static_cast<int64_t>(op.outputs)), axis, count);
}

Values top_k(Builder& b, const SourceOp& op) {
  const Dim count = op.inputs.size() > 1 ? of_length(b.sizes(op.input(1)), 1, "counts")[0] : Dim(op.attrs.integer("k"));
  const Values top = first_in_order(b, op.input(0), count, -1, op.attrs.flag("largest", true), exact());
  return {top[0], b.cast(top[1], result_dtype(op, 1))};
}

}  // namespace

LoweringTable sorting_lowerings() {
  return {
      {"chlo.top_k", top_k},
      {"chlo.topk", top_k},
      {"custom_call.ApproxTopK", approximate_top_k},
      {"custom_call.stablehlo.dynamic_approx_top_k", approximate_top_k},
      {"custom_call.stablehlo.dynamic_top_k", top_k},
      {"sort", sort},
  };
}

}  // namespace tensorferry::hlo
