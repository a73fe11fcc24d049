#include "ops/image_sampling.h"

namespace tensorferry {
namespace {

Value as_coordinate(Builder& b, const Dim& size) { return b.cast(b.dim(size), DType::kF32); }

}  // namespace

Value is_within_pixels(Builder& b, Value place, const Dim& size) {
  return b.equal(b.clip(place, 0, as_coordinate(b, size - 1)), place);
}

// Clamped as an integer, since NaN passes through a float's bounds.
Value pixel_index(Builder& b, Value place, const Dim& size) {
  return b.clip(b.cast(place, DType::kI64), 0, b.dim(size - 1));
}

Sampler::Sampler(Builder& b, Value image, Value batch_index, Value outside)
    : b_(b),
      height_(image.dim(1)),
      width_(image.dim(2)),
      pixels_(b.reshape(b.cast(image, outside.dtype()), {image.dim(0) * height_ * width_, image.dim(3)})),
      first_row_(b.mul(b.unsqueeze(b.cast(batch_index, DType::kI64), {1, 2}), b.dim(height_))),
      outside_(outside) {}

Value Sampler::is_inside(Value y, Value x) const {
  return b_.unsqueeze(b_.logical_and(is_within_pixels(b_, y, height_), is_within_pixels(b_, x, width_)), {3});
}

Value Sampler::read(Value y, Value x) const {
  const Value row = b_.add(first_row_, pixel_index(b_, y, height_));
  return b_.gather(pixels_, b_.add(b_.mul(row, b_.dim(width_)), pixel_index(b_, x, width_)));
}

Value Sampler::interpolate(Value y, Value x, bool fill) const {
  const auto mix = [&](Value place, const std::function<Value(Value)>& at) {
    const Value low = b_.floor(place);
    const Value first = at(low);
    const Value share = b_.cast(b_.unsqueeze(b_.sub(place, low), {3}), first.dtype());
    return b_.add(first, b_.mul(b_.sub(at(b_.op(Op::kCeil, {place})), first), share));
  };
  return mix(y, [&](Value row) {
    return mix(x, [&](Value column) { return fill ? read_or_fill(row, column) : read(row, column); });
  });
}

Crops Crops::of(const Call& call) {
  return {call.input(0), call.input(1), call.input(2), to_dims(call.attrs.ints("size")), call.attrs.real("filler")};
}

Value Crops::coordinates(Builder& b, int64_t axis) const {
  const Dim& count = size[axis];
  const Value first = b.slice_axis(boxes, 1, axis, axis + 1);
  const Value last = b.slice_axis(boxes, 1, axis + 2, axis + 3);
  const Value extent = as_coordinate(b, image.dim(axis + 1) - 1);
  const Value step = b.div(b.mul(b.sub(last, first), extent), as_coordinate(b, max(count - 1, 1)));
  const Value spaced = b.add(b.mul(first, extent), b.mul(b.iota(count, DType::kF32), step));
  return b.where(b.greater(b.dim(count), 1), spaced, b.mul(b.mul(b.add(first, last), 0.5), extent));
}

Value Crops::sampled(Builder& b, bool nearest) const {
  const Value outside = b.scalar(filler, DType::kF32);
  const Sampler sampler(b, image, batch_index, outside);
  const Value y = b.unsqueeze(coordinates(b, 0), {2});
  const Value x = b.unsqueeze(coordinates(b, 1), {1});
  const Value crops =
      nearest ? sampler.read(b.floor(b.add(y, 0.5)), b.floor(b.add(x, 0.5))) : sampler.interpolate(y, x, false);
  return b.assume(b.where(sampler.is_inside(y, x), crops, outside), shape());
}

}  // namespace tensorferry
