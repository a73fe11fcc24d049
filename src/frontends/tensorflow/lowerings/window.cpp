#include "frontends/tensorflow/lowerings/window.h"

namespace tensorferry::tf {

Layout::Layout(const Attributes& attrs, int64_t spatial_axes) : rank_(spatial_axes + 2) {
  const std::string format = attrs.text("data_format", "NHWC");
  if (spatial_axes < 1) refuse("it has no spatial axis");
  if (format == "NCHW_VECT_C") refuse("its data format is {}", format);
  channels_last_ = !format.starts_with("NC") && format != "CHANNELS_FIRST";
}

Value Layout::to_onnx(Builder& b, Value x) const {
  x = b.assume_rank(x, rank_);
  return channels_last_ ? b.transpose(x, to_channels_first(rank_)) : x;
}

Value Layout::from_onnx(Builder& b, Value x) const {
  return channels_last_ ? b.transpose(x, to_channels_last(rank_)) : x;
}

Ints Layout::spatial(const Ints& list, std::string_view what) const {
  if (std::ssize(list) != rank_) refuse("it has {} {} for {} axes", list.size(), what, rank_);
  if (list[0] != 1 || list[channel_axis()] != 1) refuse("its {} span the batch or the channels", what);
  if (*std::min_element(list.begin(), list.end()) < 1) refuse("its {} are not positive", what);
  return pick(list, spatial_axes());
}

Window::Window(const Attributes& attrs, const Layout& layout, Dims input_sizes, Dims kernel_sizes, Ints steps,
               Ints rates)
    : sizes(std::move(input_sizes)),
      kernel(std::move(kernel_sizes)),
      strides(std::move(steps)),
      dilations(std::move(rates)),
      before(sizes.size(), 0),
      after(sizes.size(), 0),
      same(attrs.text("padding") == "SAME") {
  const Ints axes = layout.spatial_axes();
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (same) {
      const Dim last_start = (ceil_div(sizes[i], strides[i]) - 1) * strides[i];
      const Dim total = reach(i) == 1 ? 0 : max(last_start + reach(i) - sizes[i], 0);
      before[i] = floor_div(total, 2);
      after[i] = total - before[i];
    } else if (attrs.text("padding") == "EXPLICIT") {
      const Ints margins = pick(attrs.ints("explicit_paddings"), {2 * axes[i], 2 * axes[i] + 1});
      if (std::min(margins[0], margins[1]) < 0) refuse("its padding is negative");
      before[i] = margins[0];
      after[i] = margins[1];
    }
  }
}

Dims Window::output_sizes() const {
  Dims result;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Dim starts = same ? sizes[i] : sizes[i] + before[i] + after[i] - reach(i) + 1;
    result.push_back(ceil_div(starts, strides[i]));
  }
  return result;
}

Attributes Window::padded_attributes() const {
  const auto pads = static_values(concatenated(before, after));
  return pads ? unpadded_attributes().with("pads", *pads) : unpadded_attributes().with("auto_pad", "SAME_UPPER");
}

Attributes Window::unpadded_attributes() const {
  Attributes attrs = {{"strides", strides}};
  if (element_count(dilations) != 1) attrs.set("dilations", dilations);
  if (const auto known = static_values(kernel)) attrs.set("kernel_shape", *known);
  return attrs;
}

Value Window::pad(Builder& b, Value x, Operand filler) const {
  return b.pad(x, concatenated({0, 0}, before), concatenated({0, 0}, after), filler);
}

Value Window::patches(Builder& b, Value padded) const {
  const Dims outputs = output_sizes();
  const int64_t count = std::ssize(sizes);
  Ints perm = {0, 1};
  for (int64_t i = 0; i < count; ++i) {
    const Value starts = b.mul(positions(b, outputs[i], 1), strides[i]);
    padded = b.gather(padded, b.add(starts, b.mul(b.iota(kernel[i]), dilations[i])), 2 + 2 * i);
    perm.push_back(2 + 2 * i);
  }
  return b.transpose(padded, concatenated(perm, other_axes(perm, padded.rank())));
}

}  // namespace tensorferry::tf
