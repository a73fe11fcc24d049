// TVM resizes only the last axes, to sizes that it knows. It takes the scale from those sizes, ignores antialiasing and
// rounds to the nearest pixel in its own way. Elsewhere the pixels are gathered, one axis after the other.
#include <bit>

#include "targets/tvm/faults.h"

namespace tensorferry::tvm {
namespace {

namespace resize {
enum Input : uint8_t { kX, kRegion, kScales, kSizes };
}

std::string mode_of(const Call& call) { return call.attrs.text("mode", "nearest"); }
std::string mapping_of(const Call& call) { return call.attrs.text("coordinate_transformation_mode", "half_pixel"); }

bool is_resized_rightly(const Call& call, const Type& result, const Goal& goal) {
  constexpr int kFirstOpsetWithoutEmptyOperands = 13;
  const Value x = call.input(0);
  const auto from = static_values(sublist(x.shape(), 2));
  const auto to = static_values(sublist(*result.shape, 2));
  const bool keeps_first_axes = sublist(x.shape(), 0, 2) == sublist(*result.shape, 0, 2);
  if (x.rank() != 4 || !from || !to || !keeps_first_axes || x.dtype() != DType::kF32) return false;
  if (goal.opset < kFirstOpsetWithoutEmptyOperands || call.attrs.flag("antialias") || call.attrs.has("axes") ||
      call.attrs.has("keep_aspect_ratio_policy") || std::ranges::any_of(sublist(call.inputs, 1), varies))
    return false;
  const std::string mapping = mapping_of(call);
  if (mapping != "half_pixel" && mapping != "asymmetric" && mapping != "align_corners") return false;
  const Value scales = call.optional_input(resize::kScales);
  if (scales && call.optional_input(resize::kSizes)) return false;
  for (size_t i = 0; i < 2; ++i) {
    const bool is_multiple = (*from)[i] > 0 && (*to)[i] % (*from)[i] == 0;
    const bool doubles = is_multiple && std::has_single_bit(static_cast<uint64_t>((*to)[i] / (*from)[i]));
    if (mode_of(call) == "nearest" && (!doubles || mapping == "align_corners")) return false;
    if (scales && scales.constant()->floats()[i + 2] * static_cast<double>((*from)[i]) != static_cast<double>((*to)[i]))
      return false;
    if ((*to)[i] == 1) return false;
  }
  return true;
}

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
    if (mapping != "half_pixel_symmetric") refuse("TVM cannot take a Resize by {}", mapping);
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

Legalised resize_by_gathers(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  Value x = call.input(resize::kX);
  if (!x.has_rank() || !result.shape || is_resized_rightly(call, result, goal)) return std::nullopt;
  if (call.attrs.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    refuse("TVM cannot take a Resize that keeps the aspect ratio");
  if (!is_float(x.dtype()) && mode_of(call) != "nearest") refuse("TVM cannot interpolate integers");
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
  return Values{x};
}

}  // namespace

Faults resize_faults() { return {{"Resize", kShown, {Op::kResize}, resize_by_gathers}}; }

}  // namespace tensorferry::tvm
