// The functions of tf.image that change pixels or crop, as Keras 2 files them when they stand in a model.
#include "frontends/keras/lowerings/operations.h"

namespace tensorferry::keras {
namespace {

constexpr int64_t kHeight = -3, kWidth = -2;

Ints plane_axes(Value image) { return normalize_axes({kHeight, kWidth}, image.rank()); }

// Floats run from 0 to 1, and integers up to their largest.
Value with_pixel_type(Builder& b, Value x, DType dtype, bool saturates) {
  const DType given = x.dtype();
  if (given == dtype || (is_float(given) && is_float(dtype))) return b.cast(x, dtype);
  for (const DType type : {given, dtype}) {
    if (!is_float(type) && (!is_integer(type) || bit_width(type) > 16)) refuse("its pixels are {}", name_of(type));
  }
  const auto largest = [](DType type) { return static_cast<double>(highest_integer(type)); };
  if (is_float(dtype)) return b.mul(b.cast(x, dtype), 1 / largest(given));
  const double ratio = is_float(given) ? largest(dtype) + 0.5 : (largest(dtype) + 1) / (largest(given) + 1);
  Value y = b.mul(is_float(given) ? x : b.cast(x, DType::kF32), ratio);
  if (!is_float(given)) y = b.floor(y);
  if (saturates) y = b.clip(y, lowest_integer(dtype), highest_integer(dtype));
  return tf::emit(b, "Cast", {y}, {{"SrcT", y.dtype()}, {"DstT", dtype}});
}

Values convert_image_dtype(Builder& b, LayerCall& call) {
  return {with_pixel_type(b, first_operand(b, call), parse_dtype(call.argument(1, {"dtype"})),
                          call.argument(2, {"saturate"}).flag())};
}

template <Value (*Adjust)(Builder&, const LayerCall&, Value)>
Values on_float_pixels(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const Value floats = x.dtype() == DType::kF16 ? x : with_pixel_type(b, x, DType::kF32, false);
  return {with_pixel_type(b, Adjust(b, call, floats), x.dtype(), true)};
}

Value amount(Builder& b, const LayerCall& call, const Json& argument, Value x) {
  return b.cast(as_tensor(b, call, argument, x.dtype()), x.dtype());
}

Value brightened(Builder& b, const LayerCall& call, Value x) {
  return b.add(x, amount(b, call, call.argument(1, {"delta"}), x));
}

Value contrasted(Builder& b, const LayerCall& call, Value x) {
  const Value mean = b.reduce(Op::kReduceMean, x, plane_axes(x), true);
  return b.add(b.mul(b.sub(x, mean), amount(b, call, call.argument(1, {"contrast_factor"}), x)), mean);
}

Value gamma_corrected(Builder& b, const LayerCall& call, Value x) {
  return b.mul(b.pow(x, amount(b, call, call.argument(1, {"gamma"}).or_else(1), x)),
               amount(b, call, call.argument(2, {"gain"}).or_else(1), x));
}

Values standardized_image(Builder& b, LayerCall& call) {
  const Value x = b.cast(first_operand(b, call), DType::kF32);
  const Ints axes = concatenated(plane_axes(x), {x.rank() - 1});
  const Value offsets = b.sub(x, b.reduce(Op::kReduceMean, x, axes, true));
  const Value deviation = b.sqrt(b.reduce(Op::kReduceMean, b.mul(offsets, offsets), axes, true));
  const Value least = b.div(1, b.sqrt(tf::number(b, product(pick(x.shape(), axes)), DType::kF32)));
  return {b.div(offsets, b.max(deviation, least))};
}

// In float64, as Python computes the margin: float32 can move it by a pixel.
Values central_crop(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const double fraction = call.argument(1, {"central_fraction"}).real();
  if (!(fraction > 0 && fraction <= 1)) refuse("its fraction is not between 0 and 1");
  Dims starts;
  Dims ends;
  for (const int64_t axis : plane_axes(x)) {
    const Value size = tf::number(b, x.dim(axis), DType::kF64);
    const Value kept = b.mul(size, fraction);
    starts.push_back(tf::size_from(b, tf::as_int64(b, b.div(b.sub(size, kept), 2))));
    ends.push_back(x.dim(axis) - starts.back());
  }
  return {b.slice(x, plane_axes(x), starts, ends)};
}

// The arguments PREFIX_height and PREFIX_width.
Dims height_and_width(Builder& b, const LayerCall& call, size_t position, const std::string& prefix) {
  return {tf::size_from(b, operand(b, call, position, {prefix + "_height"})),
          tf::size_from(b, operand(b, call, position + 1, {prefix + "_width"}))};
}

Value cropped_to(Builder& b, Value x, const Dims& offsets, const Dims& size) {
  return b.slice(x, plane_axes(x), offsets, {offsets[0] + size[0], offsets[1] + size[1]});
}

Value padded_to(Builder& b, Value x, const Dims& offsets, const Dims& size) {
  const Dims batch(plane_axes(x)[0], 0);
  return b.pad(x, concatenated(batch, {offsets[0], offsets[1], 0}),
               concatenated(batch, {size[0] - offsets[0] - x.dim(kHeight), size[1] - offsets[1] - x.dim(kWidth), 0}));
}

template <Value (*Fit)(Builder&, Value, const Dims&, const Dims&)>
Values to_bounding_box(Builder& b, LayerCall& call) {
  return {
      Fit(b, first_operand(b, call), height_and_width(b, call, 1, "offset"), height_and_width(b, call, 3, "target"))};
}

Values crop_or_pad(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const Dims size = height_and_width(b, call, 1, "target");
  const Dims given = pick(x.shape(), plane_axes(x));
  const Dims common = {min(given[0], size[0]), min(given[1], size[1])};
  const auto margins = [&](const Dims& outer) {
    return Dims{floor_div(outer[0] - common[0], 2), floor_div(outer[1] - common[1], 2)};
  };
  return {padded_to(b, cropped_to(b, x, margins(given), common), margins(size), size)};
}

Value transposed_image(Builder& b, Value x) { return tf::swap_axes(b, x, plane_axes(x)[0], plane_axes(x)[1]); }

Values transpose_image(Builder& b, LayerCall& call) { return {transposed_image(b, first_operand(b, call))}; }

Values quarter_turns(Builder& b, LayerCall& call) {
  Value x = first_operand(b, call);
  for (int64_t turns = call.argument(1, {"k"}).integer(1) & 3; turns > 0; --turns)
    x = transposed_image(b, b.reverse(x, {plane_axes(x)[1]}));
  return {x};
}

template <int64_t Axis>
Values mirrored(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  return {b.reverse(x, {normalize_axis(Axis, x.rank())})};
}

Values gray_as_rgb(Builder& b, LayerCall& call) { return {b.concat(Values(3, first_operand(b, call)), -1)}; }

Values rgb_as_gray(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  return {with_pixel_type(b, luminance(b, with_pixel_type(b, x, DType::kF32, false)), x.dtype(), false)};
}

}  // namespace

Value luminance(Builder& b, Value x) {
  return b.matmul(x, b.constant(Tensor::from_floats(x.dtype(), {3, 1}, {0.2989, 0.587, 0.114})));
}

LayerTable image_functions() {
  return {
      {"image.adjust_brightness", on_float_pixels<brightened>},
      {"image.adjust_contrast", on_float_pixels<contrasted>},
      {"image.adjust_gamma", on_float_pixels<gamma_corrected>},
      {"image.central_crop", central_crop},
      {"image.convert_image_dtype", convert_image_dtype},
      {"image.crop_to_bounding_box", to_bounding_box<cropped_to>},
      {"image.flip_left_right", mirrored<kWidth>},
      {"image.flip_up_down", mirrored<kHeight>},
      {"image.grayscale_to_rgb", gray_as_rgb},
      {"image.pad_to_bounding_box", to_bounding_box<padded_to>},
      {"image.per_image_standardization", standardized_image},
      {"image.resize_with_crop_or_pad", crop_or_pad},
      {"image.rgb_to_grayscale", rgb_as_gray},
      {"image.rot90", quarter_turns},
      {"image.transpose", transpose_image},
  };
}

}  // namespace tensorferry::keras
