// Custom operators in wide use: the post-processing of SSD detectors, audio features, and MediaPipe's three.
#include <cmath>

#include "containers/flat_table.h"
#include "frontends/tflite/lowerings/tables.h"

namespace tensorferry::tflite {
namespace {

// Centres and sizes relative to the anchors become corners. Keypoints may follow the first four numbers.
Value decode_boxes(Builder& b, Value encodings, Value anchors, const Attributes& options) {
  const auto part = [&](Value x, int64_t first) { return b.slice_axis(x, -1, first, first + 2); };
  const auto scales = [&](std::string_view vertical, std::string_view horizontal) {
    return b.constant(Tensor::from_floats(DType::kF32, {2}, {options.real(vertical), options.real(horizontal)}));
  };
  const Value sizes = part(anchors, 2);
  const Value centre = b.add(b.mul(b.div(part(encodings, 0), scales("y_scale", "x_scale")), sizes), part(anchors, 0));
  const Value half = b.mul(b.exp(b.div(part(encodings, 2), scales("h_scale", "w_scale"))), b.mul(sizes, 0.5));
  return b.concat({b.sub(centre, half), b.add(centre, half)}, -1);
}

// Rows of batch, class and box. TFLite keeps a score that equals the threshold, and ONNX does not.
Value suppress(Builder& b, Value boxes, Value scores, int64_t most, const Attributes& options) {
  const auto number = [&](double value) { return b.constant(Tensor::from_floats(DType::kF32, {1}, {value})); };
  const float threshold = std::nextafter(static_cast<float>(options.real("nms_score_threshold")), -HUGE_VALF);
  return b.op(Op::kNonMaxSuppression,
              {boxes, scores, b.ints({most}), number(options.real("nms_iou_threshold")), number(threshold)});
}

// For each detection a box's index, and a row of classes with their scores.
struct Detections {
  Value boxes, classes, scores;
};

// Boxes compete with their best score, whatever its class.
Detections fast_detections(Builder& b, Value boxes, Value scores, const Attributes& options) {
  const Value best = b.unsqueeze(b.reduce(Op::kReduceMax, scores, {2}), {1});
  const Value chosen = b.gather(suppress(b, boxes, best, options.integer("max_detections"), options), 2, 1);
  const int64_t classes = std::min(options.integer("max_classes_per_detection"), options.integer("num_classes"));
  const Values top = b.op_with_outputs(Op::kTopK, 2, {b.gather(b.squeeze(scores, {0}), chosen), b.ints({classes})});
  return {chosen, top[1], top[0]};
}

// Each class is suppressed alone, and the best of all are kept.
Detections regular_detections(Builder& b, Value boxes, Value scores, const Attributes& options) {
  constexpr int64_t kDefaultPerClass = 100;
  const Value by_class = b.transpose(scores, {0, 2, 1});
  const Value found = suppress(b, boxes, by_class, options.integer("detections_per_class", kDefaultPerClass), options);
  const Value count = b.dims({min(found.dim(0), options.integer("max_detections"))});
  const Values top = b.op_with_outputs(Op::kTopK, 2, {b.op(Op::kGatherND, {by_class, found}), count});
  const Value kept = b.gather(found, top[1]);
  return {b.gather(kept, 2, 1), b.slice_axis(kept, 1, 1, 2), b.unsqueeze(top[0], {1})};
}

// The results have a fixed size. What TFLite leaves unwritten is 0.
Values detection_post_process(Builder& b, const SourceOp& op) {
  const Attributes options = flex_map_entries(op.attrs.tensor("options").bytes());
  const Value encodings = b.assume_rank(op.input(0), 3);
  const Value all_scores = b.assume_rank(op.input(1), 3);
  const int64_t most = options.integer("max_detections");
  const int64_t classes_per_box = options.integer("max_classes_per_detection");
  const Dim background = all_scores.dim(2) - options.integer("num_classes");
  if (most < 0 || classes_per_box < 1 || provably_less_equal(background, -1))
    refuse("its options do not fit its scores");
  if (provably_differ(encodings.dim(0), 1)) refuse("its batch is not 1");

  const Value boxes = decode_boxes(b, encodings, op.input(2), options);
  const Value scores = b.slice_axis(all_scores, 2, background, INT64_MAX);
  const bool is_regular = options.flag("use_regular_nms");
  const Detections found = (is_regular ? regular_detections : fast_detections)(b, boxes, scores, options);
  const Dim count = found.boxes.dim(0);
  const Dim per_box = found.scores.dim(1);
  const Dim total = Dim(most) * classes_per_box;
  const auto laid_out = [&](Value x, const Dims& element) {
    const Dims sizes = concatenated(is_regular ? Dims{total, 1} : Dims{most, classes_per_box}, element);
    Dims after(sizes.size(), 0);
    after[0] = sizes[0] - count;
    after[1] = sizes[1] - per_box;
    return b.reshape(b.assume(b.pad(x, Dims(sizes.size(), 0), after), sizes), concatenated({1, total}, element));
  };
  const Value corners = b.gather(b.squeeze(boxes, {0}), b.unsqueeze(found.boxes, {1}));
  return {laid_out(b.broadcast_to(corners, {corners.dim(0), per_box, 4}), {4}),
          laid_out(b.cast(found.classes, DType::kF32), {}), laid_out(found.scores, {}),
          b.cast(b.dims({count}), DType::kF32)};
}

Values audio_spectrogram(Builder& b, const SourceOp& op) {
  return {tf::emit(b, "AudioSpectrogram", op.inputs, flex_map_entries(op.attrs.tensor("options").bytes()))};
}

// TFLite reads the limits as integers.
Values mfcc(Builder& b, const SourceOp& op) {
  Attributes options = flex_map_entries(op.attrs.tensor("options").bytes());
  for (const std::string_view limit : {"lower_frequency_limit", "upper_frequency_limit"})
    options.set(limit, std::trunc(options.real(limit, 0)));
  return {tf::emit(b, "Mfcc", {op.input(0), b.reshape(op.input(1), {})}, options)};
}

// MediaPipe stores the C structures of TFLite's own operators, where the width comes before the height.
struct RawOptions {
  Bytes bytes;

  bool is_same() const { return bytes.load<int32_t>(0) == 1; }
  Ints strides() const { return pair(1); }
  Ints window() const { return pair(3); }
  int64_t activation() const { return bytes.load<int32_t>(5 * sizeof(int32_t)); }
  Ints pair(size_t index) const {
    Ints values = {bytes.load<int32_t>((index + 1) * sizeof(int32_t)), bytes.load<int32_t>(index * sizeof(int32_t))};
    if (values[0] < 1 || values[1] < 1) refuse("its strides or window are not positive");
    return values;
  }
};

RawOptions raw_options(const SourceOp& op) { return {op.attrs.tensor("options").bytes()}; }

Ints halved_pads(const Ints& totals) {
  return {totals[0] / 2, totals[1] / 2, (totals[0] + 1) / 2, (totals[1] + 1) / 2};
}

Values transposed_convolution(Builder& b, const SourceOp& op) {
  const RawOptions options = raw_options(op);
  const Value x = b.transpose(b.assume_rank(op.input(0), 4), to_channels_first(4));
  const Value filter = transpose_weights(b, op.input(1), {3, 0, 1, 2});
  Ints totals = {0, 0};
  for (int64_t i = 0; options.is_same() && i < 2; ++i) {
    totals[i] =
        std::max<int64_t>((filter.dim(i + 2) - floor_mod(x.dim(i + 2) - 1, options.strides()[i]) - 1).value(), 0);
  }
  const Value y = b.op(Op::kConvTranspose, {x, filter, op.input(2)},
                       {{"strides", options.strides()}, {"pads", halved_pads(totals)}});
  return {b.transpose(y, to_channels_last(4))};
}

// MediaPipe's index counts within the window, and is a float a little above that integer. ONNX's counts through the
// whole tensor.
Values max_pool_with_indices(Builder& b, const SourceOp& op) {
  const RawOptions options = raw_options(op);
  const Ints strides = options.strides();
  const Ints window = options.window();
  const Value x = b.transpose(b.assume_rank(op.input(0), 4), to_channels_first(4));
  const int64_t width = x.dim(3).value();
  if (window[1] > width) refuse("its window is wider than its input");
  Ints totals = {0, 0};
  for (int64_t i = 0; options.is_same() && i < 2; ++i) {
    totals[i] = std::max<int64_t>(window[i] - 1 - floor_mod(x.dim(i + 2) - 1, strides[i]).value(), 0);
  }
  const Ints pads = halved_pads(totals);
  const Values pooled =
      b.op_with_outputs(Op::kMaxPool, 2, {x}, {{"kernel_shape", window}, {"strides", strides}, {"pads", pads}});
  const auto starts = [&](int64_t i) { return b.sub(b.mul(b.iota(pooled[0].dim(i + 2)), strides[i]), pads[i]); };
  const Value corners = b.add(b.unsqueeze(b.mul(starts(0), width), {1}), starts(1));
  const Value offset = b.sub(b.mod(pooled[1], b.dim(x.dim(2) * width)), corners);
  const Value index = b.sub(offset, b.mul(b.div(offset, width), width - window[1]));
  return {b.transpose(clamp_to_activation(b, pooled[0], options.activation()), to_channels_last(4)),
          b.transpose(b.add(b.cast(index, DType::kF32), 0.1), to_channels_last(4))};
}

Values max_unpool(Builder& b, const SourceOp& op) {
  const auto [x, indices] = op.first<2>();
  const Ints window = raw_options(op).window();
  if (window != raw_options(op).strides()) refuse("its window differs from its strides");
  if (!is_float(indices.dtype())) refuse("its indices are not MediaPipe's");
  const auto spread = [&](Value value) { return b.unsqueeze(b.transpose(value, to_channels_first(4)), {3, 5}); };
  const Value places = b.reshape(b.iota(window[0] * window[1], DType::kI32), {window[0], 1, window[1]});
  const Value y = b.where(b.equal(spread(b.cast(indices, DType::kI32)), places), spread(x), 0);
  return {
      b.transpose(b.reshape(y, {x.dim(0), x.dim(3), x.dim(1) * window[0], x.dim(2) * window[1]}), to_channels_last(4))};
}

}  // namespace

LoweringTable custom_lowerings() {
  return {
      {"custom.AudioSpectrogram", audio_spectrogram},
      {"custom.Convolution2DTransposeBias", transposed_convolution},
      {"custom.MaxPoolingWithArgmax2D", max_pool_with_indices},
      {"custom.MaxUnpooling2D", max_unpool},
      {"custom.Mfcc", mfcc},
      {"custom.TFLite_Detection_PostProcess", detection_post_process},
  };
}

}  // namespace tensorferry::tflite
