// Decoding and scoring label sequences.
#include "frontends/tensorflow/lowerings/indexing.h"
#include "frontends/tensorflow/lowerings/tables.h"

namespace tensorferry::tf {
namespace {

// The logits are [time, batch, classes]; the result is a sparse [batch, longest] tensor and the negated scores.
Values ctc_greedy_decoder(Builder& b, const SourceOp& op) {
  const Value logits = b.transpose(b.assume_rank(op.input(0), 3), {1, 0, 2});
  const int64_t blank = op.attrs.integer("blank_index");
  const Value best = b.op(Op::kArgMax, {logits}, {{"axis", 2}, {"keepdims", 0}});
  const Value is_running = b.less(b.iota(logits.dim(1)), b.unsqueeze(as_int64(b, b.assume_rank(op.input(1), 1)), {1}));
  Value kept = b.logical_and(is_running, b.not_equal(best, b.dim(blank < 0 ? logits.dim(2) + blank : blank)));
  if (op.attrs.flag("merge_repeated")) {
    kept = b.logical_and(kept, b.not_equal(best, b.slice_axis(b.pad(best, {0, 1}, {0, 0}, -1), 1, 0, -1)));
  }
  const Value score =
      b.reduce(Op::kReduceSum, b.where(is_running, b.reduce(Op::kReduceMax, logits, {2}), 0), {1}, true);
  return concatenated(compacted_rows(b, best, kept), {b.neg(score)});
}

// Finite, so that sums of impossible paths stay numbers.
constexpr double kImpossible = -1e30;

// The forward algorithm over the labels with a blank around each. A path may stay, step, or skip a blank between two
// different labels. The gradient, which is the second output, is not computed.
Values ctc_loss(Builder& b, const SourceOp& op) {
  if (op.attrs.flag("preprocess_collapse_repeated") || !op.attrs.flag("ctc_merge_repeated")) {
    refuse("it treats repeated labels in another way than by default");
  }
  const Value scores = emit(b, "LogSoftmax", {b.assume_rank(op.input(0), 3)});
  const Value places = b.assume(op.input(1), {Dim::unknown(), 2});
  const Value steps = b.unsqueeze(as_int64(b, b.assume_rank(op.input(3), 1)), {1});
  const Dims shape = {scores.dim(1), count_covering(b, b.gather(places, 1, 1)) * 2 + 1};
  const Value labels =
      b.op(Op::kScatterND, {b.broadcast_to(b.dim(scores.dim(2) - 1), shape),
                            b.add(b.mul(places, b.ints({1, 2})), b.ints({0, 1})), as_int64(b, op.input(2))});
  const auto earlier = [&](Value x, int64_t distance, Operand filler) {
    return b.assume(b.slice_axis(b.pad(x, {0, distance}, {0, 0}, filler), 1, 0, shape[1]), shape);
  };
  const Value may_skip = b.not_equal(labels, earlier(labels, 2, -1));
  const Value start = b.pad(b.full({shape[0], 1}, 0, scores.dtype()), {0, 0}, {0, shape[1] - 1}, kImpossible);
  const Value paths = b.loop(b.dim(scores.dim(0)), {}, {start}, [&](Value t, const Values& state) {
    const Value skipping = b.where(may_skip, earlier(state[0], 2, kImpossible), kImpossible);
    const Value arriving =
        b.reduce(Op::kReduceLogSumExp, b.stack({state[0], earlier(state[0], 1, kImpossible), skipping}, 2), {2});
    const Value next = b.add(arriving, b.op(Op::kGatherElements, {b.gather(scores, t), labels}, {{"axis", 1}}));
    return LoopStep{{}, {b.assume(b.where(b.less(t, steps), next, state[0]), shape)}};
  })[0];
  const Value last = b.unsqueeze(b.mul(occurrences(b, b.gather(places, 0, 1), shape[0]), 2), {1});
  const auto at_last = [&](Value x) { return b.op(Op::kGatherElements, {x, last}, {{"axis", 1}}); };
  const Value total =
      b.reduce(Op::kReduceLogSumExp, b.concat({at_last(paths), at_last(earlier(paths, 1, kImpossible))}, 1), {1}, true);
  // TensorFlow gives 0 for an entry that it skips, as it has no steps or more labels than steps.
  const Value is_skipped = b.logical_or(b.equal(steps, 0), b.greater(last, b.mul(steps, 2)));
  return {b.squeeze(b.where(is_skipped, 0, b.where(b.less(total, kImpossible / 2), kInfinity, b.neg(total))), {1})};
}

// Follows each beam back through its parents. All is [time, batch, beams], and the end token fills what lies beyond a
// sequence's length or its first end token.
Values gather_tree(Builder& b, const SourceOp& op) {
  const Value ids = b.assume_rank(op.input(0), 3);
  const Value parents = as_int64(b, b.assume_rank(op.input(1), 3));
  const Value lengths = b.unsqueeze(as_int64(b, b.assume_rank(op.input(2), 1)), {1});
  const Value end = as_scalar(b, op.input(3));
  const Value start = b.broadcast_to(b.iota(ids.dim(2)), sublist(ids.shape(), 1));
  const Value backward = b.loop(b.dim(ids.dim(0)), {}, {start}, [&](Value trip, const Values& beams) {
    const Value time = b.sub(b.dim(ids.dim(0) - 1), trip);
    const auto step = [&](Value table, Value otherwise) {
      const Value taken = b.op(Op::kGatherElements, {b.gather(table, time), beams[0]}, {{"axis", 1}});
      return b.where(b.less(time, lengths), taken, otherwise);
    };
    return LoopStep{{}, {step(parents, beams[0])}, {step(ids, end)}};
  })[1];
  const Value tokens = b.reverse(b.reshape(backward, ids.shape()), {0});
  const Value ends_so_far = b.op(Op::kCumSum, {as_int64(b, b.equal(tokens, end)), b.dim(0)});
  return {b.where(b.greater(ends_so_far, 0), end, tokens)};
}

}  // namespace

LoweringTable sequence_lowerings() {
  return {
      {"Addons>GatherTree", gather_tree},
      {"CTCGreedyDecoder", ctc_greedy_decoder},
      {"CTCLoss", ctc_loss},
      {"GatherTree", gather_tree},
  };
}

}  // namespace tensorferry::tf
