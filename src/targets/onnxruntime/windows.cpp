// Convolutions and pools.
#include "targets/windows.h"

#include <cmath>

#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

bool is_dilated(const WindowAttributes& window) { return element_count(window.dilations) != 1; }

// ONNX Runtime gets `auto_pad` wrong with dilations, and where a stride outruns the window.
bool misjudges_same(const WindowAttributes& window, const Dims& kernel) {
  bool outruns = false;
  for (size_t i = 0; i < kernel.size(); ++i) outruns |= !provably_less_equal(window.strides[i], kernel[i]);
  return window.same() && (is_dilated(window) || outruns);
}

// Its pools take at most three axes, and less padding than the window has taps.
bool pool_takes(const WindowAttributes& window, const Dims& kernel) {
  bool pads_less = true;
  for (size_t i = 0; i < window.pads.size(); ++i) pads_less &= window.pads[i] < kernel[i % kernel.size()].value();
  return kernel.size() <= kMostPooledAxes && pads_less && !misjudges_same(window, kernel);
}

Attributes without_padding(Attributes attrs) {
  attrs.erase("auto_pad");
  attrs.erase("pads");
  return attrs;
}

Value with_its_padding(Builder& b, Value x, const WindowAttributes& window, const Dims& kernel, Operand filler) {
  const Padding padding = padding_of(window, x, kernel);
  return b.pad(x, padding.low, padding.high, filler);
}

Legalised pad_before_convolution(Builder& b, const Call& call, const Type&, const Goal&) {
  if (!call.attrs.text("auto_pad", "").starts_with("SAME") || !call.input(1).has_rank()) return std::nullopt;
  const Dims kernel = sublist(call.input(1).shape(), 2);
  const WindowAttributes window(call.attrs, kernel.size());
  if (!misjudges_same(window, kernel)) return std::nullopt;
  const Value x = b.assume_rank(call.input(0), call.input(1).rank());
  const Value image = with_its_padding(b, x, window, kernel, 0);
  return Values{b.op(call.op, concatenated({image}, sublist(call.inputs, 1)), without_padding(call.attrs))};
}

Legalised pad_before_max_pool(Builder& b, const Call& call, const Type& result, const Goal&) {
  const Dims kernel = to_dims(call.attrs.ints("kernel_shape"));
  const WindowAttributes window(call.attrs, kernel.size());
  if (pool_takes(window, kernel)) return std::nullopt;
  if (call.outputs > 1 || call.attrs.flag("ceil_mode")) refuse("ONNX Runtime's MaxPool cannot take its window");
  const Operand lowest = is_float(result.dtype) ? Operand(-INFINITY) : Operand(lowest_integer(result.dtype));
  const Value image = with_its_padding(b, call.input(0), window, kernel, lowest);
  if (kernel.size() <= kMostPooledAxes) return Values{b.op(call.op, {image}, without_padding(call.attrs))};
  return Values{b.reduce(Op::kReduceMax, taps_and_windows(b, image, window, kernel), axis_range(2, image.rank()))};
}

// ONNX Runtime takes one zero point for all weights.
Legalised integer_convolution_by_channel(Builder& b, const Call& call, const Type& result, const Goal&) {
  const Value zero_points = call.optional_input(3);
  if (!zero_points || product(zero_points.shape()) == 1) return std::nullopt;
  const auto wide = [&](Value x) { return b.cast(x, result.dtype); };
  const Value x = call.optional_input(2) ? b.sub(wide(call.input(0)), wide(call.input(2))) : wide(call.input(0));
  const Value weights = b.sub(wide(call.input(1)), b.unsqueeze(wide(zero_points), axis_range(1, x.rank())));
  return Values{b.op(Op::kConv, {x, weights}, call.attrs)};
}

Legalised unpool_of_many_axes(Builder&, const Call& call, const Type&, const Goal&) {
  if (call.attrs.ints("kernel_shape").size() > kMostPooledAxes) refuse("ONNX Runtime unpools at most three axes");
  return std::nullopt;
}

// It also miscounts the taps of a dilated window that reaches beyond the padding.
Legalised average_of_odd_window(Builder& b, const Call& call, const Type& result, const Goal&) {
  const Dims kernel = to_dims(call.attrs.ints("kernel_shape"));
  const WindowAttributes window(call.attrs, kernel.size());
  const bool miscounts = is_dilated(window) && call.attrs.flag("ceil_mode") && call.attrs.flag("count_include_pad");
  if (!result.shape || (pool_takes(window, kernel) && !miscounts)) return std::nullopt;
  const bool only_misjudges = window.same() && !is_dilated(window) && kernel.size() <= kMostPooledAxes;
  if (!only_misjudges || call.attrs.flag("ceil_mode")) return Values{average_by_sums(b, call, result)};
  const Value x = call.input(0);
  const auto with_zeros = [&](Value image) {
    return b.op(call.op, {with_its_padding(b, image, window, kernel, 0)}, without_padding(call.attrs));
  };
  const Value mean = with_zeros(x);
  if (call.attrs.flag("count_include_pad")) return Values{mean};
  return Values{b.div(mean, with_zeros(b.full(concatenated({1, 1}, sublist(x.shape(), 2)), 1, result.dtype)))};
}

// For each axis, the least size that holds a window.
Dims least_sizes(const Attributes& attrs) {
  Dims sizes = to_dims(attrs.ints("kernel_shape"));
  const WindowAttributes window(attrs, sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    const bool is_counted_right = window.same() || attrs.flag("ceil_mode") || window.strides[i] == 1;
    sizes[i] = is_counted_right ? 0 : window.reach(i, sizes[i]) - window.padding(i);
  }
  return sizes;
}

bool feeds_convolution(Value x, int& steps_left) {
  return std::ranges::any_of(x.uses(), [&](const Use& use) {
    const Node& user = *use.node;
    if (user.op.is(Op::kConv, Op::kConvTranspose)) return true;
    return --steps_left > 0 && user.op != Op::kShape && !user.outputs().empty() &&
           feeds_convolution(user.output(), steps_left);
  });
}

// No guard helps in front of a convolution, which takes no empty image.
bool may_outreach_image(const Node& pool) {
  constexpr int kMostSteps = 64;
  const Value x = pool.input(0);
  if (!x.has_rank()) return false;
  const Dims least = least_sizes(pool.attrs);
  bool outreaches = false;
  for (int64_t i = 0; i < std::ssize(least); ++i)
    outreaches |= least[i].value() > 1 && !provably_less_equal(least[i], x.dim(i + 2));
  int steps_left = kMostSteps;
  return outreaches && !feeds_convolution(pool.output(), steps_left);
}

// It rounds the count of windows towards zero, and so finds one in an image that is a little too small.
Values pool_of_whole_windows(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const Ints axes = axis_range(2, x.rank());
  const Value is_small = b.less(b.dims(sublist(x.shape(), 2)), b.dims(least_sizes(call.attrs)));
  const Value ends = b.where(is_small, b.ints({0}), b.ints({INT64_MAX}));
  Values results = b.emit(call);
  for (Value& y : results) y = b.op(Op::kSlice, {y, b.ints(Ints(axes.size(), 0)), ends, b.ints(axes)});
  return results;
}

}  // namespace

Faults window_faults() {
  return {
      {"SAME with dilations", kShown, {Op::kConv}, pad_before_convolution},
      {"windows of MaxPool", kShown, {Op::kMaxPool}, pad_before_max_pool},
      {"windows of AveragePool", kShown, {Op::kAveragePool}, average_of_odd_window},
      {"a window too many",
       kShown,
       {Op::kAveragePool, Op::kLpPool, Op::kMaxPool},
       BeforeOptimising{may_outreach_image, pool_of_whole_windows}},
      {"zero points by channel", kShown, {Op::kConvInteger}, integer_convolution_by_channel},
      {"MaxUnpool of four axes", kShown, {Op::kMaxUnpool}, unpool_of_many_axes},
  };
}

}  // namespace tensorferry::onnxruntime
