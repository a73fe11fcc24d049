// Convolutions, pools, dense layers and resizing.
#include "frontends/tflite/dynamic_range.h"
#include "frontends/tflite/lowerings/tables.h"

namespace tensorferry::tflite {
namespace {

// The attribute of each spatial axis, between ones for the batch and the channels.
Ints per_axis(const SourceOp& op, std::string_view stem) {
  Ints values = {1};
  for (const char axis : std::string_view(op.op.starts_with("CONV_3D") ? "dhw" : "hw")) {
    values.push_back(op.attrs.integer(fmt::format("{}_{}", stem, axis), 1));
    if (values.back() < 1) refuse("its {} is {}", stem, values.back());
  }
  return concatenated(values, {1});
}

Attributes window_of(const SourceOp& op) {
  return {{"padding", op.attrs.flag("valid") ? "VALID" : "SAME"},
          {"strides", per_axis(op, "stride")},
          {"dilations", per_axis(op, "dilation")}};
}

// The stored weights take ONNX's layout, and TensorFlow's is put on top, for its lowering to cancel.
Value filter_of(Builder& b, Value weights, const Ints& to_onnx) {
  return b.transpose(transpose_weights(b, weights, to_onnx), {2, 3, 1, 0});
}

// An input without a scale beside quantized weights has no meaning in real numbers.
Value real_data(Value x) {
  if (!is_float(x.dtype())) refuse("its input is {} without a scale", name_of(x.dtype()));
  return x;
}

Value image_input(Builder& b, const SourceOp& op, size_t index) {
  constexpr int64_t kAxesOfOneImage = 3;
  return rounded_input(b, op, real_data(op.input(index)), kAxesOfOneImage);
}

Values conv_2d(Builder& b, const SourceOp& op) {
  const Value filter = filter_of(b, op.input(1), {0, 3, 1, 2});
  return {add_bias(b, tf::emit(b, "Conv2D", {image_input(b, op, 0), filter}, window_of(op)), op.optional_input(2))};
}

// A convolution with one group for each channel. Old files have wrong multipliers, so the shapes come first.
Values depthwise_conv_2d(Builder& b, const SourceOp& op) {
  const Value filter = filter_of(b, op.input(1), {3, 0, 1, 2});
  Value x = b.assume_rank(image_input(b, op, 0), 4);
  if (!x.dim(3).is_static()) {
    const Dim channels = floor_div(filter.dim(3), std::max<int64_t>(op.attrs.integer("multiplier"), 1));
    x = b.reshape(x, concatenated(sublist(x.shape(), 0, 3), {channels}));
  }
  return {add_bias(b, tf::emit(b, "Conv2D", {x, filter}, window_of(op)), op.optional_input(2))};
}

Values transpose_conv(Builder& b, const SourceOp& op) {
  const Values inputs = {op.input(0), filter_of(b, op.input(1), {3, 0, 1, 2}), image_input(b, op, 2)};
  return {add_bias(b, tf::emit(b, "Conv2DBackpropInput", inputs, window_of(op)), op.optional_input(3))};
}

Values conv_3d(Builder& b, const SourceOp& op) {
  return {add_bias(b, tf::emit(b, "Conv3D", {op.input(0), op.input(1)}, window_of(op)), op.optional_input(2))};
}

Values conv_3d_transpose(Builder& b, const SourceOp& op) {
  const auto [shape, filter, x] = op.first<3>();
  return {add_bias(b, tf::emit(b, "Conv3DBackpropInputV2", {shape, filter, x}, window_of(op)), op.optional_input(3))};
}

Value pool(Builder& b, const SourceOp& op, std::string_view name, Value x) {
  return tf::emit(b, name, {x}, window_of(op).with("ksize", per_axis(op, "filter")));
}

Values max_pool(Builder& b, const SourceOp& op) { return {pool(b, op, "MaxPool", op.input(0))}; }

// The mean of an even number of levels can lie halfway between two, and the kernel rounds that away from level 0. A
// nudge of less than the distance between two such means does the same.
Values average_pool(Builder& b, const SourceOp& op) {
  const Value means = pool(b, op, "AvgPool", op.input(0));
  const auto stored = quantized_source(op.input(0));
  const int64_t window = element_count(per_axis(op, "filter"));
  const bool may_tie = window % 2 == 0 || (window > 1 && !op.attrs.flag("valid"));
  if (!stored || !stored->quantization.is_per_tensor() || !may_tie) return {means};
  const double nudge = stored->quantization.scale.floats()[0] / (4 * static_cast<double>(window));
  if (is_unsigned(stored->integers.dtype())) return {b.add(means, nudge)};
  return {b.add(means, b.mul(b.op(Op::kSign, {b.sub(means, stored->quantization.real(0))}), nudge))};
}

Values l2_pool(Builder& b, const SourceOp& op) {
  return {b.sqrt(pool(b, op, "AvgPool", b.mul(op.input(0), op.input(0))))};
}

// The input is any run of rows. Only Gemm takes a bias, so only it becomes one integer kernel.
Values fully_connected(Builder& b, const SourceOp& op) {
  if (op.attrs.flag("shuffled")) refuse("its weights are shuffled for one processor");
  const Value x = real_data(op.input(0));
  const Value weights = b.assume_rank(op.input(1), 2);
  const Value bias = op.optional_input(2);
  const bool keep_dims = op.attrs.flag("keep_dims");
  const auto rows = [&] {
    const auto count = x.has_rank() ? exact_div(product(x.shape()), weights.dim(1)) : std::nullopt;
    return b.reshape(x, {count.value_or(-1), weights.dim(1)});
  };
  const auto stored = quantized_source(weights);
  const bool is_integer_layer = stored && quantized_source(x) && bias;
  if (is_integer_layer || (stored && stored->quantization.block_size)) {
    const Value y = b.op(Op::kGemm, {rounded_input(b, op, rows()), weights, bias}, {{"transB", 1}});
    return {keep_dims ? b.reshape(y, concatenated(sublist(x.shape(), 0, -1), {weights.dim(0)})) : y};
  }
  return {add_bias(b, rounded_product(b, op, keep_dims ? x : rows(), transpose_weights(b, weights, {1, 0})), bias)};
}

// Integers without a scale are multiplied in the wider type of the result.
Values batch_matmul(Builder& b, const SourceOp& op) {
  const DType dtype = is_float(op.input(0).dtype()) ? op.input(0).dtype() : declared_dtype(op);
  auto [x, y] = op.first<2>();
  Attributes attrs = op.attrs.with("Tout", dtype);
  if (op.attrs.has("input_rounding") && op.attrs.flag("adj_x") && x.rank() >= 2) {
    x = b.transpose(x, concatenated(axis_range(0, x.rank() - 2), {x.rank() - 1, x.rank() - 2}));
    attrs.set("adj_x", false);
  }
  if (op.attrs.has("input_rounding") && x.rank() >= 2 && y.rank() == 2)
    return {rounded_product(b, op, x, op.attrs.flag("adj_y") ? transpose_weights(b, y, {1, 0}) : y)};
  return {tf::emit(b, "BatchMatMulV3", {rounded_input(b, op, x), y}, attrs)};
}

// TensorFlow's result is always float32, and TFLite's has the type of the input.
Values resize_bilinear(Builder& b, const SourceOp& op) {
  return {b.cast(tf::emit(b, "ResizeBilinear", {real_data(op.input(0)), op.input(1)}, op.attrs), op.input(0).dtype())};
}

}  // namespace

Value add_bias(Builder& b, Value y, Value bias) {
  if (!bias || bias.uniform() == 0 || (bias.constant() && bias.constant()->count() == 0)) return y;
  const Node* back = y.produced_by(Op::kTranspose);
  const Node* conv =
      back && back->attrs.ints("perm") == to_channels_last(y.rank()) ? back->input(0).producer() : nullptr;
  if (!conv || (conv->op != Op::kConv && conv->op != Op::kConvTranspose) || conv->optional_input(2) ||
      bias.shape() != Dims{y.dim(-1)}) {
    return b.add(y, bias);
  }
  return b.transpose(b.op(conv->op, {conv->input(0), conv->input(1), bias}, conv->attrs), back->attrs.ints("perm"));
}

LoweringTable network_lowerings() {
  return {
      {"AVERAGE_POOL_2D", average_pool},
      {"BATCH_MATMUL", batch_matmul},
      {"CONV_2D", conv_2d},
      {"CONV_3D", conv_3d},
      {"CONV_3D_TRANSPOSE", conv_3d_transpose},
      {"DEPTHWISE_CONV_2D", depthwise_conv_2d},
      {"FULLY_CONNECTED", fully_connected},
      {"L2_POOL_2D", l2_pool},
      {"MAX_POOL_2D", max_pool},
      {"RESIZE_BILINEAR", resize_bilinear},
      {"TRANSPOSE_CONV", transpose_conv},
  };
}

}  // namespace tensorferry::tflite
