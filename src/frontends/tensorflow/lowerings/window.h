// The geometry that convolutions, pools and patches share.
#pragma once

#include "frontends/tensorflow/lowerings/operands.h"

namespace tensorferry::tf {

/// Where a node has its channels. ONNX has them first.
class Layout {
 public:
  Layout(const Attributes& attrs, int64_t spatial_axes);
  int64_t rank() const { return rank_; }
  int64_t channel_axis() const { return channels_last_ ? rank_ - 1 : 1; }
  Ints spatial_axes() const { return channels_last_ ? axis_range(1, rank_ - 1) : axis_range(2, rank_); }
  Value to_onnx(Builder& b, Value x) const;
  Value from_onnx(Builder& b, Value x) const;
  /// The spatial entries of a list with one for each axis. Refuses unless the others are 1.
  Ints spatial(const Ints& list, std::string_view what) const;

 private:
  int64_t rank_;
  bool channels_last_;
};

/// A window that slides over the spatial axes of a channels-first tensor.
struct Window {
  Dims sizes, kernel;
  Ints strides, dilations;
  Dims before, after;
  bool same = false;

  /// Reads `padding` and `explicit_paddings`.
  Window(const Attributes& attrs, const Layout& layout, Dims input_sizes, Dims kernel_sizes, Ints steps, Ints rates);

  Dim reach(size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }
  Dims output_sizes() const;
  /// Strides, dilations and padding as ONNX's attributes.
  Attributes padded_attributes() const;
  /// The same for an input that went through `pad`.
  Attributes unpadded_attributes() const;
  Value pad(Builder& b, Value x, Operand filler) const;
  /// For each output position and each tap, [outputs..., taps...], what the window sees in the padded `x`.
  Value patches(Builder& b, Value padded) const;
};

}  // namespace tensorferry::tf
