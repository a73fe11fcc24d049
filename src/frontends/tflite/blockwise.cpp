// Blocks of elements share a scale and a zero point, which are tensors of their own.
#include <cmath>

#include "frontends/tflite/schema.h"
#include "frontends/tflite/tensors.h"
#include "ir/tensor_views.h"

namespace tensorferry::tflite {
namespace {

// Without a block_shape, blocks are runs along the last axis.
Ints block_shape_of(const FlatTable& details, const Ints& dims) {
  Ints shape = details.int32s(slot::blockwise::kBlockShape);
  if (shape.empty() && !dims.empty()) {
    shape.resize(dims.size(), 1);
    shape.back() = details.scalar<int32_t>(slot::blockwise::kBlockSize);
  }
  if (shape.empty() || shape.size() != dims.size() || *std::min_element(shape.begin(), shape.end()) < 1) {
    fail("its blocks do not fit its shape");
  }
  return shape;
}

// A parameter has one element for each block, in any shape, or repeats along its axes of size 1.
Tensor on_grid(const std::optional<Tensor>& parameter, const Ints& grid) {
  if (!parameter || !is_computable(parameter->dtype())) refuse("its block parameters are no constant numbers");
  const Tensor numbers = converted(*parameter, DType::kF32);
  if (numbers.count() == element_count(grid)) return numbers.reshaped(grid);
  const auto broadcasts = [](int64_t size, int64_t blocks) { return size == 1 || size == blocks; };
  if (numbers.count() == 1) return Tensor::splat(numbers, grid);
  if (!std::equal(numbers.dims().begin(), numbers.dims().end(), grid.begin(), grid.end(), broadcasts)) {
    refuse("its block parameters do not fit its shape");
  }
  return broadcast_to(numbers, grid);
}

// Each element `times` times along the axis, up to a length.
Tensor repeated_along(const Tensor& tensor, int64_t axis, int64_t times, int64_t length) {
  Ints dims = tensor.dims();
  dims.insert(dims.begin() + axis + 1, 1);
  const Tensor single = tensor.reshaped(dims);
  dims[axis + 1] = std::min(times, length);
  Ints joined = tensor.dims();
  joined[axis] *= dims[axis + 1];
  return sliced(broadcast_to(single, dims).reshaped(joined), axis, 0, length);
}

bool holds_only_levels(const Tensor& zero_points, DType dtype) {
  const Floats values = zero_points.floats();
  const auto lowest = static_cast<double>(lowest_integer(dtype));
  const auto highest = static_cast<double>(highest_integer(dtype));
  return std::all_of(values.begin(), values.end(),
                     [&](double value) { return value == std::clamp(std::trunc(value), lowest, highest); });
}

}  // namespace

// ONNX has blocks along one axis. That is the one where they are longest, and the parameters repeat along the others.
Quantization read_blockwise(const FlatTable& details, const Ints& dims, DType dtype,
                            const std::function<std::optional<Tensor>(int64_t)>& constant_at) {
  require_known_fields(details, "BlockwiseQuantization", slot::blockwise::kEnd);
  const Ints block = block_shape_of(details, dims);
  const int64_t axis = block.rend() - std::max_element(block.rbegin(), block.rend()) - 1;
  Ints grid;
  for (size_t i = 0; i < dims.size(); ++i) grid.push_back((dims[i] + block[i] - 1) / block[i]);
  const auto spread = [&](Tensor parameter) {
    for (int64_t i = 0; i < std::ssize(dims); ++i) {
      if (i != axis && block[i] > 1) parameter = repeated_along(parameter, i, block[i], dims[i]);
    }
    return parameter;
  };
  const Tensor scale = spread(on_grid(constant_at(details.scalar<int32_t>(slot::blockwise::kScales)), grid));
  const auto zero_points = details.scalar<int32_t>(slot::blockwise::kZeroPoints);
  if (zero_points < 0) return {scale, Tensor::zeros(DType::kI64, scale.dims()), axis, block[axis]};
  const Tensor given = on_grid(constant_at(zero_points), grid);
  return {scale, spread(holds_only_levels(given, dtype) ? converted(given, DType::kI64) : given), axis, block[axis]};
}

}  // namespace tensorferry::tflite
