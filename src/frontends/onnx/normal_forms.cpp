#include "frontends/onnx/normal_forms.h"

#include <cmath>

#include "recipes/einsum_terms.h"

namespace tensorferry::onnx_input {

Built steps_first(Builder& b, Call& call) {
  enum : uint8_t { kX = 0, kInitialH = 5, kInitialC = 6 };
  if (!call.attrs.flag("layout")) return kEdited;
  call.attrs.erase("layout");
  for (const size_t i : {kX, kInitialH, kInitialC}) {
    if (call.optional_input(i)) call.inputs[i] = b.transpose(call.input(i), {1, 0, 2});
  }
  Values results = b.emit(call);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = b.transpose(results[i], i == 0 ? Ints{2, 0, 1, 3} : Ints{1, 0, 2});
  return results;
}

// In the IR, as in ONNX's inference, only the axes of an ellipsis that the result keeps broadcast.
Built einsum_without_broadcasts(Builder& b, Call& call) {
  const auto einsum = Einsum::of(call);
  for (size_t i = 0; einsum && i < einsum->operands.size(); ++i) {
    const Labelled& x = einsum->operands[i];
    Dims shape = x.value.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const char label = x.labels[axis];
      if (!contains(einsum->result, label) || std::isalpha(label) != 0) shape[axis] = einsum->size_of(label);
    }
    call.inputs[i] = b.broadcast_to(x.value, shape);
  }
  return kEdited;
}

// 10 times 0.7 is 7 in float32, as runtimes compute it, and just below 7 in float64, as ONNX's inference does. Such
// axes get their size, and the others a Resize of their own, since a size implies its own scale.
Built resize_to_one_size(Builder& b, Call& call) {
  enum : uint8_t { kScales = 2, kSizes = 3 };
  const Value x = call.input(0);
  const Tensor* given =
      call.op == Op::kResize && call.optional_input(kScales) ? call.input(kScales).constant() : nullptr;
  if (!given || !x.has_rank() || call.attrs.text("coordinate_transformation_mode", "") == "tf_crop_and_resize")
    return kEdited;
  const Ints axes = normalize_axes(call.attrs.ints("axes", axis_range(0, x.rank())), x.rank());
  Floats scales = given->floats();
  Dims sizes = x.shape();
  for (size_t i = 0; i < std::min(axes.size(), scales.size()); ++i) {
    if (!x.dim(axes[i]).is_static()) continue;
    const auto size = static_cast<double>(x.dim(axes[i]).value());
    const double in_float32 = std::floor(static_cast<float>(size) * static_cast<float>(scales[i]));
    if (in_float32 == std::floor(size * scales[i]) || !(in_float32 >= 0 && in_float32 < INT32_MAX)) continue;
    sizes[axes[i]] = static_cast<int64_t>(in_float32);
    scales[i] = 1;
  }
  if (sizes == x.shape()) return kEdited;
  Attributes by_sizes = call.attrs;
  by_sizes.erase("axes");
  by_sizes.erase("keep_aspect_ratio_policy");
  call.inputs[0] = b.op(Op::kResize, {x, {}, {}, b.dims(sizes)}, by_sizes);
  call.inputs[kScales] = b.constant(Tensor::from_floats(DType::kF32, given->dims(), scales));
  return call.input(kScales).uniform() == 1.0 ? Built(Values{call.input(0)}) : kEdited;
}

// The old value counts as one more update. Integers round down.
Built scatter_means_by_sums(Builder& b, Call& call) {
  if (call.attrs.text("reduction", "") != "mean") return kEdited;
  const DType dtype = call.input(0).dtype();
  const DType wide = !is_float(dtype) ? DType::kI64 : dtype == DType::kF64 ? dtype : DType::kF32;
  const Value base = b.cast(call.input(0), wide);
  const Value updates = b.cast(call.input(2), wide);
  const Attributes adding = call.attrs.with("reduction", "add");
  const Value sums = b.op(call.op, {base, call.input(1), updates}, adding);
  const Value ones = b.full_like(base, 1);
  const Value counts = b.op(call.op, {ones, call.input(1), b.full_like(updates, 1)}, adding);
  return Values{b.cast(b.div(is_float(wide) ? sums : b.sub(sums, b.mod(sums, counts)), counts), dtype)};
}

Built gemm_of_matrices(Builder& b, Call& call) {
  if (call.attrs.real("beta", 1) == 0) call.inputs.resize(2);
  Value x = call.input(0);
  if (x.has_rank() && x.rank() == 2) return kEdited;
  if (call.attrs.flag("transA") && x.rank() > 1)
    x = b.transpose(x, concatenated(axis_range(0, x.rank() - 2), {x.rank() - 1, x.rank() - 2}));
  const Value weights = call.attrs.flag("transB") ? b.transpose(call.input(1), {1, 0}) : call.input(1);
  const Value product = b.mul(b.matmul(x, weights), call.attrs.real("alpha", 1));
  return Values{call.optional_input(2) ? b.add(product, b.mul(call.input(2), call.attrs.real("beta", 1))) : product};
}

}  // namespace tensorferry::onnx_input
