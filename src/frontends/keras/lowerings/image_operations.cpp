// The operations on tensors that have spatial axes and channels.
#include "frontends/keras/lowerings/operations.h"

namespace tensorferry::keras {
namespace {

bool has_channels_first(const LayerCall& call) {
  const std::string format = call.argument(kByName, {"data_format"}).text("");
  return format == "channels_first" || format.starts_with("NC");
}

Value channels_last_images(Builder& b, const LayerCall& call) {
  if (has_channels_first(call)) refuse("its channels come first");
  return b.assume_rank(first_operand(b, call), 4);
}

bool pads_to_same(const LayerCall& call) {
  const std::string padding = lower_case(call.argument(kByName, {"padding"}).text("valid"));
  if (padding != "same" && padding != "valid") refuse("its padding is {}", quote(padding));
  return padding == "same";
}

// TensorFlow also takes a number for every axis, with 1 for the batch and the channels.
Ints spatial(const LayerCall& call, std::initializer_list<std::string_view> names, int64_t rank, const Json& fallback) {
  Ints values = call.argument(kByName, names).or_else(fallback).ints();
  if (std::ssize(values) == rank + 2) {
    const Ints axes = has_channels_first(call) ? axis_range(2, rank + 2) : axis_range(1, rank + 1);
    if (pick(values, other_axes(axes, rank + 2)) != Ints{1, 1}) refuse("it slides over the batch or the channels");
    values = pick(values, axes);
  }
  return per_axis(values, rank, *names.begin());
}

using WindowFunction = Value (*)(Builder&, const LayerCall&, Value x, int64_t spatial_rank);

template <WindowFunction Function>
Values with_channels_first(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  if (x.rank() < 3 || x.rank() > 5) refuse("its input has rank {}", x.rank());
  if (has_channels_first(call)) return {Function(b, call, x, x.rank() - 2)};
  const Value y = Function(b, call, b.transpose(x, to_channels_first(x.rank())), x.rank() - 2);
  return {b.transpose(y, to_channels_last(x.rank()))};
}

template <tf::Name OpName>
Value pool_operation(Builder& b, const LayerCall& call, Value x, int64_t rank) {
  const Json& size = call.argument(kByName, {"pool_size", "ksize"});
  return pool_windows(b, OpName, x, spatial(call, {"pool_size", "ksize"}, rank, {}),
                      spatial(call, {"strides"}, rank, size), pads_to_same(call));
}

template <bool ByChannel>
Value convolution_operation(Builder& b, const LayerCall& call, Value x, int64_t rank) {
  Value kernel = b.cast(as_tensor(b, call, call.argument(1, {"kernel", "filters", "filter"}), x.dtype()), x.dtype());
  if (!x.dim(1).is_static()) refuse("the number of its channels is unknown");
  if (ByChannel) kernel = as_grouped_kernel(b, kernel);
  return convolve(b, x, kernel, {}, spatial(call, {"strides", "stride"}, rank, 1),
                  spatial(call, {"dilation_rate", "dilations", "rate"}, rank, 1),
                  pads_to_same(call) ? "same" : "valid");
}

Values extract_patches(Builder& b, LayerCall& call) {
  const auto on_all_axes = [&](std::initializer_list<std::string_view> names, const Json& fallback) {
    const Ints values = spatial(call, names, 2, fallback);
    return Ints{1, values[0], values[1], 1};
  };
  return {tf::emit(b, "ExtractImagePatches", {channels_last_images(b, call)},
                   {{"ksizes", on_all_axes({"size", "sizes", "ksizes"}, {})},
                    {"strides", on_all_axes({"strides"}, call.argument(kByName, {"size"}))},
                    {"rates", on_all_axes({"dilation_rate", "rates"}, 1)},
                    {"padding", pads_to_same(call) ? "SAME" : "VALID"}})};
}

Dims new_size(Builder& b, const LayerCall& call) { return tf::sizes_from(b, operand(b, call, 1, {"size"}), 2); }

// TensorFlow 1 does not centre the pixels unless it is asked to.
Values resize_as_version_1(Builder& b, LayerCall& call) {
  const Json& given = call.argument(kByName, {"method"});
  const Strings methods = {"bilinear", "nearest", "bicubic", "area"};
  const std::string method = given.is_number() ? pick(methods, {given.integer()})[0] : given.text("");
  const auto is = [&](std::string_view name) {
    return method == name || call.class_name.find(name) != std::string_view::npos;
  };
  if (!method.empty() && !contains(methods, method)) refuse("its method is {}", quote(method));
  const char* op = is("nearest")   ? "ResizeNearestNeighbor"
                   : is("bicubic") ? "ResizeBicubic"
                   : is("area")    ? "ResizeArea"
                                   : "ResizeBilinear";
  return {tf::emit(b, op, {channels_last_images(b, call), b.dims(new_size(b, call))},
                   {{"align_corners", call.argument(kByName, {"align_corners"}).flag()},
                    {"half_pixel_centers", call.argument(kByName, {"half_pixel_centers"}).flag()}})};
}

Values resize(Builder& b, LayerCall& call) {
  if (call.class_name.starts_with("tf.compat.v1.")) return resize_as_version_1(b, call);
  // These only matter for padding, which is refused as an unknown option.
  call.argument(kByName, {"fill_mode", "fill_value"});
  const Value x = channels_last_images(b, call);
  const std::string method = call.argument(kByName, {"method", "interpolation"}).text("bilinear");
  const bool antialias = call.argument(kByName, {"antialias"}).flag();
  return {resize_as_keras(b, x, new_size(b, call), method, antialias, call.version)};
}

Values grayscale(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  if (!is_float(x.dtype()) || has_channels_first(call)) refuse("its pixels are integers, or its channels come first");
  return {luminance(b, x)};
}

Values response_normalization(Builder& b, LayerCall& call) {
  const auto option = [&](std::string_view name) -> const Json& { return call.argument(kByName, {name}); };
  return {tf::emit(b, "LRN", {first_operand(b, call)},
                   {{"depth_radius", option("depth_radius").integer(5)},
                    {"bias", option("bias").real(1)},
                    {"alpha", option("alpha").real(1)},
                    {"beta", option("beta").real(0.5)}})};
}

template <tf::Name OpName>
Values blocks(Builder& b, LayerCall& call) {
  return {tf::emit(b, OpName, {first_operand(b, call)},
                   {{"block_size", call.argument(1, {"block_size"}).integer()},
                    {"data_format", call.argument(kByName, {"data_format"}).text("NHWC")}})};
}

Values bias_add(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  return {tf::emit(b, "BiasAdd", {x, as_tensor(b, call, call.argument(1, {"bias"}), x.dtype())},
                   {{"data_format", call.argument(kByName, {"data_format"}).text("NHWC")}})};
}

}  // namespace

LayerTable image_operations() {
  return {
      {"average_pool", with_channels_first<pool_operation<"AvgPool">>},
      {"avg_pool", with_channels_first<pool_operation<"AvgPool">>},
      {"avg_pool2d", with_channels_first<pool_operation<"AvgPool">>},
      {"bias_add", bias_add},
      {"conv", with_channels_first<convolution_operation<false>>},
      {"conv1d", with_channels_first<convolution_operation<false>>},
      {"conv2d", with_channels_first<convolution_operation<false>>},
      {"convolution", with_channels_first<convolution_operation<false>>},
      {"depth_to_space", blocks<"DepthToSpace">},
      {"depthwise_conv", with_channels_first<convolution_operation<true>>},
      {"depthwise_conv2d", with_channels_first<convolution_operation<true>>},
      {"extract_patches", extract_patches},
      {"image.extract_patches", extract_patches},
      {"image.resize", resize},
      {"image.resize_bicubic", resize_as_version_1},
      {"image.resize_bilinear", resize_as_version_1},
      {"image.resize_images", resize_as_version_1},
      {"image.resize_nearest_neighbor", resize_as_version_1},
      {"local_response_normalization", response_normalization},
      {"max_pool", with_channels_first<pool_operation<"MaxPool">>},
      {"max_pool2d", with_channels_first<pool_operation<"MaxPool">>},
      {"resize", resize},
      {"rgb_to_grayscale", grayscale},
      {"space_to_depth", blocks<"SpaceToDepth">},
  };
}

}  // namespace tensorferry::keras
