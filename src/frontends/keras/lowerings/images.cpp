// Image preprocessing.
#include "frontends/keras/lowerings/layer_call.h"

namespace tensorferry::keras {
namespace {

using ImageFunction = Value (*)(Builder&, const LayerCall&, Value);

// Passes a batch of channels-last floats to `Function`.
template <ImageFunction Function>
Values on_images(Builder& b, LayerCall& call) {
  Value x = b.cast(call.preprocessed_input(), call.dtype());
  const bool is_single = x.rank() == 3;
  if (is_single) x = b.unsqueeze(x, {0});
  if (call.is_channels_first()) x = b.transpose(x, to_channels_last(4));
  Value y = b.cast(Function(b, call, b.assume_rank(x, 4)), x.dtype());
  if (call.is_channels_first()) y = b.transpose(y, to_channels_first(4));
  return {is_single ? b.squeeze(y, {0}) : y};
}

Dims target_size(const LayerCall& call) {
  const Ints size = {call.config.need("height").integer(), call.config.need("width").integer()};
  if (size[0] < 1 || size[1] < 1) refuse("its size is not positive");
  return to_dims(size);
}

Value crop_centre(Builder& b, Value x, const Dims& size) {
  const Dims starts = {floor_div(x.dim(1) - size[0], 2), floor_div(x.dim(2) - size[1], 2)};
  return b.slice(x, {1, 2}, starts, {starts[0] + size[0], starts[1] + size[1]});
}

// For each axis, the size that gives the aspect ratio of `size` with the other axis as it is.
Dims matching_sizes(Value x, const Dims& size) {
  return {floor_div(x.dim(2) * size[0], size[1]), floor_div(x.dim(1) * size[1], size[0])};
}

Value crop_to_ratio(Builder& b, Value x, const Dims& size) {
  const Dims wanted = matching_sizes(x, size);
  return crop_centre(b, x, {max(min(x.dim(1), wanted[0]), 1), max(min(x.dim(2), wanted[1]), 1)});
}

// Bilinear resizing of one axis with TensorFlow's very arithmetic. Integers often land on a half, and then the last
// bit decides which way they round.
Value interpolate(Builder& b, Value x, int64_t axis, const Dim& size) {
  const Value given = tf::number(b, x.dim(axis), DType::kF32);
  const Value scale = b.div(given, tf::number(b, size, DType::kF32));
  const Value places = b.sub(b.mul(b.add(b.iota(size, DType::kF32), 0.5), scale), 0.5);
  const Value below = b.floor(places);
  const Value first = b.gather(x, tf::as_int64(b, b.max(below, 0)), axis);
  const Value second = b.gather(x, tf::as_int64(b, b.min(b.op(Op::kCeil, {places}), b.sub(given, 1))), axis);
  return b.add(first, b.mul(b.sub(second, first), b.unsqueeze(b.sub(places, below), axis_range(1, 4 - axis))));
}

constexpr Version kFirstThatRounds = 306;

Value resize_integers(Builder& b, Value x, const Dims& size, const std::string& method, bool antialias, DType dtype,
                      Version version) {
  x = b.cast(x, DType::kF32);
  const Value y = method == "bilinear" && !antialias ? interpolate(b, interpolate(b, x, 2, size[1]), 1, size[0])
                                                     : resize_image(b, x, size, method, antialias);
  return version < kFirstThatRounds ? y : b.clip(b.op(Op::kRound, {y}), lowest_integer(dtype), highest_integer(dtype));
}

// TF.js never crops. It aligns the corners where it is not asked to.
Value resize_as_tfjs(Builder& b, const LayerCall& call, Value x) {
  const std::string method = call.config["interpolation"].text("bilinear");
  if (method != "bilinear" && method != "nearest") refuse("TF.js has no interpolation {}", quote(method));
  return tf::emit(b, method == "nearest" ? "ResizeNearestNeighbor" : "ResizeBilinear", {x, b.dims(target_size(call))},
                  {{"align_corners", !call.config["crop_to_aspect_ratio"].flag()}});
}

Value resizing(Builder& b, const LayerCall& call, Value x) {
  const Dims size = target_size(call);
  if (call.version == kTensorFlowJs) return resize_as_tfjs(b, call, x);
  if (call.config["crop_to_aspect_ratio"].flag()) x = crop_to_ratio(b, x, size);
  if (call.config["pad_to_aspect_ratio"].flag()) {
    const Dims wanted = matching_sizes(x, size);
    const Dims margins = {0, floor_div(max(wanted[0] - x.dim(1), 0), 2), floor_div(max(wanted[1] - x.dim(2), 0), 2), 0};
    x = b.pad(x, margins, margins, call.config["fill_value"].real(0));
  }
  const std::string method = call.config["interpolation"].text("bilinear");
  const bool antialias = call.config["antialias"].flag();
  if (!call.integer_dtype()) return resize_image(b, x, size, method, antialias);
  return resize_integers(b, x, size, method, antialias, *call.integer_dtype(), call.version);
}

// Under `predict`, an image takes the layer's type first, so bytes stay bytes only if the layer was given that type.
Values resizing_layer(Builder& b, LayerCall& call) {
  const Value y = on_images<resizing>(b, call)[0];
  return {b.cast(y, call.integer_dtype().value_or(y.dtype()))};
}

Value crop_and_resize(Builder& b, const LayerCall& call, Value x) {
  return b.cast(resize_image(b, crop_to_ratio(b, x, target_size(call)), target_size(call), "bilinear", false),
                x.dtype());
}

// An image that is too small is enlarged.
Value center_crop(Builder& b, const LayerCall& call, Value x) {
  if (call.version == kTensorFlowJs) refuse("TF.js resamples its crop, which is not supported");
  const Dims size = target_size(call);
  const Value fits = b.greater_equal(b.dim(min(x.dim(1) - size[0], x.dim(2) - size[1])), 0);
  const Value y = b.if_else(
      fits, [&] { return Values{crop_centre(b, x, size)}; }, [&] { return Values{crop_and_resize(b, call, x)}; })[0];
  return b.assume(y, {x.dim(0), size[0], size[1], x.dim(3)});
}

// Keras 3.6 and 3.7 crop to the target's size from the corner of the crop that has its ratio.
Value crop_from_corner(Builder& b, const LayerCall& call, Value x) {
  const Dims size = target_size(call);
  const Dims part = crop_to_ratio(b, x, size).shape();
  const Dims starts = {floor_div(x.dim(1) - part[1], 2), floor_div(x.dim(2) - part[2], 2)};
  return resize_image(b, b.slice(x, {1, 2}, starts, {starts[0] + size[0], starts[1] + size[1]}), size, "bilinear",
                      false);
}

Values augmentation(Builder& b, LayerCall& call) {
  constexpr Version kFirstFromCorner = 306;
  constexpr Version kFirstThatRests = 308;
  if (call.is_training) refuse("it is called with training=True, and so is random");
  if (call.version >= kFirstThatRests) return {call.float_input()};
  if (call.class_name == "Solarization") refuse("before Keras 3.8 it is random at inference too");
  if (call.class_name != "RandomCrop") return {call.float_input()};
  return call.version < kFirstFromCorner ? on_images<crop_and_resize>(b, call) : on_images<crop_from_corner>(b, call);
}

// Each channel is stretched over the value range, unless it is constant.
Values auto_contrast(Builder& b, LayerCall& call) {
  const Value given = call.float_input();
  const Value x = given.rank() == 3 ? b.unsqueeze(given, {0}) : given;
  const double lowest = call.config.need("value_range").at(0).real();
  const double highest = call.config.need("value_range").at(1).real();
  const Value low = b.reduce(Op::kReduceMin, x, {1, 2}, true);
  const Value range = b.sub(b.reduce(Op::kReduceMax, x, {1, 2}, true), low);
  const Value stretched = b.add(b.mul(b.div(b.sub(x, low), range), highest - lowest), lowest);
  return {b.reshape(b.where(b.greater(range, 0), stretched, x), given.shape())};
}

}  // namespace

Value resize_image(Builder& b, Value x, const Dims& size, const std::string& method, bool antialias) {
  const Values inputs = {x, b.dims(size)};
  const Attributes centred = {{"half_pixel_centers", true}};
  if (method == "nearest") return tf::emit(b, "ResizeNearestNeighbor", inputs, centred);
  if (method == "area") return tf::emit(b, "ResizeArea", inputs);
  if (!antialias && (method == "bilinear" || method == "bicubic"))
    return tf::emit(b, method == "bilinear" ? "ResizeBilinear" : "ResizeBicubic", inputs, centred);
  const Value scale = b.div(b.cast(inputs[1], DType::kF32), b.cast(b.dims({x.dim(1), x.dim(2)}), DType::kF32));
  const std::string kernel = method == "bilinear" ? "triangle" : method == "bicubic" ? "keyscubic" : method;
  return tf::emit(b, "ScaleAndTranslate", {x, inputs[1], scale, b.full({2}, 0, DType::kF32)},
                  {{"kernel_type", kernel}, {"antialias", antialias}});
}

Value resize_as_keras(Builder& b, Value x, const Dims& size, const std::string& method, bool antialias,
                      Version version) {
  if (version < kKeras3 || method == "nearest") return resize_image(b, x, size, method, antialias);
  return b.cast(is_integer(x.dtype()) ? resize_integers(b, x, size, method, antialias, x.dtype(), version)
                                      : resize_image(b, x, size, method, antialias),
                x.dtype());
}

LayerTable image_layers() {
  LayerTable table = {
      {"AutoContrast", auto_contrast}, {"CenterCrop", on_images<center_crop>}, {"Resizing", resizing_layer}};
  for (const char* name : {"AugMix",
                           "CutMix",
                           "Equalization",
                           "MixUp",
                           "Mosaic",
                           "RandAugment",
                           "RandomBrightness",
                           "RandomColorDegeneration",
                           "RandomColorJitter",
                           "RandomContrast",
                           "RandomCrop",
                           "RandomElasticTransform",
                           "RandomErasing",
                           "RandomFlip",
                           "RandomGaussianBlur",
                           "RandomGrayscale",
                           "RandomHeight",
                           "RandomHue",
                           "RandomInvert",
                           "RandomPerspective",
                           "RandomPosterization",
                           "RandomRotation",
                           "RandomSaturation",
                           "RandomSharpness",
                           "RandomShear",
                           "RandomTranslation",
                           "RandomWidth",
                           "RandomZoom",
                           "Solarization"}) {
    table[name] = augmentation;
  }
  return table;
}

}  // namespace tensorferry::keras
