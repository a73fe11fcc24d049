// The importer works SAME padding out only for sizes that it knows, and then wrongly for some windows.
#include "targets/windows.h"

#include "targets/tvm/faults.h"

namespace tensorferry::tvm {
namespace {

Attributes with_pads(Attributes attrs, const Ints& pads) {
  attrs.erase("auto_pad");
  attrs.erase("output_shape");
  attrs.erase("ceil_mode");
  return attrs.set("pads", pads);
}

Legalised explicit_padding(Builder& b, const Call& call, const Type& result, const Goal&) {
  const Value x = call.input(0);
  if (!call.attrs.text("auto_pad", "").starts_with("SAME") || !x.has_rank() || call.outputs > 1) return std::nullopt;
  const Dims kernel =
      call.op == Op::kConv ? sublist(call.input(1).shape(), 2) : to_dims(call.attrs.ints("kernel_shape"));
  const Padding padding = padding_of(WindowAttributes(call.attrs, kernel.size()), x, kernel);
  if (const auto pads = static_values(concatenated(sublist(padding.low, 2), sublist(padding.high, 2))))
    return b.emit({call.op, call.inputs, with_pads(call.attrs, *pads)});

  const auto over_padded = [&](Value image, Operand filler) {
    const Values operands = concatenated({b.pad(image, padding.low, padding.high, filler)}, sublist(call.inputs, 1));
    const Value y = b.op(call.op, operands, with_pads(call.attrs, Ints(2 * kernel.size(), 0)));
    return with_type(b, y, result);
  };
  if (call.op == Op::kMaxPool)
    return Values{over_padded(x, is_float(x.dtype()) ? Operand(-INFINITY) : Operand(lowest_integer(x.dtype())))};
  const Value y = over_padded(x, 0);
  if (call.op != Op::kAveragePool || call.attrs.flag("count_include_pad")) return Values{y};
  return Values{b.div(y, over_padded(b.full(concatenated({1, 1}, sublist(x.shape(), 2)), 1, x.dtype()), 0))};
}

// It ignores output_shape.
Legalised transposed_by_pads(Builder& b, const Call& call, const Type& result, const Goal&) {
  const Value x = call.input(0);
  if (!call.attrs.has("output_shape") || !x.has_rank() || !result.shape) return std::nullopt;
  const Dims kernel = sublist(call.input(1).shape(), 2);
  const WindowAttributes window(call.attrs, kernel.size());
  Ints added = call.attrs.ints("output_padding", Ints(kernel.size(), 0));
  Ints before, after;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const Dim whole = (x.shape()[i + 2] - 1) * window.strides[i] + window.reach(i, kernel[i]) + added[i];
    const Dim excess = whole - (*result.shape)[i + 2];
    if (!excess.is_static()) return std::nullopt;
    const int64_t cut = std::max<int64_t>(excess.value(), 0);
    added[i] += cut - excess.value();
    before.push_back(window.auto_pad == "SAME_UPPER" ? cut / 2 : cut - cut / 2);
    after.push_back(cut - before.back());
  }
  return b.emit(
      {call.op, call.inputs, with_pads(call.attrs, concatenated(before, after)).with("output_padding", added)});
}

}  // namespace

Faults window_faults() {
  return {
      {"SAME padding", kShown, {Op::kAveragePool, Op::kConv, Op::kLpPool, Op::kMaxPool}, explicit_padding},
      {"output_shape", kShown, {Op::kConvTranspose}, transposed_by_pads},
  };
}

}  // namespace tensorferry::tvm
