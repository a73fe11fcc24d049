// Sampling images at computed coordinates, and colour spaces.
#include <cfloat>

#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/image_sampling.h"

namespace tensorferry::tf {
namespace {

Values crop_and_resize(Builder& b, const SourceOp& op) {
  const Crops crops = {b.cast(b.assume_rank(op.input(0), 4), kReal), b.assume(op.input(1), {Dim::unknown(), 4}),
                       b.assume_rank(op.input(2), 1), sizes_from(b, op.input(3), 2),
                       op.attrs.real("extrapolation_value")};
  const bool nearest = op.attrs.text("method") == "nearest";
  const auto size = static_values(crops.size);
  if (nearest || !size) return {crops.sampled(b, nearest)};
  return {b.op(Op::kCoreCropAndResize, {crops.image, crops.boxes, crops.batch_index},
               {{"size", *size}, {"filler", crops.filler}})};
}

// Brings a coordinate back into the image. TensorFlow counts the periods of WRAP by one pixel less than it moves.
Value fold_coordinate(Builder& b, Value place, const Dim& size, const std::string& mode) {
  if (mode == "CONSTANT") return place;
  const Value length = number(b, size, kReal);
  const Value last = number(b, size - 1, kReal);
  if (mode == "REFLECT") {
    const Value period = b.mul(length, 2);
    const Value phase = b.sub(place, b.mul(b.floor(b.div(place, period)), period));
    place = b.where(b.less(phase, length), phase, b.sub(b.sub(period, phase), 1));
  } else if (mode == "WRAP") {
    const Value periods = b.floor(b.div(b.abs(place), b.max(last, 1)));
    const Value from_above = b.where(b.greater(place, last), b.sub(place, b.mul(length, periods)), place);
    place = b.where(b.less(place, 0), b.add(place, b.mul(length, b.add(periods, 1))), from_above);
  }
  return b.clip(place, 0, last);
}

Values projective_transform(Builder& b, const SourceOp& op) {
  const Value image = b.assume_rank(op.input(0), 4);
  const Values t = b.split(b.unsqueeze(b.assume_rank(op.input(1), 2), {2}), 1, Dims(8, 1));
  const Dims size = sizes_from(b, op.input(2), 2);
  const bool nearest = op.attrs.text("interpolation") == "NEAREST";
  const Value filler = b.cast(op.optional_input(3) ? as_scalar(b, op.input(3)) : b.scalar(0, kReal), image.dtype());
  const Value outside = nearest ? filler : b.cast(filler, kReal);
  const Sampler sampler(b, image, b.iota(image.dim(0)), outside);
  const auto plane = [&](Value per_column, Value per_row, Operand offset) {
    return b.add(b.add(b.mul(per_column, b.iota(size[1], kReal)), b.mul(per_row, positions(b, size[0], 1, kReal))),
                 offset);
  };
  const Value depth = plane(t[6], t[7], 1);
  const std::string& mode = op.attrs.text("fill_mode");
  const Value x = fold_coordinate(b, b.div(plane(t[0], t[1], t[2]), depth), image.dim(2), mode);
  const Value y = fold_coordinate(b, b.div(plane(t[3], t[4], t[5]), depth), image.dim(1), mode);
  const Value sampled = nearest ? sampler.read_or_fill(round_half_away(b, y), round_half_away(b, x))
                                : sampler.interpolate(y, x, mode == "CONSTANT");
  const Value result = b.cast(b.where(b.unsqueeze(b.equal(depth, 0), {3}), outside, sampled), image.dtype());
  return {b.assume(result, {image.dim(0), size[0], size[1], image.dim(3)})};
}

Values adjust_contrast(Builder& b, const SourceOp& op) {
  const Value x = widened(b, op.input(0));
  const Value mean = b.reduce(Op::kReduceMean, x, {-3, -2}, true);
  return {b.cast(b.add(b.mul(b.sub(x, mean), op.input(1)), mean), op.input(0).dtype())};
}

Value by_channel(Builder& b, const Floats& values, Value like) {
  return b.constant(Tensor::from_floats(like.dtype(), {3}, values));
}

// Each part keeps a last axis of size 1.
struct Colour {
  Value rgb, value, chroma;

  Colour(Builder& b, Value given)
      : rgb(widened(b, given)),
        value(b.reduce(Op::kReduceMax, rgb, {-1}, true)),
        chroma(b.sub(value, b.reduce(Op::kReduceMin, rgb, {-1}, true))) {}

  /// Not 0, which only a grey has.
  Value chroma_as_divisor(Builder& b) const {
    return b.max(chroma, rgb.dtype() == DType::kF64 ? DBL_MIN : double{FLT_MIN});
  }

  /// In sixths of a turn, from -1 to 5: that of the largest channel, moved by the difference of the others.
  Value hue(Builder& b) const {
    const Value differences = b.sub(b.gather(rgb, b.ints({1, 2, 0}), -1), b.gather(rgb, b.ints({2, 0, 1}), -1));
    const Value hues = b.add(b.div(differences, chroma_as_divisor(b)), by_channel(b, {0, 2, 4}, rgb));
    const Value largest = b.op(Op::kArgMax, {rgb}, {{"axis", rgb.has_rank() ? rgb.rank() - 1 : -1}});
    return b.op(Op::kGatherElements, {hues, largest}, {{"axis", -1}});
  }
};

Value rgb_to_hsv(Builder& b, Value rgb) {
  const Colour colour(b, rgb);
  const Value turns = b.div(colour.hue(b), 6);
  const Value saturation = b.where(b.greater(colour.value, 0), b.div(colour.chroma, colour.value), 0);
  return b.cast(b.concat({b.sub(turns, b.floor(turns)), saturation, colour.value}, -1), rgb.dtype());
}

// Each channel falls short of the value by up to the chroma, as the hue moves away from its own.
Value hsv_to_rgb(Builder& b, Value hsv) {
  const Values c = b.split(widened(b, hsv), -1, {1, 1, 1});
  const Value distance = b.abs(b.sub(b.mul(c[0], 6), by_channel(b, {3, 2, 4}, c[0])));
  const Value shortfall = b.add(b.mul(distance, by_channel(b, {-1, 1, 1}, c[0])), by_channel(b, {2, -1, -1}, c[0]));
  return b.cast(b.sub(c[2], b.mul(b.mul(c[1], c[2]), b.clip(shortfall, 0, 1))), hsv.dtype());
}

// The same, with the distance measured around the circle.
Value adjust_hue(Builder& b, Value rgb, Value turns) {
  const Colour colour(b, rgb);
  const Value away = b.add(b.div(b.sub(colour.hue(b), by_channel(b, {0, 2, 4}, colour.rgb)), 6), turns);
  const Value shortfall = b.clip(b.sub(b.mul(b.abs(b.sub(away, b.op(Op::kRound, {away}))), 6), 1), 0, 1);
  return b.cast(b.sub(colour.value, b.mul(colour.chroma, shortfall)), rgb.dtype());
}

// Scales what each channel falls short of the value by, until the least one is 0.
Value adjust_saturation(Builder& b, Value rgb, Value factor) {
  const Colour colour(b, rgb);
  const Value scale = b.max(b.min(b.div(colour.value, colour.chroma_as_divisor(b)), factor), 0);
  return b.cast(b.sub(colour.value, b.mul(b.sub(colour.value, colour.rgb), scale)), rgb.dtype());
}

}  // namespace

LoweringTable image_lowerings() {
  return {
      {"AdjustContrastv2", adjust_contrast},
      {"AdjustHue", binary<adjust_hue>},
      {"AdjustSaturation", binary<adjust_saturation>},
      {"CropAndResize", crop_and_resize},
      {"HSVToRGB", unary<hsv_to_rgb>},
      {"ImageProjectiveTransformV2", projective_transform},
      {"ImageProjectiveTransformV3", projective_transform},
      {"RGBToHSV", unary<rgb_to_hsv>},
  };
}

}  // namespace tensorferry::tf
