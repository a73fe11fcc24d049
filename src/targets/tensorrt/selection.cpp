// Operators that rank, search and scatter.
#include <array>
#include <cmath>

#include "ops/infer.h"
#include "targets/tensorrt/faults.h"
#include "targets/windows.h"

namespace tensorferry::tensorrt {
namespace {

// Sorts each window of the last axis, and takes the places along.
Values sorted_windows(Builder& b, const Values& keys_and_places, int64_t window, const Attributes& attrs) {
  const Dims shape = keys_and_places[0].shape();
  const Dims windows = {shape[0], floor_div(shape[1], window), window};
  const Values sorted =
      b.op_with_outputs(Op::kTopK, 2, {b.reshape(keys_and_places[0], windows), b.ints({window})}, attrs);
  const Value places = b.op(Op::kGatherElements, {b.reshape(keys_and_places[1], windows), sorted[1]}, {{"axis", 2}});
  return {b.reshape(sorted[0], shape), b.reshape(places, shape)};
}

// An odd-even transposition sort of blocks: windows of two blocks, and then those that straddle them.
Legalised long_sort(Builder& b, const Call& call, const Type&, const Goal&) {
  constexpr int64_t kBlock = (kTopKLimit - 1) / 2;
  const auto count = call.input(1).constant_ints();
  if (!count || count->front() < kTopKLimit) return std::nullopt;
  const Value given = call.input(0);
  const int64_t axis = normalize_axis(call.attrs.integer("axis", -1), given.rank());
  const Ints perm = concatenated(other_axes({axis}, given.rank()), {axis});
  const Value x = b.transpose(given, perm);
  const Dim rows = product(sublist(x.shape(), 0, -1));
  const Dim windows = ceil_div(x.dim(-1), 2 * kBlock);
  const Dim padded = windows * 2 * kBlock;
  const bool is_descending = call.attrs.flag("largest", true);
  const Operand last = is_float(x.dtype())
                           ? Operand(is_descending ? -HUGE_VAL : HUGE_VAL)
                           : Operand(is_descending ? lowest_integer(x.dtype()) : highest_integer(x.dtype()));
  const Value keys =
      b.assume(b.pad(b.reshape(x, {rows, x.dim(-1)}), {0, 0}, {0, padded - x.dim(-1)}, last), {rows, padded});
  const Attributes attrs = {{"largest", is_descending}};
  const Values sorted = b.loop(
      b.dim(windows), {}, {keys, b.broadcast_to(b.iota(padded), {rows, padded})}, [&](Value, const Values& carried) {
        Values next = sorted_windows(b, carried, 2 * kBlock, attrs);
        const Dims sizes = {kBlock, padded - 2 * kBlock, kBlock};
        const std::array parts = {b.split(next[0], 1, sizes), b.split(next[1], 1, sizes)};
        const Values middle = sorted_windows(b, {parts[0][1], parts[1][1]}, 2 * kBlock, attrs);
        for (const size_t i : {0, 1})
          next[i] = b.assume(b.concat({parts[i][0], middle[i], parts[i][2]}, 1), {rows, padded});
        return LoopStep{{}, next};
      });
  Values results;
  for (const Value whole : sorted) {
    const Value taken =
        b.reshape(b.slice_axis(whole, 1, 0, count->front()), concatenated(sublist(x.shape(), 0, -1), {count->front()}));
    results.push_back(b.transpose(taken, inverse_permutation(perm)));
  }
  return results;
}

Legalised search_of_vector(Builder& b, const Call& call, const Type&, const Goal&) {
  if (!call.input(0).has_rank() || call.input(0).rank() != 1) return std::nullopt;
  return Values{b.squeeze(b.op(call.op, {b.unsqueeze(call.input(0), {0})}, call.attrs.with("axis", 1)), {0})};
}

// It compares a list of bounds that lacks its axes with all of them.
Legalised slice_with_axes(Builder& b, const Call& call, const Type&, const Goal&) {
  if (call.optional_input(3) || !call.input(1).has_rank() || !call.input(1).dim(0).is_static()) return std::nullopt;
  const Value axes = b.cast(b.ints(axis_range(0, call.input(1).dim(0).value())), call.input(1).dtype());
  return Values{b.op(Op::kSlice, {call.input(0), call.input(1), call.input(2), axes, call.optional_input(4)})};
}

// Its Slice wants its bounds before the model runs, and Gather does not.
Legalised window_by_gather(Builder& b, const Call& call, const Node& node, Corners&) {
  const auto axes = node.output().has_rank() ? sliced_axes(call_of(node)) : std::nullopt;
  const auto is_known = [&](const SlicedAxis& axis) {
    return axis.step == 1 && node.output().dim(axis.axis).is_global();
  };
  if (!axes || !std::ranges::all_of(*axes, is_known) ||
      (!rests_on_data(node.input(1)) && !rests_on_data(node.input(2))))
    return std::nullopt;
  Value x = call.input(0);
  for (size_t i = 0; i < axes->size(); ++i) {
    const int64_t axis = (*axes)[i].axis;
    const Value given = b.cast(b.gather(call.input(1), i), DType::kI64);
    const Value start = b.max(b.where(b.less(given, 0), b.add(given, b.dim(x.dim(axis))), given), 0);
    x = b.gather(x, b.add(b.iota(node.output().dim(axis)), start), axis);
  }
  return Values{x};
}

Legalised pool_without_dilations(Builder& b, const Call& call, const Type& result, const Goal&) {
  if (element_count(call.attrs.ints("dilations", {})) == 1 || call.attrs.flag("ceil_mode")) return std::nullopt;
  if (call.outputs > 1 && call.attrs.flag("storage_order")) return std::nullopt;
  return call.op == Op::kMaxPool ? max_pool_by_taps(b, call) : Values{average_by_sums(b, call, result)};
}

Legalised identity_by_comparing(Builder& b, const Call& call, const Type& result, const Goal&) {
  const Value x = call.input(0);
  if (static_values(x.shape())) return std::nullopt;
  const Value rows = b.unsqueeze(b.add(b.iota(x.dim(0)), call.attrs.integer("k", 0)), {1});
  return Values{b.cast(b.equal(rows, b.iota(x.dim(1))), result.dtype)};
}

Legalised nonzero_of_floats(Builder& b, const Call& call, const Type&, const Goal&) {
  if (is_float(call.input(0).dtype())) return std::nullopt;
  return Values{b.op(call.op, {b.cast(b.cast(call.input(0), DType::kBool), DType::kF32)})};
}

Legalised scatter_by_comparing(Builder& b, const Call& call, const Type&, const Goal&) {
  return scatter_combines(call.attrs) ? Legalised(scatter_without_combining(b, call)) : std::nullopt;
}

}  // namespace

Faults selection_faults() {
  return {
      {"long TopK", kShown, {Op::kTopK}, long_sort},
      {"ArgMax of a vector", kShown, {Op::kArgMax, Op::kArgMin}, search_of_vector},
      {"Slice without axes", kShown, {Op::kSlice}, slice_with_axes},
      {"Slice at a computed place", kShown, {Op::kSlice}, window_by_gather},
      {"dilated pools", kShown, {Op::kAveragePool, Op::kMaxPool}, pool_without_dilations},
      {"EyeLike of any size", kShown, {Op::kEyeLike}, identity_by_comparing},
      {"NonZero of integers", kDocumented, {Op::kNonZero}, nonzero_of_floats},
      {"scatters that combine", kShown, {Op::kScatterElements}, scatter_by_comparing},
  };
}

}  // namespace tensorferry::tensorrt
