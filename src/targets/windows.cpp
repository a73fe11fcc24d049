// Convolutions and pools where the target has no kernel for the type, or an older opset counts windows otherwise.
#include "targets/windows.h"

#include <cmath>

#include "targets/legalise.h"

namespace tensorferry {
namespace {

// Floats of 16 bits are left to widening.
bool lacks_window_kernel(const Call& call, const Type& result, const Goal& goal) {
  return (result.dtype == DType::kF64 || is_integer(result.dtype)) && !has_kernel(call.op, result.dtype, goal);
}

Dims with_batch_and_channels(const Dims& spatial, int64_t each = 0) { return concatenated({each, each}, spatial); }

Legalised convolution_as_product(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  if (!lacks_window_kernel(call, result, goal)) return std::nullopt;
  const Value x = call.input(0);
  const Value weights = call.input(1);
  const Dims kernel = sublist(weights.shape(), 2);
  const WindowAttributes window(call.attrs, kernel.size());
  const int64_t groups = call.attrs.integer("group", 1);
  const Value seen = taps_and_windows(b, padded(b, x, padding_of(window, x, kernel), 0), window, kernel);
  const Dims counts = sublist(seen.shape(), -std::ssize(kernel));
  const Dim depth = product(sublist(weights.shape(), 1));
  const Value columns = b.reshape(seen, {x.dim(0), groups, depth, product(counts)});
  const Value filters = b.reshape(weights, {groups, floor_div(weights.dim(0), groups), depth});
  const Value y = b.reshape(b.matmul(filters, columns), concatenated({x.dim(0), weights.dim(0)}, counts));
  return Values{call.optional_input(2) ? b.add(y, b.unsqueeze(call.input(2), axis_range(1, x.rank() - 1))) : y};
}

// The input with gaps between its pixels, under the kernel turned round.
Legalised transposed_as_convolution(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  if (!lacks_window_kernel(call, result, goal) || !result.shape) return std::nullopt;
  const Value x = call.input(0);
  const Dims kernel = sublist(call.input(1).shape(), 2);
  const WindowAttributes window(call.attrs, kernel.size());
  const Ints added = call.attrs.ints("output_padding", Ints(kernel.size(), 0));
  Padding padding{{0, 0}, {0, 0}, {0, 0}};
  for (size_t i = 0; i < kernel.size(); ++i) {
    const Dim margin = window.reach(i, kernel[i]) - 1;
    const Dim spread = (x.shape()[i + 2] - 1) * window.strides[i] + 1;
    const bool derives_pads = window.same() || call.attrs.has("output_shape");
    const Dim cut = derives_pads ? spread + margin + added[i] - (*result.shape)[i + 2] : window.padding(i);
    const Dim half = window.auto_pad == "SAME_UPPER" ? floor_div(max(cut, 0), 2) : ceil_div(max(cut, 0), 2);
    const Dim before = derives_pads ? half : window.pads[i];
    padding.low.push_back(margin - before);
    padding.high.push_back(margin + added[i] - (cut - before));
    padding.interior.push_back(window.strides[i] - 1);
  }
  const int64_t groups = call.attrs.integer("group", 1);
  const Values operands = {padded(b, x, padding, 0), transposed_kernel(b, call.input(1), groups),
                           call.optional_input(2)};
  return Values{b.op(Op::kConv, operands, {{"dilations", window.dilations}, {"group", groups}})};
}

Legalised global_pool_as_reduction(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  if (!lacks_window_kernel(call, result, goal)) return std::nullopt;
  const Value x = call.input(0);
  return Values{
      b.reduce(call.op == Op::kGlobalMaxPool ? Op::kReduceMax : Op::kReduceMean, x, axis_range(2, x.rank()), true)};
}

// With ceil_mode, a window that would start in the padding is left out. ONNX's inference knows that from opset 22 on,
// so before it, the axis is made to end where the last window does.
Legalised end_at_last_window(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  constexpr int kFirstOpsetThatKnows = 22;
  Value x = call.input(0);
  if (goal.opset >= kFirstOpsetThatKnows || !call.attrs.flag("ceil_mode") || !result.shape) return std::nullopt;
  const Dims kernel = to_dims(call.attrs.ints("kernel_shape"));
  const WindowAttributes window(call.attrs, kernel.size());
  if (window.same()) return b.emit({call.op, call.inputs, call.attrs.with("ceil_mode", 0), call.outputs});
  Ints pads = window.pads;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const auto axis = static_cast<int64_t>(i) + 2;
    const Dim end = ((*result.shape)[axis] - 1) * window.strides[i] + window.reach(i, kernel[i]) - pads[i];
    const Dim excess = end - x.dim(axis);
    int64_t& after = pads[i + kernel.size()];
    if (!excess.is_static() || excess.value() >= after) continue;
    if (excess.value() < 0 && call.outputs > 1) refuse_below_opset(kFirstOpsetThatKnows);
    if (excess.value() < 0) x = b.slice_axis(x, axis, 0, end);
    after = std::max<int64_t>(excess.value(), 0);
  }
  if (x == call.input(0) && pads == window.pads) return std::nullopt;
  Attributes attrs = call.attrs.with("pads", pads);
  attrs.erase("auto_pad");
  return b.emit({call.op, {x}, attrs, call.outputs});
}

Legalised average_without_kernel(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  if (!result.shape || !lacks_window_kernel(call, result, goal)) return std::nullopt;
  return Values{average_by_sums(b, call, result)};
}

}  // namespace

Padding padding_of(const WindowAttributes& window, Value x, const Dims& kernel) {
  Padding padding{{0, 0}, {0, 0}, Dims(x.rank(), 0)};
  for (size_t i = 0; i < kernel.size(); ++i) {
    const Dim& size = x.shape()[i + 2];
    const Dim covered = (ceil_div(size, window.strides[i]) - 1) * window.strides[i] + window.reach(i, kernel[i]);
    const Dim total = window.same() ? max(covered - size, 0) : window.padding(i);
    const Dim half = window.auto_pad == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2);
    padding.low.push_back(window.same() ? half : window.pads[i]);
    padding.high.push_back(total - padding.low.back());
  }
  return padding;
}

Value taps_and_windows(Builder& b, Value x, const WindowAttributes& window, const Dims& kernel) {
  Ints windows, taps;
  for (int64_t i = 0; i < std::ssize(kernel); ++i) {
    x = unfolded(b, x, 2 + 2 * i, kernel[i], window.strides[i], window.dilations[i]);
    windows.push_back(2 + 2 * i);
    taps.push_back(3 + 2 * i);
  }
  return b.transpose(x, concatenated(concatenated({0, 1}, taps), windows));
}

Values max_pool_by_taps(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const Dims kernel = to_dims(call.attrs.ints("kernel_shape"));
  const WindowAttributes window(call.attrs, kernel.size());
  const auto taps_of = [&](Value image, Operand filler) {
    const Value taps = taps_and_windows(b, padded(b, image, padding_of(window, x, kernel), filler), window, kernel);
    return b.reshape(taps, concatenated({x.dim(0), x.dim(1), product(kernel)}, sublist(taps.shape(), x.rank())));
  };
  const Value taps = taps_of(x, is_float(x.dtype()) ? Operand(-HUGE_VAL) : Operand(lowest_integer(x.dtype())));
  const Value largest = b.reduce(Op::kReduceMax, taps, {2}, true);
  if (call.outputs == 1) return {b.squeeze(largest, {2})};
  // Of equal taps the first counts, and the padding never does.
  const Value places = taps_of(b.reshape(b.iota(product(x.shape())), x.shape()), INT32_MAX);
  return {b.squeeze(largest, {2}), b.reduce(Op::kReduceMin, b.where(b.less(taps, largest), INT32_MAX, places), {2})};
}

Value average_by_sums(Builder& b, const Call& call, const Type& result) {
  const Value x = call.input(0);
  const Dims kernel = to_dims(call.attrs.ints("kernel_shape"));
  const WindowAttributes window(call.attrs, kernel.size());
  const Padding padding = padding_of(window, x, kernel);
  // With ceil_mode, the last window reaches beyond the padding, into what never counts.
  Padding beyond{Dims(x.rank(), 0), {0, 0}, Dims(x.rank(), 0)};
  for (size_t i = 0; i < kernel.size(); ++i) {
    const Dim covered = ((*result.shape)[i + 2] - 1) * window.strides[i] + window.reach(i, kernel[i]);
    const Dim size = x.shape()[i + 2] + padding.low[i + 2] + padding.high[i + 2];
    beyond.high.push_back(call.attrs.flag("ceil_mode") ? covered - size : 0);
  }
  const auto sums = [&](Value image, int filler) {
    const Value seen = taps_and_windows(b, padded(b, padded(b, image, padding, filler), beyond, 0), window, kernel);
    return b.reduce(Op::kReduceSum, seen, axis_range(2, x.rank()));
  };
  const Value total = sums(x, 0);
  const Value ones = b.full(with_batch_and_channels(sublist(x.shape(), 2), 1), 1, result.dtype);
  return b.div(total, sums(ones, call.attrs.flag("count_include_pad")));
}

const LegaliseRules& window_rules() {
  static const LegaliseRules rules = {
      {Op::kAveragePool, end_at_last_window},
      {Op::kAveragePool, average_without_kernel},
      {Op::kConv, convolution_as_product},
      {Op::kConvTranspose, transposed_as_convolution},
      {Op::kGlobalAveragePool, global_pool_as_reduction},
      {Op::kGlobalMaxPool, global_pool_as_reduction},
      {Op::kLpPool, end_at_last_window},
      {Op::kMaxPool, end_at_last_window},
  };
  return rules;
}

}  // namespace tensorferry
