// ONNX Runtime runs integer convolutions with the channels last. There, neighbouring pixels become channels and
// channels become pixels by reshaping, and the transposes around that cancel with its own.
#include "ir/tensor_views.h"
#include "recipes/quantization.h"
#include "targets/onnxruntime/fast_quantization.h"

namespace tensorferry::onnxruntime {
namespace {

Tensor repeated(const Tensor& vector, int64_t times) {
  return vector.rank() == 0 ? vector : concatenated(std::vector<Tensor>(times, vector), 0);
}

// A convolution of images between quantized bytes, with one group and symmetric int8 weights.
struct IntegerConvolution {
  const Node *node, *quantizer;
  QuantizedValue x, weights;
  std::optional<QuantizedValue> bias;

  const Tensor& filter() const { return *weights.integers.constant(); }
  Ints window(std::string_view name) const { return node->attrs.ints(name, {1, 1}); }
  Ints pads() const { return node->attrs.ints("pads", {0, 0, 0, 0}); }

  // The levels of a Conv whose result has the channels of `pixels` pixels, one after the other.
  Value for_several_pixels(Builder& b, Value levels, const Tensor& new_filter, int64_t pixels, Attributes attrs) const {
    const auto real = [&](const Tensor& integers, const Quantization& given) {
      return dequantize(b, b.constant(integers), {repeated(given.scale, pixels), repeated(given.zero_point, pixels)});
    };
    Values inputs = {dequantize(b, levels, x.quantization), real(new_filter, weights.quantization)};
    if (bias) inputs.push_back(real(repeated(*bias->integers.constant(), pixels), bias->quantization));
    const Value sums = b.op(Op::kConv, inputs, std::move(attrs));
    return b.op(quantizer->op, concatenated({sums}, sublist(quantizer->inputs(), 1)), quantizer->attrs);
  }
};

std::optional<IntegerConvolution> integer_convolution_before(const Node& quantizer, Op op) {
  const Node* node = inner_node(quantizer.input(0), op);
  if (!node || node->attrs.integer("group", 1) != 1 || node->attrs.has("output_shape") ||
      node->attrs.text("auto_pad", "NOTSET").starts_with("SAME"))
    return std::nullopt;
  const auto result = quantization_of(call_of(quantizer));
  const auto x = dequantized_bytes(node->input(0));
  if (!result || !result->is_per_tensor() || bit_width(quantizer.output().dtype()) != 8 || !x ||
      !x->integers.has_rank())
    return std::nullopt;
  const auto weights = quantized_source(node->input(1));
  const Tensor* filter = weights ? weights->integers.constant() : nullptr;
  if (!filter || filter->dtype() != DType::kI8 || filter->rank() != 4 || filter->count() == 0) return std::nullopt;
  const Quantization& steps = weights->quantization;
  const bool has_unit_scales = steps.is_per_tensor() || (!steps.block_size && steps.axis == (op == Op::kConv ? 0 : 1));
  if (!has_unit_scales || steps.zero_point.uniform() != 0) return std::nullopt;
  const auto bias = quantized_source(node->optional_input(2));
  if (node->optional_input(2) && (!bias || !bias->integers.constant() || bias->quantization.block_size))
    return std::nullopt;
  return IntegerConvolution{node, &quantizer, *x, *weights, bias};
}

// A convolution along whose rows `outputs` neighbouring results count as one pixel, and so do the inputs under them.
struct WidePixels {
  int64_t outputs, stride, dilation, taps, left_pad;

  int64_t inputs() const { return outputs * stride; }
  int64_t wide_left_pad() const { return (left_pad + inputs() - 1) / inputs(); }
  /// Where a tap of one of the outputs lies, in narrow pixels from the start of the wide window.
  int64_t position(int64_t output, int64_t tap) const {
    return wide_left_pad() * inputs() - left_pad + output * stride + tap * dilation;
  }
  int64_t wide_taps() const { return position(outputs - 1, taps - 1) / inputs() + 1; }
};

// [outputs * units, inputs * channels, rows, wide taps], with zeros where a tap does not reach.
Tensor wide_filter(const Tensor& filter, const WidePixels& wide) {
  const Ints& dims = filter.dims();
  const Ints wide_dims = {wide.outputs * dims[0], wide.inputs() * dims[1], dims[2], wide.wide_taps()};
  const Ints from = row_major_strides(dims);
  const Ints to = row_major_strides(wide_dims);
  const Ints given = filter.ints();
  Ints levels(element_count(wide_dims));
  for (int64_t i = 0; i < filter.count(); ++i) {
    const auto index = [&](size_t axis) { return i / from[axis] % dims[axis]; };
    for (int64_t output = 0; output < wide.outputs; ++output) {
      const int64_t position = wide.position(output, index(3));
      const int64_t unit = output * dims[0] + index(0);
      const int64_t channel = position % wide.inputs() * dims[1] + index(1);
      levels[unit * to[0] + channel * to[1] + index(2) * to[2] + position / wide.inputs()] = given[i];
    }
  }
  return Tensor::from_ints(filter.dtype(), wide_dims, levels);
}

Value with_row_length(Builder& b, Value x, int64_t length) {
  const Dims shape = {x.dim(0), x.dim(2), length, x.dim(1).value() * x.dim(3).value() / length};
  return b.transpose(b.reshape(b.transpose(x, to_channels_last(4)), shape), to_channels_first(4));
}

// The fast kernel takes input channels in fours, and 16 output channels or more in eights.
bool fits_fast_kernel(int64_t channels, int64_t units) { return channels % 4 == 0 && units % 8 == 0 && units >= 16; }

// An image's first layer, and often its last, has too few channels for it, and takes less time on wider pixels.
Rewrite convolution_on_wide_pixels(Builder& b, const Node& quantizer) {
  constexpr int64_t kLeastPixels = 1024;
  constexpr int64_t kMostWeights = 16384;
  constexpr int64_t kMostJoined = 4;
  const auto conv = integer_convolution_before(quantizer, Op::kConv);
  if (!conv || conv->filter().count() > kMostWeights) return {};
  const Ints& dims = conv->filter().dims();
  const auto image = static_values(sublist(conv->x.integers.shape(), 1));
  const auto result = static_values(sublist(conv->node->output().shape(), 1));
  if (!image || !result || (*result)[1] * (*result)[2] < kLeastPixels) return {};
  const bool is_narrow = std::min(dims[0], dims[1]) < 16;
  const Ints pads = conv->pads();
  WidePixels wide{1, conv->window("strides")[1], conv->window("dilations")[1], dims[3], pads[1]};
  if (!is_narrow || fits_fast_kernel(dims[1], dims[0]) || std::max(wide.stride, wide.dilation) > kMostJoined) return {};

  while (wide.outputs <= kMostJoined && !fits_fast_kernel(wide.inputs() * dims[1], wide.outputs * dims[0]))
    wide.outputs *= 2;
  if (wide.outputs > kMostJoined || (*image)[2] % wide.inputs() != 0 || (*result)[2] % wide.outputs != 0)
    return decline("its rows do not divide into wider pixels");
  const int64_t length = (*image)[2] / wide.inputs();
  const int64_t right_pad = (*result)[2] / wide.outputs + wide.wide_taps() - 1 - length - wide.wide_left_pad();
  if (right_pad < 0 || length == 0) return decline("it leaves out the ends of the rows");
  const Attributes window = {{"strides", Ints{conv->window("strides")[0], 1}},
                             {"dilations", Ints{conv->window("dilations")[0], 1}},
                             {"pads", Ints{pads[0], wide.wide_left_pad(), pads[2], right_pad}}};
  const Value levels = conv->for_several_pixels(b, with_row_length(b, conv->x.integers, length),
                                                wide_filter(conv->filter(), wide), wide.outputs, window);
  return with_row_length(b, levels, (*result)[2]);
}

// Along one axis of a transposed convolution, each block of `stride` results reads the same few inputs.
struct BlockWindow {
  BlockWindow(int64_t size, int64_t step, int64_t cut)
      : stride(step),
        before((size - 1 - cut) / step),
        after((step - 1 + cut) / step),
        leading_zeros(after * step - cut) {}

  int64_t taps() const { return before + 1 + after; }

  Tensor padded(const Tensor& filter, int64_t axis) const {
    const auto zeros = [&](int64_t count) {
      Ints dims = filter.dims();
      dims[axis] = count;
      return Tensor::zeros(filter.dtype(), dims);
    };
    return concatenated({zeros(leading_zeros), filter, zeros(taps() * stride - leading_zeros - filter.dims()[axis])},
                        axis);
  }

  int64_t stride;
  /// How many inputs it reads on either side of its own.
  int64_t before, after;
  /// In front of the filter, to fill whole blocks.
  int64_t leading_zeros;
};

// From [channels, units, rows, columns] to [results in a block * units, channels, taps down, taps across].
Tensor block_filter(const Tensor& filter, const BlockWindow& down, const BlockWindow& across) {
  const int64_t channels = filter.dims()[0];
  const int64_t units = filter.dims()[1];
  Tensor blocks = across.padded(down.padded(filter, 2), 3)
                      .reshaped({channels, units, down.taps(), down.stride, across.taps(), across.stride});
  for (const int64_t axis : {2, 4}) blocks = sliced(blocks, axis, blocks.dims()[axis] - 1, blocks.dims()[axis], -1);
  return transposed(blocks, {3, 5, 1, 0, 2, 4})
      .reshaped({down.stride * across.stride * units, channels, down.taps(), across.taps()});
}

// There is no integer kernel for ConvTranspose.
Rewrite transposed_convolution_in_blocks(Builder& b, const Node& quantizer) {
  constexpr int64_t kMostGrowth = 3;
  const auto conv = integer_convolution_before(quantizer, Op::kConvTranspose);
  if (!conv || conv->window("dilations") != Ints{1, 1}) return {};
  const Ints& dims = conv->filter().dims();
  const Ints cuts = conv->pads();
  std::vector<BlockWindow> windows;
  Ints pads(4);
  for (const size_t axis : {0, 1}) {
    const int64_t size = dims[2 + axis];
    const int64_t stride = conv->window("strides")[axis];
    const int64_t added = conv->node->attrs.ints("output_padding", {0, 0})[axis];
    const int64_t beyond_blocks = size - stride - cuts[axis] - cuts[axis + 2] + added;
    if (cuts[axis] >= size || stride > size || beyond_blocks % stride != 0)
      return decline("its result does not divide into blocks");
    windows.emplace_back(size, stride, cuts[axis]);
    pads[axis] = windows[axis].before;
    pads[axis + 2] = windows[axis].after + beyond_blocks / stride;
    if (pads[axis + 2] < 0) return decline("it leaves out the last inputs");
  }
  const BlockWindow& down = windows[0];
  const BlockWindow& across = windows[1];
  const int64_t pixels = down.stride * across.stride;
  if (pixels * down.taps() * across.taps() > kMostGrowth * dims[2] * dims[3]) return decline("its weights would grow");

  const Value levels = conv->for_several_pixels(b, conv->x.integers, block_filter(conv->filter(), down, across), pixels,
                                                {{"pads", pads}});
  const Dims& shape = levels.shape();
  const Value blocks = b.reshape(b.transpose(levels, to_channels_last(4)),
                                 {shape[0], shape[2], shape[3], down.stride, across.stride * dims[1]});
  const Value image = b.reshape(b.transpose(blocks, {0, 1, 3, 2, 4}),
                                {shape[0], shape[2] * down.stride, shape[3] * across.stride, dims[1]});
  return b.transpose(image, to_channels_first(4));
}

}  // namespace

RewriteRules integer_convolution_spellings() {
  return {{Op::kQuantizeLinear, "wide pixels", convolution_on_wide_pixels},
          {Op::kQuantizeLinear, "convolving in blocks", transposed_convolution_in_blocks}};
}

}  // namespace tensorferry::onnxruntime
