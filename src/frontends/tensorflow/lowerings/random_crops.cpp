// Random crops that cover an object.
#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"

namespace tensorferry::tf {
namespace {

// All attempts at once, one in each row.
class Attempts {
 public:
  Attempts(Builder& b, const SourceOp& op)
      : b_(b), op_(op), image_(b.cast(b.slice_axis(b.assume_rank(op.input(0), 1), 0, 0, 2), kReal)) {
    const Values draws = b.split(
        emit(b, "RandomUniform", {b.ints({op.attrs.integer("max_attempts"), 4})}, op.attrs.with("dtype", kReal)), 1,
        {1, 1, 2});
    choose_sizes(draws[0], draws[1]);
    starts_ = b.floor(b.mul(draws[2], b.sub(image_, sizes_)));
  }

  /// [4]: the start and the size of the first crop that will do, or else of the whole image.
  Value first_good_crop() const {
    const Value whole = b_.unsqueeze(b_.pad(image_, {2}, {0}), {0});
    const Value is_good = b_.pad(b_.cast(b_.logical_and(fits_, covers_an_object()), kReal), {0, 0}, {1, 0}, 1);
    const Value first = b_.squeeze(b_.op(Op::kArgMax, {is_good}), {0, 1});
    return b_.gather(b_.concat({b_.concat({starts_, sizes_}, 1), whole}, 0), first);
  }
  Value image() const { return image_; }

 private:
  Value area_of(Value sizes) const { return b_.reduce(Op::kReduceProd, sizes, {-1}, true); }

  // The height is uniform among those that the area allows at the drawn aspect ratio.
  void choose_sizes(Value for_aspect, Value for_height) {
    const Floats aspects = pick(op_.attrs.reals("aspect_ratio_range"), {0, 1});
    const Floats shares = pick(op_.attrs.reals("area_range"), {0, 1});
    const Value aspect = b_.add(b_.mul(for_aspect, aspects[1] - aspects[0]), aspects[0]);
    const Value least = b_.mul(area_of(image_), shares[0]);
    const Value most = b_.mul(area_of(image_), shares[1]);
    const auto height_at = [&](Value area) { return b_.op(Op::kRound, {b_.sqrt(b_.div(area, aspect))}); };
    const auto sizes_at = [&](Value height) {
      return b_.concat({height, b_.op(Op::kRound, {b_.mul(height, aspect)})}, 1);
    };
    const Value at_full_width = b_.floor(b_.div(b_.add(b_.gather(image_, 1), 0.5), aspect));
    const Value highest = b_.min(b_.min(height_at(most), at_full_width), b_.gather(image_, 0));
    const Value lowest = b_.min(height_at(least), highest);
    Value height = b_.add(lowest, b_.floor(b_.mul(for_height, b_.add(b_.sub(highest, lowest), 1))));
    height = b_.add(height, b_.cast(b_.less(area_of(sizes_at(height)), least), kReal));
    sizes_ = sizes_at(b_.sub(height, b_.cast(b_.greater(area_of(sizes_at(height)), most), kReal)));
    const Value inside = b_.greater_equal(b_.reduce(Op::kReduceMin, b_.sub(image_, sizes_), {1}, true), 0);
    fits_ = b_.logical_and(inside, b_.equal(b_.min(b_.max(area_of(sizes_), b_.max(least, 1)), most), area_of(sizes_)));
  }

  // Without boxes, the whole image is the object.
  Value covers_an_object() const {
    const Value given = b_.reshape(op_.input(1), {-1, 4});
    const Value fallback = b_.cast(b_.reshape(b_.ints({0, 0, 1, 1}), {1, 4}), kReal);
    const Value boxes = b_.concat({given, b_.slice_axis(fallback, 0, one_if_positive(given.dim(0)), 1)}, 0);
    const Values corners = b_.split(b_.floor(b_.mul(boxes, b_.concat({image_, image_}, 0))), 1, {2, 2});
    const Value low = b_.max(b_.unsqueeze(starts_, {1}), corners[0]);
    const Value high = b_.min(b_.unsqueeze(b_.add(starts_, sizes_), {1}), corners[1]);
    const Value object = area_of(b_.sub(corners[1], corners[0]));
    const Value share = b_.where(b_.less(object, 1), -1, b_.div(area_of(b_.max(b_.sub(high, low), 0)), object));
    const Value needed = op_.optional_input(2) ? op_.input(2) : b_.scalar(op_.attrs.real("min_object_covered"), kReal);
    return b_.greater_equal(b_.reduce(Op::kReduceMax, share, {1}), needed);
  }

  Builder& b_;
  const SourceOp& op_;
  Value image_, starts_, sizes_, fits_;
};

Values sample_crop(Builder& b, const SourceOp& op) {
  const Attempts attempts(b, op);
  const Values crop = b.split(attempts.first_good_crop(), 0, {2, 2});
  const DType dtype = op.input(0).dtype();
  const Value box = b.concat({b.div(crop[0], attempts.image()), b.div(b.add(crop[0], crop[1]), attempts.image())}, 0);
  return {b.pad(b.cast(crop[0], dtype), {0}, {1}), b.pad(b.cast(crop[1], dtype), {0}, {1}, -1),
          b.reshape(box, {1, 1, 4})};
}

}  // namespace

LoweringTable random_crop_lowerings() {
  return {
      {"SampleDistortedBoundingBox", sample_crop},
      {"SampleDistortedBoundingBoxV2", sample_crop},
  };
}

}  // namespace tensorferry::tf
