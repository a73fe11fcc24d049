// Convolutions and their gradients.
#include "frontends/tensorflow/lowerings/tables.h"
#include "frontends/tensorflow/lowerings/window.h"

namespace tensorferry::tf {
namespace {

bool is_depthwise(const SourceOp& op) { return op.op.starts_with("Depthwise"); }

Window window_of(const SourceOp& op, const Layout& layout, const Dims& sizes, const Dims& kernel) {
  const Ints rates = op.attrs.ints("dilations", {});
  return {op.attrs,
          layout,
          sizes,
          kernel,
          layout.spatial(op.attrs.ints("strides"), "strides"),
          rates.empty() ? Ints(sizes.size(), 1) : layout.spatial(rates, "dilations")};
}

struct Filter {
  /// [outputs, inputs of a group, spatial...]
  Value weights;
  int64_t groups;
};

// TensorFlow has [spatial..., inputs, outputs], or [spatial..., channels, multiplier] for a depthwise filter.
Filter filter_of(Builder& b, const SourceOp& op, Value given, const Layout& layout, const Dim& channels) {
  Value w = b.assume_rank(given, layout.rank());
  int64_t groups = 1;
  if (is_depthwise(op)) {
    const Dim count = w.dim(-2).is_static() ? w.dim(-2) : channels;
    if (!count.is_static()) refuse("its number of channels must be known before the model runs");
    groups = count.value();
    w = b.reshape(w, concatenated(sublist(w.shape(), 0, -2), {1, count * w.dim(-1)}));
  } else if (channels.is_static() && w.dim(-2).is_static() && w.dim(-2) != 0) {
    groups = channels.value() / w.dim(-2).value();
  }
  return {b.transpose(w, concatenated({w.rank() - 1, w.rank() - 2}, axis_range(0, w.rank() - 2))), groups};
}

Value convolve(Builder& b, const SourceOp& op, Value given, int64_t spatial_axes) {
  const Layout layout(op.attrs, spatial_axes);
  const Value x = layout.to_onnx(b, given);
  const auto [weights, groups] = filter_of(b, op, op.input(1), layout, x.dim(1));
  const Window window = window_of(op, layout, sublist(x.shape(), 2), sublist(weights.shape(), 2));
  Attributes attrs = window.padded_attributes();
  if (groups != 1) attrs.set("group", groups);
  const Value y = b.op(Op::kConv, {x, weights}, attrs);
  return layout.from_onnx(b, b.assume(y, concatenated({x.dim(0), weights.dim(0)}, window.output_sizes())));
}

// Any further leading axes count as batch.
Value convolve_batches(Builder& b, const SourceOp& op, int64_t spatial_axes) {
  const Value x = op.input(0);
  if (!x.has_rank() || x.rank() <= spatial_axes + 2) return convolve(b, op, x, spatial_axes);
  const Dims batch = sublist(x.shape(), 0, -spatial_axes - 1);
  const Value merged = b.reshape(x, concatenated({product(batch)}, sublist(x.shape(), -spatial_axes - 1)));
  const Value y = convolve(b, op, merged, spatial_axes);
  return b.reshape(y, concatenated(batch, sublist(y.shape(), 1)));
}

template <int64_t SpatialAxes>
Values convolution(Builder& b, const SourceOp& op) {
  return {convolve_batches(b, op, SpatialAxes)};
}

Values convolution_of_any_rank(Builder& b, const SourceOp& op) {
  return {convolve_batches(b, op, op.input(1).rank() - 2)};
}

// Graphs that were optimised for inference have a mirror pad, and perhaps a resize, fused into the convolution.
Values fused_pad_convolution(Builder& b, const SourceOp& op) {
  Value x = op.input(0);
  const Ints strides = Layout(op.attrs, 2).spatial(op.attrs.ints("strides"), "strides");
  for (int64_t i = 0; i < 2 && op.attrs.text("padding") == "SAME"; ++i) {
    // There TensorFlow's fused kernel pads by a negative amount.
    if (strides[i] > 1 && !provably_less_equal(strides[i], size_along(b, op.inputs.back(), i)))
      refuse("its stride may exceed its kernel");
  }
  if (op.op == "FusedResizeAndPadConv2D") {
    x = b.cast(emit(b, "ResizeBilinear", {x, op.input(1)}, {{"align_corners", op.attrs.flag("resize_align_corners")}}),
               x.dtype());
  }
  const Value padded = emit(b, "MirrorPad", {x, op.input(op.inputs.size() - 2)}, op.attrs);
  return {emit(b, "Conv2D", {padded, op.inputs.back()}, op.attrs)};
}

// The result's size comes as an operand, and decides how much of the full transposed convolution is cut off.
template <int64_t SpatialAxes>
Values input_gradient(Builder& b, const SourceOp& op) {
  const Layout layout(op.attrs, SpatialAxes);
  const Value x = layout.to_onnx(b, op.input(2));
  const bool spatial_only = static_length(op.input(0)) == SpatialAxes;
  const Dims given = sizes_from(b, op.input(0), spatial_only ? SpatialAxes : layout.rank());
  Dims sizes = spatial_only ? given : pick(given, layout.spatial_axes());
  const Ints strides = layout.spatial(op.attrs.ints("strides"), "strides");
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (strides[i] == 1 && op.attrs.text("padding") == "SAME" && !sizes[i].is_static()) sizes[i] = x.shape()[i + 2];
  }
  const Dim channels = spatial_only ? Dim::unknown() : given[layout.channel_axis()];
  const auto [weights, groups] = filter_of(b, op, op.input(1), layout, channels);
  const Window window = window_of(op, layout, sizes, sublist(weights.shape(), 2));

  Dims before = window.before;
  Dims after;
  Dims added;
  Dims ends;
  Ints most_added;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Dim excess = (x.shape()[i + 2] - 1) * window.strides[i] + window.reach(i) - sizes[i];
    if (window.same) before[i] = floor_div(max(excess, 0), 2);
    after.push_back(max(excess - before[i], 0));
    added.push_back(max(before[i] - excess, 0));
    ends.push_back(before[i] + sizes[i]);
    most_added.push_back(window.strides[i] - 1);
  }
  Attributes attrs = window.unpadded_attributes();
  if (groups != 1) attrs.set("group", groups);
  const auto pads = static_values(concatenated(before, after));
  const auto output_padding = static_values(added);
  if (pads && output_padding) {
    if (*output_padding != Ints(SpatialAxes, 0)) attrs.set("output_padding", *output_padding);
    return {layout.from_onnx(b, b.op(Op::kConvTranspose, {x, weights}, attrs.with("pads", *pads)))};
  }
  const Value whole = b.op(Op::kConvTranspose, {x, weights}, attrs.with("output_padding", most_added));
  const Value cut = b.slice(whole, axis_range(2, layout.rank()), before, ends);
  return {layout.from_onnx(b, b.assume(cut, concatenated({whole.dim(0), whole.dim(1)}, sizes)))};
}

// Each tap's gradient is the product of what it saw with the gradient of the output.
template <int64_t SpatialAxes>
Values filter_gradient(Builder& b, const SourceOp& op) {
  const Layout layout(op.attrs, SpatialAxes);
  const Value x = layout.to_onnx(b, op.input(0));
  const Value gradient = layout.to_onnx(b, op.input(2));
  const Dims shape = sizes_from(b, op.input(1), layout.rank());
  const Window window = window_of(op, layout, sublist(x.shape(), 2), sublist(shape, 0, SpatialAxes));
  const Dim inputs = is_depthwise(op) ? 1 : shape[SpatialAxes];
  const Dim groups = floor_div(x.dim(1), inputs);
  const Dim outputs = floor_div(gradient.dim(1), groups);
  const Dim places = product(window.output_sizes());
  const Dim taps = product(window.kernel);
  const Value seen = b.reshape(window.patches(b, window.pad(b, x, 0)), {x.dim(0), groups, inputs, places, taps});
  const Value left = b.reshape(b.transpose(seen, {1, 4, 2, 0, 3}), {groups, taps * inputs, x.dim(0) * places});
  const Value by_group = b.transpose(b.reshape(gradient, {x.dim(0), groups, outputs, places}), {1, 0, 3, 2});
  const Value sums = b.matmul(left, b.reshape(by_group, {groups, x.dim(0) * places, outputs}));
  return {b.reshape(b.transpose(sums, {1, 0, 2}), shape)};
}

}  // namespace

LoweringTable convolution_lowerings() {
  return {
      {"Conv", convolution_of_any_rank},
      {"Conv2D", convolution<2>},
      {"Conv2DBackpropFilter", filter_gradient<2>},
      {"Conv2DBackpropInput", input_gradient<2>},
      {"Conv3D", convolution<3>},
      {"Conv3DBackpropFilterV2", filter_gradient<3>},
      {"Conv3DBackpropInputV2", input_gradient<3>},
      {"DepthwiseConv2dNative", convolution<2>},
      {"DepthwiseConv2dNativeBackpropFilter", filter_gradient<2>},
      {"DepthwiseConv2dNativeBackpropInput", input_gradient<2>},
      {"FusedPadConv2D", fused_pad_convolution},
      {"FusedResizeAndPadConv2D", fused_pad_convolution},
  };
}

}  // namespace tensorferry::tf
