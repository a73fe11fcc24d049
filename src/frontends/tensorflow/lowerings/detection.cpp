// Non-maximum suppression.
#include "frontends/tensorflow/lowerings/indexing.h"
#include "frontends/tensorflow/lowerings/tables.h"

namespace tensorferry::tf {
namespace {

Value as_threshold(Builder& b, Value x) { return b.reshape(b.cast(x, DType::kF32), {1}); }

// [selected, 3]: batch, class and box.
Value suppress(Builder& b, Value boxes, Value scores, Value most, Value overlap, Value least_score) {
  const Values inputs = {b.cast(boxes, DType::kF32), b.cast(scores, DType::kF32), b.reshape(as_int64(b, most), {1}),
                         as_threshold(b, overlap), least_score ? as_threshold(b, least_score) : Value()};
  return b.assume(b.op(Op::kNonMaxSuppression, inputs), {Dim::unknown(), 3});
}

// The intersection over the union of one box with each. Corners may come in either order.
Value overlaps_with(Builder& b, Value boxes, Value index) {
  const Values corners = b.split(boxes, 1, {2, 2});
  const Value low = b.min(corners[0], corners[1]);
  const Value high = b.max(corners[0], corners[1]);
  const Value areas = b.reduce(Op::kReduceProd, b.sub(high, low), {1});
  const Value sides = b.sub(b.min(high, b.gather(high, index)), b.max(low, b.gather(low, index)));
  const Value shared = b.reduce(Op::kReduceProd, b.max(sides, 0), {1});
  return b.where(b.greater(shared, 0), b.div(shared, b.sub(b.add(areas, b.gather(areas, index)), shared)), 0);
}

// Takes the best box, lets `rescore` lower the others' scores, and repeats. Returns the boxes taken and their scores.
Values select_greedily(Builder& b, Value scores, Value most, Value least_score,
                       const std::function<Value(Value scores, Value taken)>& rescore) {
  const auto padded = [&](Value current) { return b.pad(current, {0}, {1}, -kInfinity); };
  const auto any_left = [&](Value current) {
    return b.greater(b.reduce(Op::kReduceMax, padded(current), {0}), least_score);
  };
  const Value candidates = b.where(b.greater(scores, least_score), scores, -kInfinity);
  const Values taken = b.loop(most, any_left(candidates), {candidates}, [&](Value, const Values& state) {
    const Value best = b.op(Op::kArgMax, {state[0]}, {{"keepdims", 0}});
    const Value rest = b.logical_and(b.not_equal(b.iota(scores.dim(0)), best), b.greater(state[0], least_score));
    const Value next = b.where(rest, rescore(state[0], best), -kInfinity);
    return LoopStep{any_left(next), {next}, {best, b.gather(state[0], best)}};
  });
  return {taken[1], taken[2]};
}

Values select_hard(Builder& b, const SourceOp& op, Value boxes, Value scores) {
  const Value overlap = op.optional_input(3) ? op.input(3) : b.scalar(op.attrs.real("iou_threshold"), DType::kF32);
  const Value selected =
      suppress(b, b.unsqueeze(boxes, {0}), b.unsqueeze(scores, {0, 1}), op.input(2), overlap, op.optional_input(4));
  const Value indices = b.gather(selected, 2, 1);
  return {indices, b.gather(scores, indices)};
}

Values non_max_suppression(Builder& b, const SourceOp& op) {
  const Value boxes = b.assume(op.input(0), {Dim::unknown(), 4});
  const Value scores = b.assume_rank(op.input(1), 1);
  const Value sigma = op.optional_input(5) ? as_scalar(b, op.input(5)) : b.scalar(0, DType::kF32);
  const auto soft = [&] {
    return select_greedily(b, scores, op.input(2), as_scalar(b, op.input(4)), [&](Value current, Value taken) {
      const Value overlaps = overlaps_with(b, boxes, taken);
      const Value lowered = b.mul(current, b.exp(b.mul(b.mul(b.div(-0.5, sigma), overlaps), overlaps)));
      if (!op.attrs.flag("drops_while_soft")) return lowered;  // Only TFLite's form does.
      return b.where(b.greater(overlaps, as_scalar(b, op.input(3))), -kInfinity, lowered);
    });
  };
  Values results = b.if_else(b.greater(sigma, 0), soft, [&] { return select_hard(b, op, boxes, scores); });
  const Value count = number(b, results[0].dim(0), DType::kI32);
  results[0] = b.cast(results[0], DType::kI32);
  if (op.attrs.flag("pad_to_max_output_size")) {
    const Dim most = size_from(b, op.input(2));
    for (Value& result : results) result = b.assume(b.pad(result, {0}, {most - result.dim(0)}), {most});
  }
  return op.op == "NonMaxSuppressionV5" ? Values{results[0], results[1], count} : Values{results[0], count};
}

Values suppress_by_overlaps(Builder& b, const SourceOp& op) {
  const Value overlaps = b.assume_rank(op.input(0), 2);
  const auto rescore = [&](Value current, Value taken) {
    return b.where(b.greater(b.gather(overlaps, taken, 1), as_scalar(b, op.input(3))), -kInfinity, current);
  };
  return {b.cast(select_greedily(b, b.assume_rank(op.input(1), 1), op.input(2), as_scalar(b, op.input(4)), rescore)[0],
                 DType::kI32)};
}

// [batch, classes * boxes]: the scores of the boxes that survive within their class, and -inf for the others.
Value surviving_scores(Builder& b, const SourceOp& op, Value boxes, Value scores) {
  const Dim batch = size_along(b, scores, 0);
  const Dim count = size_along(b, scores, 1);
  const Dim classes = size_along(b, scores, 2);
  Value by_class = b.transpose(scores, {0, 2, 1});
  if (boxes.dim(2) == 1) {
    boxes = b.squeeze(boxes, {2});
  } else {
    boxes = b.reshape(b.broadcast_to(b.transpose(boxes, {0, 2, 1, 3}), {batch, classes, count, 4}),
                      {batch * classes, count, 4});
    by_class = b.reshape(by_class, {batch * classes, 1, count});
  }
  const Value selected = suppress(b, boxes, by_class, op.input(2), op.input(4), op.input(5));
  const Value kept =
      b.op(Op::kScatterND, {b.full_like(by_class, -kInfinity), selected, b.op(Op::kGatherND, {by_class, selected})});
  return b.reshape(kept, {batch, classes * count});
}

// The boxes are [batch, boxes, 1 or classes, 4] and the scores [batch, boxes, classes].
Values combined_suppression(Builder& b, const SourceOp& op) {
  const Value boxes = b.assume(op.input(0), {Dim::unknown(), Dim::unknown(), Dim::unknown(), 4});
  const Value scores = b.assume_rank(op.input(1), 3);
  const Dim count = size_along(b, scores, 1);
  Dim most = size_from(b, op.input(3));
  if (op.attrs.flag("pad_per_class")) most = min(most, size_from(b, op.input(2)) * scores.dim(2));
  const Value survivors = surviving_scores(b, op, boxes, scores);
  const Value padded = b.pad(survivors, {0, 0}, {0, max(most - survivors.dim(1), 0)}, -kInfinity);
  const Values top = b.op_with_outputs(Op::kTopK, 2, {padded, b.dims({most})});
  const Value is_valid = b.greater(top[0], -kInfinity);
  const Value place = b.where(is_valid, top[1], 0);
  const Value classes = b.div(place, b.dim(max(count, 1)));
  Value box = b.mod(place, b.dim(max(count, 1)));
  if (boxes.dim(2) != 1) box = b.add(b.mul(box, b.dim(boxes.dim(2))), b.min(classes, b.dim(boxes.dim(2) - 1)));
  const Value all_boxes = b.reshape(boxes, {boxes.dim(0), boxes.dim(1) * boxes.dim(2), 4});
  const Value at_least_one = b.pad(all_boxes, {0, 0, 0}, {0, 1 - one_if_positive(all_boxes.dim(1)), 0});
  Value taken = b.op(Op::kGatherElements, {at_least_one, b.expand(b.unsqueeze(box, {2}), b.ints({4}))}, {{"axis", 1}});
  if (op.attrs.flag("clip_boxes")) taken = b.clip(taken, 0, 1);
  return {b.where(b.unsqueeze(is_valid, {2}), taken, 0), b.where(is_valid, top[0], 0), b.cast(classes, DType::kF32),
          b.reduce(Op::kReduceSum, b.cast(is_valid, DType::kI32), {1})};
}

}  // namespace

LoweringTable detection_lowerings() {
  return {
      {"CombinedNonMaxSuppression", combined_suppression},
      {"NonMaxSuppression", non_max_suppression},
      {"NonMaxSuppressionV2", non_max_suppression},
      {"NonMaxSuppressionV3", non_max_suppression},
      {"NonMaxSuppressionV4", non_max_suppression},
      {"NonMaxSuppressionV5", non_max_suppression},
      {"NonMaxSuppressionWithOverlaps", suppress_by_overlaps},
  };
}

}  // namespace tensorferry::tf
