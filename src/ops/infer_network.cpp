// Inference for the layers of networks, whose spatial sizes the ONNX library gives up on when they are symbolic.
#include <cmath>
#include <functional>

#include "ops/image_sampling.h"
#include "ops/infer.h"
#include "ops/inference_rules.h"
#include "ops/schema.h"
#include "ops/window_attributes.h"

namespace tensorferry {
namespace {

void check_kernel(const Dims& kernel) {
  const auto is_empty = [](const Dim& size) { return size.is_static() && size.value() < 1; };
  if (std::ranges::any_of(kernel, is_empty)) refuse("its kernel has the size {}", to_string(kernel));
}

// Weights are [outputs, inputs / groups, kernel...], and those of ConvTranspose [inputs, outputs / groups, kernel...].
void check_convolution(const Call& call) {
  const Value x = call.input(0);
  const Value w = call.input(1);
  const int64_t groups = call.attrs.integer("group", 1);
  if (groups < 1) refuse("it has {} groups", groups);
  if (!w.has_rank()) return;
  Dim inputs = w.dim(1) * groups;
  Dim outputs = w.dim(0);
  if (call.op == Op::kConvTranspose) std::swap(inputs, outputs);
  if (x.has_rank() && (x.rank() != w.rank() || provably_differ(x.dim(1), inputs))) {
    refuse("it convolves {} with {}", to_string(x.type()), to_string(w.type()));
  }
  if (w.dim(0).is_static() && w.dim(0).value() % groups != 0) {
    refuse("its weights {} do not divide into {} groups", to_string(w.type()), groups);
  }
  const Dims kernel = sublist(w.shape(), 2);
  const Dims stated = call.attrs.has("kernel_shape") ? to_dims(call.attrs.ints("kernel_shape")) : kernel;
  if (!std::ranges::equal(kernel, stated, std::not_fn(provably_differ))) {
    refuse("its kernel has the size {}, and its weights are {}", to_string(stated), to_string(w.type()));
  }
  check_kernel(stated);
  const Value bias = call.optional_input(2);
  if (bias && bias.has_rank() && (bias.rank() != 1 || provably_differ(bias.dim(0), outputs))) {
    refuse("its bias {} does not fit its weights {}", to_string(bias.type()), to_string(w.type()));
  }
}

Dims windowed_shape(const Call& call, const Dim& channels, const Dims& kernel) {
  const Value x = call.input(0);
  if (x.rank() != std::ssize(kernel) + 2) refuse("it slides a {}-D window over {}", kernel.size(), to_string(x.type()));
  const WindowAttributes window(call.attrs, kernel.size());
  Dims dims = {x.dim(0), channels};
  for (size_t i = 0; i < kernel.size(); ++i) {
    const Dim& size = x.shape()[i + 2];
    const Dim room = size + window.padding(i) - window.reach(i, kernel[i]);
    dims.push_back(window.same() ? ceil_div(size, window.strides[i]) : floor_div(room, window.strides[i]) + 1);
  }
  return dims;
}

}  // namespace

namespace infers {

Types conv(const Call& call) {
  const Value x = call.input(0);
  const Value w = call.input(1);
  check_convolution(call);
  if (!x.has_rank() || !w.has_rank()) return infer_with_schema(call);
  return {Type::tensor(x.dtype(), windowed_shape(call, w.dim(0), sublist(w.shape(), 2)))};
}

Types pool(const Call& call) {
  const Value x = call.input(0);
  if (!x.has_rank() || call.attrs.flag("ceil_mode")) return infer_with_schema(call);
  const Dims kernel = to_dims(call.attrs.ints("kernel_shape"));
  check_kernel(kernel);
  const Type type = Type::tensor(x.dtype(), windowed_shape(call, x.dim(1), kernel));
  return {type, type.with_dtype(DType::kI64)};
}

Types conv_transpose(const Call& call) {
  const Value x = call.input(0);
  const Value w = call.input(1);
  check_convolution(call);
  if (!x.has_rank() || !w.has_rank() || x.rank() < 3 || call.attrs.has("output_shape")) return infer_with_schema(call);
  const size_t spatial = x.rank() - 2;
  const WindowAttributes window(call.attrs, spatial);
  const Ints extra = call.attrs.ints("output_padding", Ints(spatial, 0));
  if (window.same() || extra.size() != spatial) return infer_with_schema(call);
  Dims dims = {x.dim(0), w.dim(1) * call.attrs.integer("group", 1)};
  for (size_t i = 0; i < spatial; ++i) {
    const Dim covered = (x.shape()[i + 2] - 1) * window.strides[i] + window.reach(i, w.shape()[i + 2]);
    dims.push_back(covered + extra[i] - window.padding(i));
  }
  return {Type::tensor(x.dtype(), dims)};
}

Types matmul(const Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  if (!a.has_rank() || !b.has_rank()) return {Type::tensor(a.dtype())};
  if (a.dtype() != b.dtype() || provably_differ(a.dim(-1), b.dim(b.rank() == 1 ? 0 : -2))) {
    refuse("it multiplies the matrices {} and {}", to_string(a.type()), to_string(b.type()));
  }
  Dims dims = broadcast(sublist(a.shape(), 0, -2), sublist(b.shape(), 0, -2));
  if (a.rank() > 1) dims.push_back(a.dim(-2));
  if (b.rank() > 1) dims.push_back(b.dim(-1));
  return {Type::tensor(a.dtype(), dims)};
}

Types attention(const Call& call) {
  Dims shape = concatenated(sublist(call.input(0).shape(), 0, -1), {call.input(2).dim(-1)});
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    if (!call.inputs[i] || call.input(i).rank() < 4) continue;
    shape[0] = broadcast(shape[0], call.input(i).dim(0));
    if (i > 2) shape[2] = broadcast(shape[2], call.input(i).dim(2));
  }
  return {Type::tensor(call.input(2).dtype(), shape)};
}

Types resize(const Call& call) {
  const Value x = call.input(0);
  if (!x.has_rank() || call.attrs.has("axes") || call.attrs.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
    return infer_with_schema(call);
  }
  const auto sizes = call.optional_input(3) ? vector_elements(call.input(3)) : std::nullopt;
  if (sizes && std::ssize(*sizes) == x.rank()) return {Type::tensor(x.dtype(), sizes)};
  Types types = infer_with_schema(call);
  const Tensor* scales = call.optional_input(2) ? call.input(2).constant() : nullptr;
  const bool crops = call.attrs.text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  if (!scales || scales->count() != x.rank() || !types[0].shape || crops) return types;
  const Floats factors = scales->floats();
  for (int64_t i = 0; i < x.rank(); ++i) {
    const bool whole = factors[i] == std::floor(factors[i]) && factors[i] >= 1 && factors[i] <= kSmallTensor;
    if (whole && !x.dim(i).is_static()) (*types[0].shape)[i] = x.dim(i) * static_cast<int64_t>(factors[i]);
  }
  return types;
}

Types rearrange_blocks(const Call& call) {
  const Value x = call.input(0);
  if (!x.has_rank() || x.rank() != 4) return infer_with_schema(call);
  const Dim block = call.attrs.integer("blocksize");
  if (call.op == Op::kDepthToSpace) {
    const Dim depth = floor_div(x.dim(1), block * block);
    return {Type::tensor(x.dtype(), Dims{x.dim(0), depth, x.dim(2) * block, x.dim(3) * block})};
  }
  const Dim depth = x.dim(1) * block * block;
  return {Type::tensor(x.dtype(), Dims{x.dim(0), depth, floor_div(x.dim(2), block), floor_div(x.dim(3), block)})};
}

Types crops(const Call& call) {
  const Crops crops = Crops::of(call);
  if (crops.size.size() != 2 || !provably_less_equal(1, min(crops.size[0], crops.size[1])))
    refuse("its crops have the size {}", to_string(crops.size));
  if (crops.boxes.dtype() != DType::kF32 || provably_differ(crops.boxes.dim(0), crops.batch_index.dim(0)))
    refuse("its boxes are {}, and their indices {}", to_string(crops.boxes.type()),
           to_string(crops.batch_index.type()));
  return {Type::tensor(DType::kF32, crops.shape())};
}

}  // namespace infers

}  // namespace tensorferry
