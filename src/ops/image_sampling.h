// Reading images at computed positions, in TensorFlow's float32 arithmetic.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// Reads pixels of a [batch, height, width, channels] image at coordinates that broadcast to [images, rows, columns].
class Sampler {
 public:
  /// The pixels are read in the type of `outside`, a scalar.
  Sampler(Builder& b, Value image, Value batch_index, Value outside);

  Value is_inside(Value y, Value x) const;
  /// The coordinates are whole numbers, which are clamped into the image.
  Value read(Value y, Value x) const;
  Value read_or_fill(Value y, Value x) const { return b_.where(is_inside(y, x), read(y, x), outside_); }
  Value interpolate(Value y, Value x, bool fill) const;

 private:
  Builder& b_;
  Dim height_, width_;
  Value pixels_, first_row_, outside_;
};

/// Whether coordinates lie between the first and the last of `size` pixels.
Value is_within_pixels(Builder& b, Value place, const Dim& size);
/// Whole coordinates as int64, clamped into `size` pixels.
Value pixel_index(Builder& b, Value place, const Dim& size);

/// Boxes are cut out of images and resized.
struct Crops {
  /// [batch, height, width, channels]
  Value image;
  /// [boxes, 4]: top, left, bottom and right, from 0 to 1.
  Value boxes;
  /// [boxes]
  Value batch_index;
  /// The rows and columns of each crop.
  Dims size;
  /// For what lies outside the image.
  double filler;

  /// Of a core.CropAndResize.
  static Crops of(const Call& call);
  Dims shape() const { return {boxes.dim(0), size[0], size[1], image.dim(3)}; }
  /// [boxes, size[axis]]: evenly spaced from one edge of each box to the other, or its middle for a size of 1.
  Value coordinates(Builder& b, int64_t axis) const;
  Value sampled(Builder& b, bool nearest) const;
};

}  // namespace tensorferry
