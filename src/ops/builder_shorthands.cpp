// The builder's named operators.
#include "ops/builder.h"
#include "ops/simplify.h"

namespace tensorferry {
namespace {

// Unlike a size, a run-time integer may turn out to be -1.
bool is_made_of_sizes(const Dim& dim) {
  return std::all_of(dim.terms().begin(), dim.terms().end(), [](const Term& term) {
    return std::all_of(term.factors.begin(), term.factors.end(), [](const auto& atom) { return atom->nonnegative; });
  });
}

}  // namespace

Value Builder::constant(const Tensor& tensor) { return model_->constant(tensor); }

Value Builder::scalar(Operand number, DType dtype) {
  if (number.value_) return number.value_;
  if (is_complex(dtype)) return cast(scalar(number, DType::kF64), dtype);
  if (!is_computable(dtype) && !number.real_ && number.integer_ == 0) return constant(Tensor::zeros(dtype, {}));
  return constant(number.real_ ? Tensor::from_floats(dtype, {}, {*number.real_})
                               : Tensor::from_ints(dtype, {}, {number.integer_}));
}

Value Builder::ints(const Ints& values) {
  return constant(Tensor::from_ints(DType::kI64, {std::ssize(values)}, values));
}

Value Builder::binary(Op name, Operand x, Operand y, Attributes attrs) {
  const DType dtype = (x.value_ ? x.value_ : y.value_).dtype();
  return op(name, {scalar(x, dtype), scalar(y, dtype)}, std::move(attrs));
}

Value Builder::where(Value condition, Operand yes, Operand no) {
  const DType dtype = (yes.value_ ? yes.value_ : no.value_).dtype();
  return op(Op::kWhere, {condition, scalar(yes, dtype), scalar(no, dtype)});
}

Value Builder::clip(Value x, Operand low, Operand high) {
  return op(Op::kClip, {x, scalar(low, x.dtype()), scalar(high, x.dtype())});
}

Value Builder::cast(Value x, DType dtype) { return x.dtype() == dtype ? x : op(Op::kCast, {x}, {{"to", dtype}}); }

Value Builder::reshape(Value x, const Dims& shape) {
  if (x.has_rank() && x.shape() == shape) return x;
  const auto target = constant_reshape_target(x.type(), shape);
  const Value result = target ? op(Op::kReshape, {x, ints(*target)}) : reshape_to(x, dims(shape));
  return assume(result, *forget_dims(Type::tensor(x.dtype(), shape), is_made_of_sizes).shape);
}

Value Builder::reshape_to(Value x, Value shape) { return op(Op::kReshape, {x, as_index(shape)}, {{"allowzero", 1}}); }

Value Builder::transpose(Value x, const Ints& perm) {
  return perm.empty() ? assume_rank(x, 0) : op(Op::kTranspose, {x}, {{"perm", perm}});
}

Value Builder::squeeze(Value x, const Ints& axes) {
  if (axes.empty()) return x;
  return op(Op::kSqueeze, {x, ints(x.has_rank() ? normalize_axes(axes, x.rank()) : axes)});
}

Value Builder::unsqueeze(Value x, const Ints& axes) {
  if (axes.empty()) return x;
  return op(Op::kUnsqueeze, {x, ints(x.has_rank() ? normalize_axes(axes, x.rank() + std::ssize(axes)) : axes)});
}

Value Builder::concat(const Values& parts, int64_t axis) { return op(Op::kConcat, parts, {{"axis", axis}}); }

Value Builder::stack(const Values& parts, int64_t axis) {
  Values layers;
  for (const Value part : parts) layers.push_back(unsqueeze(part, {axis}));
  return concat(layers, axis);
}

Values Builder::split(Value x, int64_t axis, const Dims& sizes) {
  return op_with_outputs(Op::kSplit, sizes.size(), {x, dims(sizes)}, {{"axis", axis}});
}

Value Builder::slice(Value x, const Ints& axes, const Dims& starts, const Dims& ends, const Ints& steps) {
  if (axes.empty()) return x;
  const bool unit_steps = std::all_of(steps.begin(), steps.end(), [](int64_t step) { return step == 1; });
  const Value positions = ints(x.has_rank() ? normalize_axes(axes, x.rank()) : axes);
  return op(Op::kSlice, {x, dims(starts), dims(ends), positions, unit_steps ? Value() : ints(steps)});
}

Value Builder::reverse(Value x, const Ints& axes) {
  return slice(x, axes, Dims(axes.size(), -1), Dims(axes.size(), -INT64_MAX), Ints(axes.size(), -1));
}

Value Builder::gather(Value x, Operand indices, int64_t axis) {
  const Value positions = scalar(indices, DType::kI64);
  return op(Op::kGather, {x, positions.dtype() == DType::kI32 ? positions : as_index(positions)}, {{"axis", axis}});
}

Value Builder::pad(Value x, const Dims& before, const Dims& after, Operand filler, std::string_view mode) {
  const Value pads = dims(concatenated(before, after));
  if (mode != "constant") return op(Op::kPad, {x, pads}, {{"mode", mode}});
  const Value element = scalar(filler, x.dtype());
  return op(Op::kPad, {x, pads, element == scalar(0, x.dtype()) ? Value() : element});
}

Value Builder::expand(Value x, Value shape) { return op(Op::kExpand, {x, as_index(shape)}); }

Value Builder::broadcast_to(Value x, const Dims& shape) {
  if (x.has_rank() && x.shape() == shape) return x;
  if (x.constant() && x.constant()->count() == 1 && x.rank() <= std::ssize(shape)) {
    return assume(fill(dims(shape), constant(x.constant()->element(0))), shape);
  }
  return assume(expand(x, dims(shape)), shape);
}

Value Builder::fill(Value shape, Value element) {
  if (!element.constant() || !is_computable(element.dtype())) return expand(element, shape);
  return op(Op::kConstantOfShape, {as_index(shape)}, {{"value", element.constant()->reshaped({1})}});
}

Value Builder::full(const Dims& shape, Operand element, DType dtype) {
  return broadcast_to(scalar(element, dtype), shape);
}

Value Builder::iota(const Dim& count, DType dtype) {
  const Value numbers = op(Op::kRange, {dim(0), dim(count), dim(1)});
  return cast(assume(numbers, {count.is_nonnegative() ? count : Dim::unknown()}), dtype);
}

Value Builder::reduce(Op name, Value x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  const Ints sorted = x.has_rank() ? other_axes(other_axes(axes, x.rank()), x.rank()) : axes;
  return op(name, {x, ints(sorted)}, {{"keepdims", keep_dims}});
}

}  // namespace tensorferry
