#include "frontends/stablehlo/lowerings/common.h"

#include <cmath>

#include "frontends/stablehlo/lowerings.h"
#include "frontends/tensorflow/lowerings.h"

namespace tensorferry::hlo {

Ints list_attribute(const SourceOp& op, std::string_view name, int64_t count, int64_t fallback) {
  const Ints list = op.attrs.ints(name, {});
  return list.empty() ? Ints(count, fallback) : of_length(list, count, name);
}

Ints checked_axes(const Ints& axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= rank || seen[axis])
      refuse("its axes {} do not fit rank {}", to_string(to_dims(axes)), rank);
    seen[axis] = true;
  }
  return axes;
}

Ints remaining_axes(const Ints& axes, int64_t rank) { return other_axes(checked_axes(axes, rank), rank); }

Value placed_at(Builder& b, Value x, const Ints& axes, int64_t rank) {
  const Ints added = remaining_axes(of_length(axes, x.rank(), "axes"), rank);
  Ints order = axis_range(0, x.rank());
  std::sort(order.begin(), order.end(), [&](int64_t i, int64_t j) { return axes[i] < axes[j]; });
  return b.unsqueeze(b.transpose(x, order), added);
}

Value iota_along(Builder& b, const Dim& count, int64_t axis, int64_t rank, DType dtype) {
  return placed_at(b, b.iota(count, dtype), {axis}, rank);
}

Value extreme_value(Builder& b, DType dtype, bool highest) {
  if (is_float(dtype)) return b.scalar(highest ? HUGE_VAL : -HUGE_VAL, dtype);
  if (dtype == DType::kBool) return b.scalar(highest, dtype);
  if (dtype == DType::kU64) return b.scalar(highest ? -1 : 0, dtype);
  return b.scalar(highest ? highest_integer(dtype) : lowest_integer(dtype), dtype);
}

Value sortable(Builder& b, Value x) {
  if (x.dtype() == DType::kBool) return b.cast(x, DType::kI32);
  return x.dtype() == DType::kU64 ? b.add(b.cast(x, DType::kI64), INT64_MIN) : x;
}

Values elements_of(Builder& b, Value vector, int64_t count) {
  Values scalars;
  for (int64_t i = 0; i < count; ++i) {
    // Taken from before they were stacked, since those that are constant matter.
    const Node* stack = vector.produced_by(Op::kConcat);
    const auto is_single = [](Value part) { return part.has_rank() && part.shape() == Dims{1}; };
    const bool stacked = stack && std::ssize(stack->inputs()) == count &&
                         std::all_of(stack->inputs().begin(), stack->inputs().end(), is_single);
    scalars.push_back(stacked ? b.squeeze(stack->input(i), {0}) : b.gather(vector, i));
  }
  return scalars;
}

Values lower_as(Builder& b, SourceOp op, std::string_view name, Values inputs, Attributes attrs) {
  op.op = name;
  op.inputs = std::move(inputs);
  op.attrs = std::move(attrs);
  return find_lowering(name)(b, op);
}

Value as_in_tensorflow(Builder& b, std::string_view op, const Values& inputs, Attributes attrs) {
  if (inputs.empty()) refuse("it lacks input 0");
  return tf::emit(b, op, inputs, std::move(attrs.set("T", inputs[0].dtype())));
}

Value matrix_product(Builder& b, Value x, Value y) {
  if (x.dtype() == DType::kBool) {
    return b.cast(matrix_product(b, b.cast(x, DType::kF32), b.cast(y, DType::kF32)), DType::kBool);
  }
  const Value product = b.matmul(x, y);
  return x.dim(-1) == 0 ? b.full(product.shape(), 0, x.dtype()) : product;
}

}  // namespace tensorferry::hlo
