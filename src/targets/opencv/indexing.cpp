// Gathers, scatters, pads and selections.
#include "ops/exact.h"
#include "targets/opencv/faults.h"

namespace tensorferry::opencv {
namespace {

// It reads in front of the data for a negative index, and has no scalar result.
Legalised gather_by_plain_indices(Builder& b, const Call& call, const Node& node, Corners& corners) {
  const Value x = call.input(0);
  Value indices = call.input(1);
  const int64_t first = call.attrs.integer("batch_dims", 0);
  if (corners.facts(node.input(1)).may_be_negative())
    indices = b.mod(indices, b.dims(sublist(x.shape(), first, first + indices.dim(-1).value())));
  if (indices.rank() > 1) return Values{b.op(call.op, {x, indices}, call.attrs)};
  return Values{b.squeeze(b.op(call.op, {x, b.unsqueeze(indices, {0})}, call.attrs), {0})};
}

Legalised gather_from_equal_sizes(Builder& b, const Call& call, const Node&, Corners&) {
  const Value indices = call.input(1);
  const Ints others = other_axes({normalize_axis(call.attrs.integer("axis", 0), indices.rank())}, indices.rank());
  const Dims sizes = pick(indices.shape(), others);
  if (pick(call.input(0).shape(), others) == sizes) return std::nullopt;
  return Values{b.op(call.op, {b.slice(call.input(0), others, Dims(sizes.size(), 0), sizes), indices}, call.attrs)};
}

// Its threads race for a repeated index, so each ScatterND gets no more than it leaves to one thread.
Value scatter_on_one_thread(Builder& b, Value base, Value indices, Value updates, const Attributes& attrs) {
  constexpr int64_t kWorkOfOneThread = 1024;
  const Dim depth = indices.dim(-1);
  const Dims row = sublist(base.shape(), depth.value());
  const Dim count = product(sublist(indices.shape(), 0, -1));
  indices = b.reshape(indices, {count, depth});
  updates = b.reshape(updates, concatenated({count}, row));
  const Dim work = depth + product(row);
  const int64_t run =
      work.is_static() ? std::max<int64_t>(kWorkOfOneThread / std::max<int64_t>(work.value(), 1), 1) : 1;
  if (!scatter_combines(attrs) || provably_less_equal(count, run))
    return b.op(Op::kScatterND, {base, indices, updates}, attrs);
  // A loop must make a trip.
  return b.loop(b.max(b.div(b.dim(count + (run - 1)), run), 1), {}, {base}, [&](Value trip, const Values& carried) {
    const Value start = b.unsqueeze(b.mul(trip, run), {0});
    const Value end = b.add(start, run);
    const Value places = b.op(Op::kSlice, {indices, start, end, b.ints({0})});
    return LoopStep{
        {}, {b.op(Op::kScatterND, {carried[0], places, b.op(Op::kSlice, {updates, start, end, b.ints({0})})}, attrs)}};
  })[0];
}

Legalised scatter_rows_in_order(Builder& b, const Call& call, const Node&, Corners&) {
  if (!scatter_combines(call.attrs) && call.input(1).rank() > 1) return std::nullopt;
  return Values{scatter_on_one_thread(b, call.input(0), call.input(1), call.input(2), call.attrs)};
}

// It also takes no negative axis, and no more updates along the axis than there are places.
Legalised scatter_elements_in_order(Builder& b, const Call& call, const Type&, const Goal& goal) {
  if (goal.opset < first_opset_of_scatter(call.attrs)) return std::nullopt;
  const Value base = call.input(0);
  const Value indices = call.input(1);
  const int64_t axis = normalize_axis(call.attrs.integer("axis", 0), base.rank());
  if (!scatter_combines(call.attrs) && provably_less_equal(indices.dim(axis), base.dim(axis))) {
    if (call.attrs.integer("axis", 0) == axis) return std::nullopt;
    return Values{b.op(call.op, call.inputs, call.attrs.with("axis", axis))};
  }
  Value place = b.dim(0);
  for (int64_t i = 0; i < base.rank(); ++i) {
    const Value size = b.dim(base.dim(i));
    const Value along =
        i == axis ? b.mod(b.cast(indices, DType::kI64), size) : positions_along(b, indices.dim(i), i, base.rank());
    place = b.add(b.mul(place, size), along);
  }
  const Value flat = b.reshape(base, {product(base.shape())});
  const Value places = b.unsqueeze(b.assume(place, indices.shape()), {-1});
  const Attributes attrs = {{"reduction", call.attrs.text("reduction", "none")}};
  return Values{b.reshape(scatter_on_one_thread(b, flat, places, call.input(2), attrs), base.shape())};
}

Legalised pad_axis_by_axis(Builder& b, const Call& call, const Type&, const Goal&) {
  constexpr int64_t kMostPaddedAxes = 5;
  Value x = call.input(0);
  if (!x.has_rank() || x.rank() <= kMostPaddedAxes) return std::nullopt;
  if (call.optional_input(3)) return Values{pad_all_axes(b, call)};
  const Dims pads = b.integers(call.input(1));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim& before = pads[axis];
    const Dim& after = pads[axis + x.rank()];
    if (before == 0 && after == 0) continue;
    Dims shape = x.shape();
    const Value rows = b.reshape(x, {product(sublist(shape, 0, axis)), shape[axis], product(sublist(shape, axis + 1))});
    shape[axis] = shape[axis] + before + after;
    x = b.reshape(b.op(call.op, {rows, b.dims({0, before, 0, 0, after, 0}), call.optional_input(2)}, call.attrs),
                  shape);
  }
  return Values{x};
}

// It reads a size of 0 as that of the operand. Where the data may give one, a tensor of ones is reshaped and cut.
Legalised reshape_to_nothing(Builder& b, const Call& call, const Node& node, Corners&) {
  const auto may_be_zero = [](const Dim& size) {
    return size == 0 || !(size.is_global() || provably_less_equal(1, size));
  };
  const Value y = node.output();
  if (!call.attrs.flag("allowzero") || (y.has_rank() && std::ranges::none_of(y.shape(), may_be_zero)))
    return std::nullopt;
  const Value shape = call.input(1);
  const Value is_zero = b.equal(shape, 0);
  const Value filled = b.where(is_zero, 1, shape);
  const Value is_empty = b.greater(b.reduce(Op::kReduceSum, b.cast(is_zero, DType::kI64), {0}, true), 0);
  const Value missing = b.where(is_empty, b.reduce(Op::kReduceProd, filled, {0}, true), 0);
  const Value flat = b.reshape_to(call.input(0), b.ints({-1}));
  const Value whole = b.op(Op::kReshape, {b.op(Op::kPad, {flat, b.concat({b.ints({0}), missing}, 0)}), filled});
  const Value starts = b.mul(shape, 0);
  return Values{b.op(Op::kSlice, {whole, starts, b.where(is_zero, starts, INT32_MAX)})};
}

// It takes two boxes without area for one. Each gets a place of its own, beyond all others.
Value without_empty_boxes(Builder& b, Value boxes, bool has_centres) {
  const Values sides = b.split(boxes, 2, {1, 1, 1, 1});
  const auto is_flat = [&](size_t i) {
    return has_centres ? b.equal(sides[i + 2], 0) : b.equal(sides[i], sides[i + 2]);
  };
  const Value flat_across = is_flat(0);
  const Value is_empty = b.logical_or(flat_across, is_flat(1));
  const Value sizes = b.pad(b.reshape(b.abs(boxes), {product(boxes.shape())}), {0}, {1}, 1);
  const Value reach = b.reduce(Op::kReduceMax, sizes, {0});
  const auto row = [&](const Floats& values) { return b.constant(Tensor::from_floats(DType::kF32, {4}, values)); };
  const Value serial = b.unsqueeze(b.iota(boxes.dim(1), DType::kF32), {1});
  const Value along = b.add(b.mul(serial, row({1, 0, has_centres ? 0.0 : 1.0, 0})), row({0, 0, 0.5, 0}));
  return b.where(is_empty, b.add(along, b.mul(reach, row({0, 4, 0, has_centres ? 1.0 : 5.0}))), boxes);
}

// Its threshold is 0 by default, and must not be less. Only the order of the scores counts, so their ranks serve. It
// reads a count of 0 as no limit.
Legalised suppress_by_ranks(Builder& b, const Call& call, const Node&, Corners&) {
  enum Input : uint8_t { kBoxes, kScores, kMost, kOverlap, kLeastScore };
  Values inputs = call.inputs;
  inputs.resize(kLeastScore + 1);
  inputs[kMost] = inputs[kMost] ? b.min(inputs[kMost], INT32_MAX) : b.ints({0});
  inputs[kBoxes] = without_empty_boxes(b, b.assume_rank(inputs[kBoxes], 3), call.attrs.flag("center_point_box"));
  const Value zero = b.scalar(0, DType::kF32);
  if (!inputs[kOverlap]) inputs[kOverlap] = zero;
  if (const Value least = inputs[kLeastScore]; !least || !(least.uniform() >= 0.0)) {
    const Value scores = b.assume_rank(inputs[kScores], 3);
    const Value count = b.dims({scores.dim(2)});
    const Value order = b.op_with_outputs(Op::kTopK, 2, {scores, count})[1];
    const Value ranks = b.op_with_outputs(Op::kTopK, 2, {order, count}, {{"largest", 0}})[1];
    const Value keys = b.cast(b.sub(count, ranks), DType::kF32);
    inputs[kScores] = least ? b.where(b.greater(scores, b.reshape(least, {})), keys, 0) : keys;
    inputs[kLeastScore] = zero;
  }
  const Value picked = b.op(call.op, inputs, call.attrs);
  if (inputs[kMost].uniform() > 0.0) return Values{picked};
  const Value end = b.where(b.greater(b.reshape(inputs[kMost], {1}), 0), b.ints({INT32_MAX}), 0);
  return Values{b.op(Op::kSlice, {picked, b.ints({0}), end, b.ints({0})})};
}

}  // namespace

Faults indexing_faults() {
  using enum Op::Id;
  return {
      {"negative indices of GatherND", kShown, {kGatherND}, gather_by_plain_indices},
      {"narrow GatherElements", kShown, {kGatherElements}, gather_from_equal_sizes},
      {"ScatterND races", kShown, {kScatterND}, scatter_rows_in_order},
      {"axis of ScatterElements", kShown, {kScatterElements}, scatter_elements_in_order},
      {"Pad of six axes", kShown, {kPad}, pad_axis_by_axis},
      {"Reshape to a size of 0", kShown, {kReshape}, reshape_to_nothing},
      {"no ReverseSequence", kShown, {kReverseSequence}, reverse_by_gathering},
      {"suppression of negative scores", kShown, {kNonMaxSuppression}, suppress_by_ranks},
  };
}

}  // namespace tensorferry::opencv
