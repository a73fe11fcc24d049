// Pools, patches and morphology, with their gradients.
#include "frontends/tensorflow/lowerings/indexing.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "frontends/tensorflow/lowerings/window.h"

namespace tensorferry::tf {
namespace {

// The V2 operators have these lists as their last two inputs.
Ints kernel_list(const SourceOp& op) {
  return op.attrs.has("ksize") ? op.attrs.ints("ksize") : op.constant_input(op.inputs.size() - 2, "window").ints();
}

Ints stride_list(const SourceOp& op) {
  return op.attrs.has("strides") ? op.attrs.ints("strides") : op.constant_input(op.inputs.size() - 1, "strides").ints();
}

Window pool_window(const SourceOp& op, const Layout& layout, const Dims& sizes) {
  return {op.attrs,
          layout,
          sizes,
          to_dims(layout.spatial(kernel_list(op), "window sizes")),
          layout.spatial(stride_list(op), "strides"),
          Ints(sizes.size(), 1)};
}

Value with_window_shape(Builder& b, Value y, Value x, const Window& window) {
  return b.assume(y, concatenated(sublist(x.shape(), 0, 2), window.output_sizes()));
}

// A window or stride that varies cannot be an attribute, so each axis gathers its windows. An index that is clamped
// into the image repeats an element of the same window.
Value max_pool_by_gathering(Builder& b, const SourceOp& op, const Layout& layout) {
  Value x = b.assume_rank(op.input(0), layout.rank());
  const Dims kernel = sizes_from(b, op.input(1), layout.rank());
  const Dims strides = sizes_from(b, op.input(2), layout.rank());
  const bool same = op.attrs.text("padding") == "SAME";
  const bool is_explicit = op.attrs.text("padding") == "EXPLICIT";
  for (int64_t axis = 1; axis < layout.rank(); ++axis) {
    if (kernel[axis] == 1 && strides[axis] == 1) continue;
    const Dim size = size_along(b, x, axis);
    const Ints margins = is_explicit ? pick(op.attrs.ints("explicit_paddings"), {2 * axis, 2 * axis + 1}) : Ints{0, 0};
    const Dim count = max(ceil_div(same ? size : size + margins[0] + margins[1] - kernel[axis] + 1, strides[axis]), 0);
    const Dim before = same ? floor_div(max((count - 1) * strides[axis] + kernel[axis] - size, 0), 2) : margins[0];
    const Value starts = b.sub(b.mul(positions(b, count, 1), b.dim(strides[axis])), b.dim(before));
    const Value taps = b.clip(b.add(starts, b.iota(kernel[axis])), 0, b.dim(size - 1));
    x = b.reduce(Op::kReduceMax, b.gather(x, taps, axis), {axis + 1});
  }
  return x;
}

template <int64_t SpatialAxes>
Values max_pool(Builder& b, const SourceOp& op) {
  const Layout layout(op.attrs, SpatialAxes);
  if (op.op == "MaxPoolV2" && !(op.input(1).constant() && op.input(2).constant())) {
    return {max_pool_by_gathering(b, op, layout)};
  }
  const bool has_kernel = is_float(op.input(0).dtype()) || bit_width(op.input(0).dtype()) < 64;
  if (!has_kernel || pick(kernel_list(op), {layout.channel_axis()})[0] > 1) {
    const Values operands = {op.input(0), b.ints(kernel_list(op)), b.ints(stride_list(op))};
    return {max_pool_by_gathering(b, SourceOp({op.op, operands, op.attrs}), layout)};
  }
  const Value x = layout.to_onnx(b, op.input(0));
  const Window window = pool_window(op, layout, sublist(x.shape(), 2));
  const Value y = b.op(Op::kMaxPool, {x}, window.padded_attributes());
  return {layout.from_onnx(b, with_window_shape(b, y, x, window))};
}

template <int64_t SpatialAxes>
Values average_pool(Builder& b, const SourceOp& op) {
  const Layout layout(op.attrs, SpatialAxes);
  const Value x = layout.to_onnx(b, op.input(0));
  const Window window = pool_window(op, layout, sublist(x.shape(), 2));
  return {
      layout.from_onnx(b, with_window_shape(b, b.op(Op::kAveragePool, {x}, window.padded_attributes()), x, window))};
}

// For each window of the channels-last `x`, the row-major position within its image of the first largest element,
// times `factor`. A tap that is clamped into the image repeats an element of the same window.
Value winners(Builder& b, const Window& window, Value x, const Dim& factor) {
  const Dims outputs = window.output_sizes();
  const int64_t count = std::ssize(outputs);
  Value places = b.dim(0);
  for (int64_t i = 0; i < count; ++i) {
    const Value starts = b.mul(positions(b, outputs[i], 2 * count - 1 - i), window.strides[i]);
    const Value taps = b.sub(b.add(starts, positions(b, window.kernel[i], count - 1 - i)), b.dim(window.before[i]));
    places = b.add(b.mul(places, b.dim(window.sizes[i])), b.clip(taps, 0, b.dim(window.sizes[i] - 1)));
  }
  places = b.reshape(places, concatenated(outputs, {product(window.kernel)}));
  const Value values = b.gather(b.reshape(x, {x.dim(0), product(window.sizes), x.dim(-1)}), places, 1);
  const Value is_largest = b.equal(values, b.reduce(Op::kReduceMax, values, {-2}, true));
  const Value scaled = b.mul(b.unsqueeze(places, {-1}), b.dim(factor));
  return b.reduce(Op::kReduceMin, b.where(is_largest, scaled, b.slice_axis(scaled, -2, -1, INT64_MAX)), {-2});
}

Values max_pool_with_argmax(Builder& b, const SourceOp& op) {
  const Value x = b.assume_rank(op.input(0), 4);
  const Window window = pool_window(op, Layout(op.attrs, 2), sublist(x.shape(), 1, 3));
  Value offsets = b.iota(x.dim(3));
  if (op.attrs.flag("include_batch_in_index")) {
    offsets = b.add(offsets, b.mul(positions(b, x.dim(0), 3), b.dim(product(sublist(x.shape(), 1)))));
  }
  return {max_pool<2>(b, op)[0], b.cast(b.add(winners(b, window, x, x.dim(3)), offsets), op.attrs.dtype("Targmax"))};
}

template <int64_t SpatialAxes>
Values max_pool_gradient(Builder& b, const SourceOp& op) {
  const Layout layout(op.attrs, SpatialAxes);
  const auto channels_last = [&](Value y) {
    return move_axis(b, b.assume_rank(y, layout.rank()), layout.channel_axis(), -1);
  };
  const Value x = channels_last(op.input(0));
  const Window window = pool_window(op, layout, sublist(x.shape(), 1, -1));
  const Dims by_plane = {x.dim(0), product(window.output_sizes()), x.dim(-1)};
  const Value gradient = b.reshape(widened(b, channels_last(op.input(2))), by_plane);
  const Value zeros = b.full({x.dim(0), product(window.sizes), x.dim(-1)}, 0, gradient.dtype());
  const Value sums = b.op(Op::kScatterElements, {zeros, b.reshape(winners(b, window, x, 1), by_plane), gradient},
                          {{"axis", 1}, {"reduction", "add"}});
  return {move_axis(b, b.reshape(b.cast(sums, x.dtype()), x.shape()), -1, layout.channel_axis())};
}

Values gradient_at_argmax(Builder& b, const SourceOp& op) {
  const Value x = b.assume_rank(op.input(0), 4);
  Value places = as_int64(b, b.assume_rank(op.input(2), 4));
  if (!op.attrs.flag("include_batch_in_index"))
    places = b.add(places, b.mul(positions(b, x.dim(0), 3), b.dim(product(sublist(x.shape(), 1)))));
  const Value zeros = b.full({product(x.shape())}, 0, x.dtype());
  return {b.reshape(scatter_rows(b, zeros, flatten(b, places), flatten(b, op.input(1)), "add"), x.shape())};
}

// Each axis spreads the gradient evenly over the part of each window that lies inside the image.
template <int64_t SpatialAxes>
Values average_pool_gradient(Builder& b, const SourceOp& op) {
  const Layout layout(op.attrs, SpatialAxes);
  const Ints axes = layout.spatial_axes();
  const Window window = pool_window(op, layout, pick(sizes_from(b, op.input(0), layout.rank()), axes));
  Value x = b.assume_rank(op.input(1), layout.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Value starts = b.sub(b.mul(positions(b, x.dim(axes[i]), 1), window.strides[i]), b.dim(window.before[i]));
    const Value offset = b.sub(b.iota(window.sizes[i]), starts);
    const Value inside =
        b.cast(b.logical_and(b.greater(offset, -1), b.less(offset, b.dim(window.kernel[i]))), x.dtype());
    const Value shares = b.div(inside, b.reduce(Op::kReduceSum, inside, {1}, true));
    x = move_axis(b, b.matmul(move_axis(b, x, axes[i], -1), shares), -1, axes[i]);
  }
  return {x};
}

// The result has the taps, then the channels, in its last axis.
template <int64_t SpatialAxes>
Values extract_patches(Builder& b, const SourceOp& op) {
  const Layout layout(op.attrs, SpatialAxes);
  const Value x = layout.to_onnx(b, op.input(0));
  const Window window(op.attrs, layout, sublist(x.shape(), 2),
                      to_dims(layout.spatial(op.attrs.ints("ksizes"), "sizes")),
                      layout.spatial(op.attrs.ints("strides"), "strides"),
                      layout.spatial(op.attrs.ints("rates", Ints(layout.rank(), 1)), "rates"));
  const Value patches = move_axis(b, window.patches(b, window.pad(b, x, 0)), 1, -1);
  const Dim depth = product(window.kernel) * x.dim(1);
  return {b.reshape(patches, concatenated(concatenated({x.dim(0)}, window.output_sizes()), {depth}))};
}

// The largest sum of a pixel and its tap. Taps outside the image do not count.
Values dilation(Builder& b, const SourceOp& op) {
  const Layout layout(op.attrs, 2);
  const Value x = layout.to_onnx(b, op.input(0));
  const Value filter = b.assume_rank(op.input(1), 3);
  const Window window(op.attrs, layout, sublist(x.shape(), 2), sublist(filter.shape(), 0, 2),
                      layout.spatial(op.attrs.ints("strides"), "strides"),
                      layout.spatial(op.attrs.ints("rates"), "rates"));
  const Value least = is_float(x.dtype()) ? b.scalar(-largest_finite(x.dtype()), x.dtype()) : lowest(b, x.dtype());
  const Value taps = b.unsqueeze(b.transpose(filter, {2, 0, 1}), {1, 2});
  Value sums = b.add(window.patches(b, window.pad(b, x, 0)), taps);
  if (window.same) {
    const Value inside = window.pad(b, b.full(concatenated({1, 1}, window.sizes), 1, DType::kBool), 0);
    sums = b.where(window.patches(b, inside), sums, least);
  }
  return {layout.from_onnx(b, b.reduce(Op::kReduceMax, sums, {4, 5}))};
}

}  // namespace

LoweringTable pool_lowerings() {
  return {
      {"AvgPool", average_pool<2>},
      {"AvgPool3D", average_pool<3>},
      {"AvgPool3DGrad", average_pool_gradient<3>},
      {"AvgPoolGrad", average_pool_gradient<2>},
      {"Dilation2D", dilation},
      {"ExtractImagePatches", extract_patches<2>},
      {"ExtractVolumePatches", extract_patches<3>},
      {"MaxPool", max_pool<2>},
      {"MaxPool3D", max_pool<3>},
      {"MaxPool3DGrad", max_pool_gradient<3>},
      {"MaxPoolGrad", max_pool_gradient<2>},
      {"MaxPoolGradV2", max_pool_gradient<2>},
      {"MaxPoolGradWithArgmax", gradient_at_argmax},
      {"MaxPoolV2", max_pool<2>},
      {"MaxPoolWithArgmax", max_pool_with_argmax},
  };
}

}  // namespace tensorferry::tf
