// Crops of feature maps, one box at a time. What a box reads stays in the cache, and a Scan, unlike a Loop, writes
// straight into its result.
#include "ops/image_sampling.h"
#include "targets/onnxruntime/image_spellings.h"

namespace tensorferry::onnxruntime {
namespace {

// With fewer, a trip costs more than its pixels do.
constexpr int64_t kFewestChannels = 32;
constexpr int64_t kFewestElementsOfCrop = 4096;

// Resize computes the positions itself, and rounds them otherwise. Up to this size they are off by less than half
// of kMarginOfPixel.
constexpr int64_t kLongestResizedSide = 128;
constexpr double kMarginOfPixel = 1.0 / 8192;

// What each box reads along one axis.
struct CropAxis {
  /// [boxes, size, 2]: the two neighbours of each position.
  Value pixels, weights;
  /// [boxes, size]: counts up in steps of `stride`, and is the crop's area where the position is outside the image.
  Value places;
  /// [boxes]: whether all positions are inside, and so far from a pixel that rounding cannot change their neighbours.
  Value is_clear;

  CropAxis(Builder& b, const Crops& crops, int64_t axis, const Dim& stride) {
    const Dim& length = crops.image.dim(axis + 1);
    const Value position = crops.coordinates(b, axis);
    const Value low = b.floor(position);
    const Value share = b.sub(position, low);
    const Value is_inside = is_within_pixels(b, position, length);
    pixels = pixel_index(b, b.stack({low, b.op(Op::kCeil, {position})}, 2), length);
    weights = b.stack({b.sub(1, share), share}, 2);
    places = b.where(is_inside, b.mul(b.iota(crops.size[axis]), b.dim(stride)), b.dim(product(crops.size)));
    const Value is_between = b.less(b.abs(b.sub(share, 0.5)), 0.5 - kMarginOfPixel);
    const Value clear = b.cast(b.logical_and(is_inside, is_between), DType::kF32);
    is_clear = b.equal(b.reduce(Op::kReduceSum, clear, {1}), crops.size[axis].value());
  }
};

// [boxes, 8]: each box as Resize takes it, on the images of the batch laid one below the other.
Value regions_in_stack(Builder& b, const Crops& crops) {
  const Dim& height = crops.image.dim(1);
  const auto real = [&](const Dim& size) { return b.cast(b.dim(size), DType::kF32); };
  const Value last_row = real(max(crops.image.dim(0) * height - 1, 1));
  const Value offset = b.div(b.mul(b.unsqueeze(b.cast(crops.batch_index, DType::kF32), {1}), real(height)), last_row);
  const auto row = [&](Value edge) { return b.add(b.mul(edge, b.div(real(height - 1), last_row)), offset); };
  const Values edges = b.split(crops.boxes, 1, Dims(4, 1));
  const Value zeros = b.full_like(edges[0], 0);
  const Value ones = b.full_like(edges[0], 1);
  return b.concat({zeros, row(edges[0]), edges[1], zeros, ones, row(edges[2]), edges[3], ones}, 1);
}

Value scanned(Builder& b, const Values& rows, const Type& result, const std::function<Values(const Values&)>& body) {
  Types items;
  for (const Value x : rows) items.push_back(Type::tensor(x.dtype(), sublist(x.shape(), 1)));
  return b.opaque({Op::kScan, rows, {{"num_scan_inputs", rows.size()}}}, {result}, {&b.region(items, body)})[0];
}

Value crops_by_scan(Builder& b, const Crops& crops) {
  enum : uint8_t { kResizes, kRegion, kRows, kColumns, kRowWeights, kColumnWeights, kRowPlaces, kColumnPlaces };
  const Dim height = crops.image.dim(0) * crops.image.dim(1);
  const Dim& width = crops.image.dim(2);
  const Dim& channels = crops.image.dim(3);
  const Dim area = product(crops.size);
  const Value stack = b.reshape(crops.image, {1, height, width, channels});
  const Value pixels = b.reshape(crops.image, {height * width, channels});

  const auto by_resize = [&](const Values& box) {
    const Value sizes = b.dims({1, crops.size[0], crops.size[1], channels});
    const Attributes attrs = {{"mode", "linear"}, {"coordinate_transformation_mode", "tf_crop_and_resize"}};
    return b.squeeze(b.op(Op::kResize, {stack, box[kRegion], {}, sizes}, attrs), {0});
  };
  const auto by_gathers = [&](const Values& box) {
    const Value corners = b.gather(pixels, b.reshape(b.add(box[kRows], box[kColumns]), {area, 4}));
    const Value weights = b.reshape(b.mul(box[kRowWeights], box[kColumnWeights]), {area, 1, 4});
    const Value samples = b.squeeze(b.matmul(weights, corners), {1});
    const Value with_filler = b.concat({samples, b.full({1, channels}, crops.filler, DType::kF32)}, 0);
    return b.gather(with_filler, b.min(b.add(box[kRowPlaces], box[kColumnPlaces]), area.value()));
  };

  const CropAxis y(b, crops, 0, crops.size[1]);
  const CropAxis x(b, crops, 1, 1);
  const Value is_small = b.less_equal(b.dim(max(height, width)), kLongestResizedSide);
  // Its Resize ignores the region along an axis whose size stays.
  const Value changes_sizes =
      b.logical_and(b.not_equal(b.dim(height), b.dim(crops.size[0])), b.not_equal(b.dim(width), b.dim(crops.size[1])));
  const Value first_row = b.mul(b.cast(crops.batch_index, DType::kI64), b.dim(crops.image.dim(1)));
  const Value rows = b.mul(b.add(y.pixels, b.unsqueeze(first_row, {1, 2})), b.dim(width));
  const Values boxes = {b.logical_and(b.logical_and(y.is_clear, x.is_clear), b.logical_and(is_small, changes_sizes)),
                        regions_in_stack(b, crops),
                        b.unsqueeze(rows, {2, 4}),
                        b.unsqueeze(x.pixels, {2}),
                        b.unsqueeze(y.weights, {2, 4}),
                        b.unsqueeze(x.weights, {2}),
                        b.unsqueeze(y.places, {2}),
                        x.places};
  return scanned(b, boxes, Type::tensor(DType::kF32, crops.shape()), [&](const Values& box) {
    return b.if_else(
        box[kResizes], [&] { return Values{by_resize(box)}; }, [&] { return Values{by_gathers(box)}; });
  });
}

Rewrite crop_box_by_box(Builder& b, const Node& node) {
  const Crops crops = Crops::of(call_of(node));
  const int64_t channels = crops.image.dim(3).value();
  if (channels < kFewestChannels || (product(crops.size) * channels).value() < kFewestElementsOfCrop ||
      contains(crops.size, 1))
    return decline("its crops are too small to be taken one by one");
  // Its Scan makes at least one trip.
  const Value cut = b.if_else(
      b.greater(b.dim(crops.boxes.dim(0)), 0), [&] { return Values{crops_by_scan(b, crops)}; },
      [&] { return Values{b.full(crops.shape(), 0, DType::kF32)}; })[0];
  return b.assume(cut, crops.shape());
}

}  // namespace

RewriteRules crop_spellings() { return {{Op::kCoreCropAndResize, "crops box by box", crop_box_by_box}}; }

}  // namespace tensorferry::onnxruntime
