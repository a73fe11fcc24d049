// Inference for the operators that move elements or make shapes.
#include <limits>

#include "ops/infer.h"
#include "ops/inference_rules.h"

namespace tensorferry {
namespace {

Type unranked_like(Value x) { return Type::tensor(x.dtype()); }
Type same_rank_as(Value x) { return x.has_rank() ? Type::of_rank(x.dtype(), x.rank()) : unranked_like(x); }

// The elements of an operand that ONNX takes only as a vector, which messages call `role`.
std::optional<Dims> vector_operand(const Call& call, size_t index, std::string_view role) {
  const Value operand = call.input(index);
  if (operand.has_rank() && operand.rank() != 1)
    refuse("it has {} for its {}, not a vector", to_string(operand.type()), role);
  return vector_elements(operand);
}

void check_countable(const Dims& shape) {
  Dim count = 1;
  for (const Dim& dim : shape) count = dim.is_static() ? count * dim : count;
  if (count.is_unknown()) refuse("the number of elements in {} does not fit in 64 bits", to_string(shape));
}

// For Squeeze and Unsqueeze, whose axes are known at most in number.
Type rank_changed_by(Value x, Value axes, int sign) {
  const auto elements = vector_elements(axes);
  return elements ? Type::of_rank(x.dtype(), x.rank() + sign * std::ssize(*elements)) : unranked_like(x);
}

// Counts a negative bound from the end. Bounds beyond int32 are how models say "to the end".
Dim resolve_bound(const Dim& bound, const Dim& size) {
  if (!size.is_static() && bound.is_static()) {
    if (bound.value() >= std::numeric_limits<int32_t>::max()) return size;
    if (bound.value() <= -std::numeric_limits<int32_t>::max()) return -1;
  }
  if (bound.is_nonnegative() || bound == size) return bound;
  return provably_less_equal(bound, -1) ? bound + size : Dim::unknown();
}

}  // namespace

namespace infers {

Types same_as_input(const Call& call) { return {call.input(0).type()}; }

Types shape(const Call& call) {
  const Value x = call.input(0);
  if (!x.has_rank()) return {Type::of_rank(DType::kI64, 1)};
  const Dims dims = sublist(x.shape(), call.attrs.integer("start", 0), call.attrs.integer("end", x.rank()));
  return {Type::tensor(DType::kI64, Dims{std::ssize(dims)})};
}

Types size(const Call&) { return {Type::of_rank(DType::kI64, 0)}; }

Types reshape(const Call& call) {
  const Value x = call.input(0);
  auto dims = vector_operand(call, 1, "shape");
  if (x.has_rank()) check_countable(x.shape());
  if (!dims) return {unranked_like(x)};
  check_countable(*dims);
  std::optional<size_t> inferred;
  Dim given = 1;
  for (size_t i = 0; i < dims->size(); ++i) {
    Dim& dim = (*dims)[i];
    if (dim == 0 && !call.attrs.flag("allowzero")) dim = x.has_rank() ? x.dim(i) : Dim::unknown();
    if (dim == -1 && !inferred) {
      inferred = i;
    } else {
      given = given * dim;
    }
  }
  const Dim total = x.has_rank() ? product(x.shape()) : Dim::unknown();
  const auto quotient = exact_div(total, given);
  if (total.is_static() && given.is_static() && (inferred ? !quotient && given != 0 : total != given)) {
    refuse("it reshapes {} to {}", to_string(x.type()), to_string(*dims));
  }
  if (inferred) {
    const bool divisible = given.is_static() && given.value() > 0;
    (*dims)[*inferred] = quotient ? *quotient : divisible ? floor_div(total, given) : Dim::unknown();
  }
  return {Type::tensor(x.dtype(), dims)};
}

Types flatten(const Call& call) {
  const Value x = call.input(0);
  if (!x.has_rank()) return {Type::of_rank(x.dtype(), 2)};
  const int64_t axis = call.attrs.integer("axis", 1);
  return {Type::tensor(x.dtype(), Dims{product(sublist(x.shape(), 0, axis)), product(sublist(x.shape(), axis))})};
}

Types squeeze(const Call& call) {
  const Value x = call.input(0);
  if (!x.has_rank()) return {unranked_like(x)};
  if (!call.optional_input(1)) {
    if (!static_values(x.shape())) return {unranked_like(x)};
    Dims dims = x.shape();
    std::erase(dims, 1);
    return {Type::tensor(x.dtype(), dims)};
  }
  const auto axes = call.input(1).constant_ints();
  if (!axes) return {rank_changed_by(x, call.input(1), -1)};
  for (const int64_t axis : *axes) {
    if (x.dim(axis).is_static() && x.dim(axis) != 1) refuse("it squeezes axis {} of {}", axis, to_string(x.type()));
  }
  return {Type::tensor(x.dtype(), pick(x.shape(), other_axes(*axes, x.rank())))};
}

Types unsqueeze(const Call& call) {
  const Value x = call.input(0);
  if (!x.has_rank()) return {unranked_like(x)};
  const auto axes = call.input(1).constant_ints();
  const Type ranked = rank_changed_by(x, call.input(1), 1);
  if (!axes || !ranked.shape) return {ranked};
  Dims dims(ranked.shape->size(), 1);
  const Ints kept = other_axes(*axes, std::ssize(dims));
  if (std::ssize(kept) != x.rank()) refuse("it inserts an axis twice");
  for (size_t i = 0; i < kept.size(); ++i) dims[kept[i]] = x.shape()[i];
  return {Type::tensor(x.dtype(), dims)};
}

Types transpose(const Call& call) {
  const Value x = call.input(0);
  if (!x.has_rank() && !call.attrs.has("perm")) return {x.type()};
  const Ints perm = transpose_permutation(call);
  if (!is_permutation(perm) || (x.has_rank() && x.rank() != std::ssize(perm))) {
    refuse("it transposes {} by {}", to_string(x.type()), to_string(to_dims(perm)));
  }
  return {x.has_rank() ? Type::tensor(x.dtype(), pick(x.shape(), perm)) : Type::of_rank(x.dtype(), std::ssize(perm))};
}

Types concat(const Call& call) {
  const DType dtype = call.input(0).dtype();
  const auto ranked = std::find_if(call.inputs.begin(), call.inputs.end(), [](Value x) { return x.has_rank(); });
  if (ranked == call.inputs.end()) return {Type::tensor(dtype)};
  Dims dims = ranked->shape();
  const int64_t axis = normalize_axis(call.attrs.integer("axis"), ranked->rank());
  dims[axis] = 0;
  for (const Value x : call.inputs) {
    bool fits = x.dtype() == dtype && (!x.has_rank() || x.rank() == ranked->rank());
    for (int64_t i = 0; fits && x.has_rank() && i < x.rank(); ++i) {
      if (i == axis || !x.dim(i).is_static()) continue;
      fits = !dims[i].is_static() || dims[i] == x.dim(i);
      dims[i] = x.dim(i);
    }
    if (!fits) refuse("it concatenates {} and {}", to_string(ranked->type()), to_string(x.type()));
    dims[axis] = dims[axis] + (x.has_rank() ? x.dim(axis) : Dim::unknown());
  }
  return {Type::tensor(dtype, dims)};
}

Types split(const Call& call) {
  const Value x = call.input(0);
  Types types(call.outputs, x.type());
  if (!x.has_rank() || types.empty()) return types;
  const int64_t axis = normalize_axis(call.attrs.integer("axis", 0), x.rank());
  const auto count = static_cast<int64_t>(call.outputs);
  Dims sizes(count, Dim::unknown());
  if (const Value given = call.optional_input(1)) {
    sizes = given.constant() ? to_dims(given.constant()->ints()) : given.elements().value_or(sizes);
  } else {
    sizes.assign(count, ceil_div(x.dim(axis), count));
    sizes.back() = x.dim(axis) - sizes[0] * (count - 1);
  }
  Dim total = 0;
  for (const Dim& part : sizes) total = total + part;
  if (std::ssize(sizes) != count || provably_differ(total, x.dim(axis))) {
    refuse("it splits {} into the sizes {}", to_string(x.type()), to_string(sizes));
  }
  for (int64_t i = 0; i < count; ++i) (*types[i].shape)[axis] = sizes[i];
  return types;
}

Types slice(const Call& call) {
  const Value x = call.input(0);
  const auto axes = sliced_axes(call);
  if (!axes) return {same_rank_as(x)};
  Dims dims = x.shape();
  for (const SlicedAxis& axis : *axes) dims[axis.axis] = axis.length;
  return {Type::tensor(x.dtype(), dims)};
}

Types gather(const Call& call) {
  const Value x = call.input(0);
  const Value indices = call.input(1);
  if (!x.has_rank() || !indices.has_rank()) return {unranked_like(x)};
  const int64_t axis = normalize_axis(call.attrs.integer("axis", 0), x.rank());
  const Dims head = concatenated(sublist(x.shape(), 0, axis), indices.shape());
  return {Type::tensor(x.dtype(), concatenated(head, sublist(x.shape(), axis + 1)))};
}

Types gather_elements(const Call& call) { return {call.input(1).type().with_dtype(call.input(0).dtype())}; }

Types expand(const Call& call) {
  const Value x = call.input(0);
  auto dims = vector_operand(call, 1, "shape");
  if (!dims || !x.has_rank()) return {unranked_like(x)};
  return {Type::tensor(x.dtype(), broadcast(*dims, x.shape()))};
}

Types tile(const Call& call) {
  const Value x = call.input(0);
  auto dims = vector_operand(call, 1, "repeats");
  if (!dims) return {same_rank_as(x)};
  if (!x.has_rank()) return {Type::of_rank(x.dtype(), std::ssize(*dims))};
  if (std::ssize(*dims) != x.rank()) refuse("it tiles {} by {}", to_string(x.type()), to_string(*dims));
  for (int64_t i = 0; i < x.rank(); ++i) (*dims)[i] = (*dims)[i] * x.dim(i);
  return {Type::tensor(x.dtype(), dims)};
}

Types pad(const Call& call) {
  const Value x = call.input(0);
  const auto pads = vector_operand(call, 1, "pads");
  if (!x.has_rank()) {
    return {pads && !call.optional_input(3) ? Type::of_rank(x.dtype(), std::ssize(*pads) / 2) : x.type()};
  }
  const auto axes = call.optional_input(3) ? call.input(3).constant_ints() : axis_range(0, x.rank());
  if (!pads || !axes) return {same_rank_as(x)};
  if (pads->size() != 2 * axes->size()) refuse("it pads {} by {}", to_string(x.type()), to_string(*pads));
  Dims dims = x.shape();
  for (size_t i = 0; i < axes->size(); ++i) {
    Dim& dim = dims[normalize_axis((*axes)[i], x.rank())];
    dim = dim + (*pads)[i] + (*pads)[i + axes->size()];
  }
  return {Type::tensor(x.dtype(), dims)};
}

Types constant_of_shape(const Call& call) {
  const DType dtype = call.attrs.has("value") ? call.attrs.tensor("value").dtype() : DType::kF32;
  return {Type::tensor(dtype, vector_operand(call, 0, "shape"))};
}

Types range(const Call& call) {
  const DType dtype = call.input(0).dtype();
  Dim count = Dim::unknown();
  const auto element = [&](size_t i) {
    const auto elements = call.input(i).elements();
    return elements && elements->size() == 1 ? elements->front() : Dim::unknown();
  };
  if (call.input(2).uniform() == 0.0) refuse("its step is 0");
  if (const Dim step = element(2); step.is_static()) {
    const Dim span = element(1) - element(0);
    count = max(step.value() > 0 ? ceil_div(span, step) : ceil_div(-span, -step), 0);
  }
  return {Type::tensor(dtype, Dims{count})};
}

Types top_k(const Call& call) {
  Type values = call.input(0).type();
  if (values.shape) {
    const auto k = vector_operand(call, 1, "k");
    const int64_t axis = normalize_axis(call.attrs.integer("axis", -1), std::ssize(*values.shape));
    const Dim count = k && k->size() == 1 ? k->front() : Dim::unknown();
    Dim& size = (*values.shape)[axis];
    if (count.is_static() && size.is_static() && count.value() > size.value()) {
      refuse("it takes the top {} of {} elements", count.value(), size.value());
    }
    size = count;
  }
  return {values, values.with_dtype(DType::kI64)};
}

}  // namespace infers

std::optional<std::vector<SlicedAxis>> sliced_axes(const Call& slice) {
  const Value x = slice.input(0);
  const auto starts = vector_elements(slice.input(1));
  const auto ends = vector_elements(slice.input(2));
  if (!x.has_rank() || !starts || !ends) return std::nullopt;
  const auto axes = slice.optional_input(3) ? slice.input(3).constant_ints() : axis_range(0, std::ssize(*starts));
  const auto steps = slice.optional_input(4) ? vector_elements(slice.input(4)) : Dims(starts->size(), 1);
  if (!axes || !steps) return std::nullopt;
  if (ends->size() != starts->size() || axes->size() != starts->size() || steps->size() != starts->size()) {
    refuse("the bounds of its slice differ in length");
  }
  std::vector<SlicedAxis> result;
  for (size_t i = 0; i < axes->size(); ++i) {
    const int64_t axis = normalize_axis((*axes)[i], x.rank());
    const Dim& size = x.dim(axis);
    const Dim& step = (*steps)[i];
    if (step == 0) refuse("its slice has a step of 0");
    Dim start = resolve_bound((*starts)[i], size);
    const Dim end = resolve_bound((*ends)[i], size);
    Dim length = Dim::unknown();
    if (step.is_static() && step.value() > 0) {
      start = max(start, 0);
      const Dim stop = min(end, size);
      length = start == 0 && stop == size && step == 1 ? size : max(ceil_div(max(stop, start) - start, step), 0);
    } else if (step.is_static() && end == -1 && step == -1 && provably_less_equal(size - 1, start)) {
      std::tie(start, length) = std::pair(size - 1, size);
    } else if (step.is_static()) {
      start = min(max(start, 0), size - 1);
      length = max(ceil_div(start - min(max(end, -1), start), -step), 0);
    }
    result.push_back({axis, start, length, step.is_static() ? step.value() : 0});
  }
  return result;
}

}  // namespace tensorferry
