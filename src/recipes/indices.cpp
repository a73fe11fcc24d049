#include "recipes/indices.h"

#include "ops/infer.h"

namespace tensorferry {

Value before_index_casts(Value value) {
  const auto is_index = [](Value x) { return x.dtype() == DType::kI32 || x.dtype() == DType::kI64; };
  while (value.produced_by(Op::kCast) && is_index(value) && is_index(value.producer()->input(0)))
    value = value.producer()->input(0);
  return value;
}

Value limit_of_count(Value indices) {
  const Node* range = before_index_casts(indices).produced_by(Op::kRange);
  return range && range->input(0).uniform() == 0.0 && range->input(2).uniform() == 1.0 ? range->input(1) : Value();
}

Dim counts_up_to(Value indices) {
  if (!indices.has_rank() || indices.rank() != 1) return Dim::unknown();
  const auto values = indices.constant_ints();
  return (values ? *values == axis_range(0, std::ssize(*values)) : !!limit_of_count(indices)) ? indices.dim(0)
                                                                                              : Dim::unknown();
}

std::optional<double> filling_of(Value x) {
  const Node* fill = x.produced_by(Op::kConstantOfShape);
  if (!fill) return x.uniform();
  return fill->attrs.has("value") ? fill->attrs.tensor("value").uniform() : 0.0;
}

Ints reversed_axes(const Node& slice) {
  const auto axes = slice.op == Op::kSlice ? sliced_axes(call_of(slice)) : std::nullopt;
  Ints reversed;
  for (const SlicedAxis& axis : axes.value_or(std::vector<SlicedAxis>())) {
    if (axis.step != -1 || axis.length != slice.input(0).dim(axis.axis)) return {};
    reversed.push_back(axis.axis);
  }
  return reversed;
}

}  // namespace tensorferry
