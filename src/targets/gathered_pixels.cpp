// Resize as gathers, for the forms that an engine lacks or gets wrong.
#include "targets/equivalents.h"

namespace tensorferry {
namespace {

namespace resize {
enum Input : uint8_t { kX, kRegion, kScales, kSizes };
}

std::string mode_of(const Call& call) { return call.attrs.text("mode", "nearest"); }
std::string mapping_of(const Call& call) { return call.attrs.text("coordinate_transformation_mode", "half_pixel"); }

// One axis, in float32 as in ONNX's definition.
class AxisResizer {
 public:
  AxisResizer(Builder& b, const Call& call, const Dim& from, const Dim& to, Value scale)
      : b_(b), call_(call), from_(from), to_(to), scale_(scale), size_(real(from)) {}

  Value resized(Value x, int64_t axis) const {
    const Value place = places();
    const std::string mode = mode_of(call_);
    if (mode == "nearest") return b_.gather(x, pixel(nearest(place)), axis);
    const int64_t radius = mode == "linear" ? 1 : 2;
    const bool widens = call_.attrs.flag("antialias");
    const Value narrowing = widens ? b_.min(scale_, 1) : b_.scalar(1, DType::kF32);
    const Dim reach = b_.sizes(b_.cast(b_.op(Op::kCeil, {b_.div(radius, narrowing)}), DType::kI64))[0];
    const Value column = b_.unsqueeze(place, {1});
    const Value taps = b_.add(b_.floor(column), b_.sub(b_.iota(reach * 2, DType::kF32), real(reach - 1)));
    Value weights = filter(b_.abs(b_.mul(b_.sub(taps, column), narrowing)), radius);
    const bool excludes = call_.attrs.flag("exclude_outside");
    if (excludes) weights = b_.where(b_.logical_and(b_.greater_equal(taps, 0), b_.less(taps, size_)), weights, 0);
    if (excludes || widens) weights = b_.div(weights, b_.reduce(Op::kReduceSum, weights, {1}, true));
    const Value factors = b_.unsqueeze(b_.cast(weights, x.dtype()), axis_range(2, x.rank() - axis + 1));
    return b_.reduce(Op::kReduceSum, b_.mul(b_.gather(x, pixel(taps), axis), factors), {axis + 1});
  }

 private:
  Value real(const Dim& size) const { return b_.cast(b_.dim(size), DType::kF32); }
  Value pixel(Value place) const { return b_.min(b_.max(b_.cast(place, DType::kI64), 0), b_.dim(from_ - 1)); }

  Value places() const {
    const std::string mapping = mapping_of(call_);
    const Value index = b_.iota(to_, DType::kF32);
    if (mapping == "asymmetric") return b_.div(index, scale_);
    if (mapping == "align_corners") return b_.div(b_.mul(index, real(from_ - 1)), real(max(to_ - 1, 1)));
    const Value centre = b_.div(b_.add(index, 0.5), scale_);
    if (mapping == "tf_half_pixel_for_nn") return centre;
    const Value place = b_.sub(centre, 0.5);
    if (mapping == "half_pixel") return place;
    if (mapping == "pytorch_half_pixel") return b_.where(b_.greater(b_.dim(to_), 1), place, 0);
    if (mapping != "half_pixel_symmetric") refuse("ONNX has no Resize by {}", mapping);
    return b_.add(place, b_.mul(b_.div(size_, 2), b_.sub(1, b_.div(real(to_), b_.mul(scale_, size_)))));
  }

  Value nearest(Value place) const {
    const std::string rounding = call_.attrs.text("nearest_mode", "round_prefer_floor");
    if (rounding == "floor") return b_.floor(place);
    if (rounding == "round_prefer_ceil") return b_.floor(b_.add(place, 0.5));
    return b_.op(Op::kCeil, {rounding == "ceil" ? place : b_.sub(place, 0.5)});
  }

  Value filter(Value distance, int64_t radius) const {
    const Value is_near = b_.less(distance, 1);
    if (radius == 1) return b_.where(is_near, b_.sub(1, distance), 0);
    const double a = call_.attrs.real("cubic_coeff_a", -0.75);
    const Value inner = b_.add(b_.mul(b_.mul(b_.sub(b_.mul(distance, a + 2), a + 3), distance), distance), 1);
    const Value outer = b_.mul(b_.sub(b_.mul(b_.add(b_.mul(b_.sub(distance, 5), distance), 8), distance), 4), a);
    return b_.where(is_near, inner, b_.where(b_.less(distance, 2), outer, 0));
  }

  Builder& b_;
  const Call& call_;
  Dim from_, to_;
  Value scale_, size_;
};

}  // namespace

Value resize_by_gathers(Builder& b, const Call& call, const Type& result, const Target& target) {
  Value x = call.input(resize::kX);
  if (call.attrs.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    refuse("{} cannot take a Resize that keeps the aspect ratio", target.title);
  if (!is_float(x.dtype()) && mode_of(call) != "nearest") refuse("{} cannot interpolate integers", target.title);
  if (mapping_of(call) == "tf_crop_and_resize") refuse("{} cannot take a Resize by tf_crop_and_resize", target.title);
  const Ints axes = normalize_axes(call.attrs.ints("axes", axis_range(0, x.rank())), x.rank());
  const Value sizes = call.optional_input(resize::kSizes);
  const auto real = [&](const Dim& size) { return b.cast(b.dim(size), DType::kF32); };
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Dim from = x.dim(axes[i]);
    Dim to = (*result.shape)[axes[i]];
    Value scale = sizes ? Value() : b.gather(call.input(resize::kScales), i);
    if (!b.can_compute({to}))
      to = scale && scale.uniform() == 1.0 ? from
           : sizes                         ? b.sizes(sizes)[i]
                                           : b.sizes(b.cast(b.mul(real(from), scale), DType::kI64))[0];
    if (sizes ? to == from : scale.uniform() == 1.0) continue;
    x = AxisResizer(b, call, from, to, sizes ? b.div(real(to), real(from)) : scale).resized(x, axes[i]);
  }
  return x;
}

}  // namespace tensorferry
