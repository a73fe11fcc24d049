#include "frontends/tensorflow/lowerings/operands.h"

#include <cmath>

namespace tensorferry::tf {

Value flatten(Builder& b, Value x) { return x.has_rank() && x.rank() == 1 ? x : b.reshape(x, {-1}); }

Value as_scalar(Builder& b, Value x) { return b.reshape(x, {}); }

Value as_int64(Builder& b, Value x) { return b.cast(x, DType::kI64); }

int64_t constant_integer(const SourceOp& op, size_t index, std::string_view what) {
  const Tensor& tensor = op.constant_input(index, what);
  if (tensor.count() != 1) refuse("its {} has {} elements", what, tensor.count());
  return tensor.ints()[0];
}

Dim integer_from(Builder& b, Value x) { return b.integers(as_scalar(b, x)).at(0); }

Dim size_from(Builder& b, Value x) { return b.sizes(as_scalar(b, x)).at(0); }

Dims integers_from(Builder& b, Value x, int64_t count) { return b.integers(b.reshape(x, {count})); }

Dims sizes_from(Builder& b, Value x, int64_t count) { return b.sizes(b.reshape(x, {count})); }

std::optional<int64_t> static_length(Value vector) {
  if (!vector.has_rank() || !product(vector.shape()).is_static()) return std::nullopt;
  return product(vector.shape()).value();
}

Dim size_along(Builder& b, Value x, int64_t axis) {
  return x.has_rank() ? x.dim(axis) : size_from(b, b.gather(b.shape_of(x), axis));
}

Dim one_if_positive(const Dim& x) { return min(max(x, 0), 1); }

Value number(Builder& b, const Dim& size, DType dtype) { return b.cast(b.dim(size), dtype); }

Values for_axis(Builder& b, Value axis, Value x, const std::function<Values(int64_t)>& build, int64_t added_axes) {
  if (const auto known = axis.constant_ints()) {
    if (known->size() != 1) refuse("its axis is {}", to_string(axis.type()));
    return build(known->front());
  }
  const int64_t rank = x.rank() + added_axes;
  std::vector<Builder::Branch> branches;
  std::optional<Refusal> last_refusal;
  const Value wanted = b.mod(as_int64(b, as_scalar(b, axis)), std::max<int64_t>(rank, 1));
  // Static sizes may rule out some axes; TensorFlow would fail on those.
  Ints possible;
  for (int64_t i = 0; i < rank; ++i) {
    try {
      b.region({}, [&](const Values&) { return build(i); }).clear();
      possible.push_back(i);
      branches.emplace_back([&build, i] { return build(i); });
    } catch (const Refusal& refusal) {
      last_refusal = refusal;
    }
  }
  if (branches.empty()) throw last_refusal.value_or(Refusal("it takes an axis of a scalar"));
  if (std::ssize(possible) == rank) return b.switch_case(wanted, branches);
  Ints branch_of_axis(rank, 0);
  for (int64_t i = 0; i < std::ssize(possible); ++i) branch_of_axis[possible[i]] = i;
  return b.switch_case(b.gather(b.ints(branch_of_axis), wanted), branches);
}

Value positions(Builder& b, const Dim& count, int64_t trailing, DType dtype) {
  return b.unsqueeze(b.iota(count, dtype), axis_range(1, trailing + 1));
}

Value amounts_by_axis(Builder& b, Value axes, Value amounts, int64_t rank) {
  const Value named = b.equal(positions(b, rank, 1), b.mod(as_int64(b, flatten(b, axes)), rank));
  return b.reduce(Op::kReduceSum, b.mul(as_int64(b, named), as_int64(b, amounts)), {1});
}

Value swap_axes(Builder& b, Value x, int64_t first, int64_t second) {
  Ints perm = axis_range(0, x.rank());
  std::swap(perm[normalize_axis(first, x.rank())], perm[normalize_axis(second, x.rank())]);
  return b.transpose(x, perm);
}

Value move_axis(Builder& b, Value x, int64_t from, int64_t to) {
  Ints perm = other_axes({from}, x.rank());
  perm.insert(perm.begin() + normalize_axis(to, x.rank()), normalize_axis(from, x.rank()));
  return b.transpose(x, perm);
}

Value lowest(Builder& b, DType dtype) {
  if (dtype == DType::kBool) return b.scalar(0, dtype);
  return is_float(dtype) ? b.scalar(-kInfinity, dtype) : b.scalar(lowest_integer(dtype), dtype);
}

Value highest(Builder& b, DType dtype) {
  if (dtype == DType::kBool) return b.scalar(1, dtype);
  if (dtype == DType::kU64) return b.constant(Tensor::from_ints(DType::kI64, {}, {-1}).reinterpreted(dtype));
  return is_float(dtype) ? b.scalar(kInfinity, dtype) : b.scalar(highest_integer(dtype), dtype);
}

Value widened(Builder& b, Value x) {
  return is_float(x.dtype()) && bit_width(x.dtype()) < 32 ? b.cast(x, DType::kF32) : x;
}

Value round_half_away(Builder& b, Value x) { return b.mul(b.op(Op::kSign, {x}), b.floor(b.add(b.abs(x), 0.5))); }

}  // namespace tensorferry::tf
