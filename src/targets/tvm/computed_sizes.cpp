// The importer wants constants for bounds, pads and depths, and cannot broadcast a size that may be 1 or not. Gather
// takes any indices, so it stands in for all of those.
#include "ops/infer.h"
#include "ops/operators.h"
#include "targets/tvm/faults.h"

namespace tensorferry::tvm {
namespace {

bool has_ranked_operands(const Call& call) {
  return std::ranges::all_of(call.inputs, [](Value x) { return !x || x.has_rank(); });
}

Value element_of(Builder& b, Value list, int64_t index) { return b.gather(b.cast(list, DType::kI64), index); }

// `known` is a length that the source guarantees, or unknown.
Value slice_one_axis(Builder& b, const Call& call, Value x, int64_t index, const SlicedAxis& part, const Dim& known) {
  if (part.step != 0 && b.can_compute({part.start, part.length}))
    return take_run(b, x, part.axis, b.dim(part.start), part.length, part.step);
  const Value size = b.dim(x.dim(part.axis));
  const auto bound = [&](size_t operand) {
    const Value given = element_of(b, call.input(operand), index);
    return b.where(b.less(given, 0), b.add(b.min(given, 0), size), given);
  };
  if (part.step == 1 && known.is_global())
    return take_run(b, x, part.axis, b.min(b.max(bound(1), 0), b.sub(size, b.dim(known))), known);
  const Value step = call.optional_input(4) ? element_of(b, call.input(4), index) : b.dim(1);
  const Value back = b.cast(b.less(step, 0), DType::kI64);
  const Value last = b.sub(size, back);
  const Values range = {b.min(b.max(bound(1), 0), last), b.min(b.max(bound(2), b.neg(back)), last), step};
  return b.gather(x, b.op(Op::kRange, range), part.axis);
}

Legalised slice_by_gathers(Builder& b, const Call& call, const Type& known) {
  const auto parts = sliced_axes(call);
  if (!parts) return std::nullopt;
  Value x = call.input(0);
  for (int64_t i = 0; i < std::ssize(*parts); ++i) {
    const SlicedAxis& part = (*parts)[i];
    if (part.step == 1 && part.length == x.dim(part.axis)) continue;
    x = slice_one_axis(b, call, x, i, part, known.shape ? (*known.shape)[part.axis] : Dim::unknown());
  }
  return Values{x};
}

bool is_fixed_slice(const Call& call) {
  const auto parts = sliced_axes(call);
  const auto is_fixed = [&](const SlicedAxis& part) { return call.input(0).dim(part.axis).is_static(); };
  return parts && std::ranges::all_of(*parts, is_fixed) && std::ranges::none_of(sublist(call.inputs, 1), varies);
}

// A length that is known stays fixed for the compiler.
Legalised slice_of_known_length(Builder& b, const Call& call, const Node& node, Corners&) {
  return is_fixed_slice(call) ? std::nullopt : slice_by_gathers(b, call, node.output().type());
}

Legalised computed_slice(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  // It does not read the attributes that came before.
  constexpr int kFirstOpsetWithOperands = 10;
  if (is_fixed_slice(call) && goal.opset >= kFirstOpsetWithOperands) return std::nullopt;
  return slice_by_gathers(b, call, result);
}

Legalised computed_split(Builder& b, const Call& call, const Type&, const Goal&) {
  const Value x = call.input(0);
  const Value given = call.optional_input(1);
  if (!x.has_rank() || (given && given.constant())) return std::nullopt;
  const int64_t axis = normalize_axis(call.attrs.integer("axis", 0), x.rank());
  const auto count = static_cast<int64_t>(call.outputs);
  const Dim each = ceil_div(x.dim(axis), count);
  if (!given && each.is_static() && each * count == x.dim(axis)) return std::nullopt;
  const Dims sizes = given ? b.sizes(b.assume(given, {count}))
                           : concatenated(Dims(count - 1, each), {max(x.dim(axis) - each * (count - 1), 0)});
  Values parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(take_run(b, x, axis, b.dim(start), size));
    start = start + size;
  }
  return parts;
}

Value padded_axis(Builder& b, Value x, int64_t axis, const Dim& before, const Dim& count, const Call& pad) {
  const std::string mode = pad.attrs.text("mode", "constant");
  const Value size = b.dim(x.dim(axis));
  const Value place = b.sub(b.iota(count), b.dim(before));
  if (mode == "edge") return b.gather(x, b.min(b.max(place, 0), b.sub(size, 1)), axis);
  if (mode == "wrap") return b.gather(x, b.mod(place, size), axis);
  if (mode == "reflect") {
    const Value period = b.max(b.mul(b.sub(size, 1), 2), 1);
    const Value phase = b.mod(place, period);
    return b.gather(x, b.min(phase, b.sub(period, phase)), axis);
  }
  Dims one_layer = x.shape();
  one_layer[axis] = 1;
  const Value filler = pad.optional_input(2) ? b.reshape(pad.input(2), {}) : b.scalar(0, x.dtype());
  const Value extended = b.concat({x, b.broadcast_to(filler, one_layer)}, axis);
  return b.gather(extended, b.where(b.less(place, 0), size, b.min(place, size)), axis);
}

Legalised computed_pad(Builder& b, const Call& call, const Type& result, const Goal&) {
  Value x = call.input(0);
  if (!x.has_rank() || varies(call.optional_input(3))) return std::nullopt;
  if (!varies(call.input(1)) && !varies(call.optional_input(2))) return std::nullopt;
  const Ints axes =
      call.optional_input(3) ? normalize_axes(*call.input(3).constant_ints(), x.rank()) : axis_range(0, x.rank());
  const Dims pads = b.integers(b.assume(call.input(1), {2 * std::ssize(axes)}));
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& after = pads[i + axes.size()];
    if (pads[i] == 0 && after == 0) continue;
    x = padded_axis(b, x, axes[i], pads[i], max(x.dim(axes[i]) + pads[i] + after, 0), call);
  }
  return Values{with_type(b, x, result)};
}

// It would make every size of the result a variable, and the compiler does not finish on a reshape of many.
Legalised computed_tile(Builder& b, const Call& call, const Type& result, const Goal&) {
  Value x = call.input(0);
  if (!varies(call.input(1)) || !x.has_rank()) return std::nullopt;
  const Dims repeats = b.sizes(b.assume(call.input(1), {x.rank()}));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim size = x.dim(axis);
    if (repeats[axis] != 1) x = b.gather(x, b.mod(b.iota(size * repeats[axis]), b.dim(max(size, 1))), axis);
  }
  return Values{with_type(b, x, result)};
}

// Repeats the axes of size 1, as far as they turn out to be that. `sizes` are aligned with the axes that end at `end`.
Value stretched(Builder& b, Value x, const Dims& sizes, int64_t end) {
  for (int64_t axis = 0; axis < end; ++axis) {
    const Dim& wanted = sizes[std::ssize(sizes) - end + axis];
    if (x.dim(axis) == 1 || x.dim(axis) == wanted) continue;
    Dims shape = x.shape();
    shape[axis] = wanted;
    x = b.gather(x, b.min(b.iota(wanted), b.dim(x.dim(axis) - 1)), axis);
    x = with_type(b, x, Type::tensor(x.dtype(), shape));
  }
  return x;
}

Legalised broadcast_by_gathers(Builder& b, const Call& call, const Type& result, const Goal&) {
  if (!result.shape || !has_ranked_operands(call) || !b.can_compute(*result.shape)) return std::nullopt;
  const auto batch_rank = [&](Value x) {
    return call.op == Op::kMatMul ? std::max<int64_t>(x.rank() - 2, 0) : x.rank();
  };
  int64_t rank = 0;
  for (const Value x : call.inputs) rank = std::max(rank, batch_rank(x));
  Call cured = call;
  for (Value& x : cured.inputs) x = stretched(b, x, sublist(*result.shape, 0, rank), batch_rank(x));
  return cured.inputs == call.inputs ? std::nullopt : Legalised(b.emit(cured));
}

// From here on, the operand is the shape of the result.
Legalised expand_to_own_shape(Builder& b, const Call& call, const Type& result, const Goal&) {
  const Value x = call.input(0);
  if (!result.shape || !x.has_rank()) return std::nullopt;
  const Dims shape = b.can_compute(*result.shape) ? *result.shape : broadcast(x.shape(), b.sizes(call.input(1)));
  return b.opaque({Op::kExpand, {stretched(b, x, shape, x.rank()), b.dims(shape)}}, {Type::tensor(x.dtype(), shape)});
}

Legalised reshape_to_own_shape(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  const Value x = call.input(0);
  Value shape = call.input(1);
  if (!varies(shape) || !result.shape || !x.has_rank()) return std::nullopt;
  const int64_t rank = std::ssize(*result.shape);
  if (b.can_compute(*result.shape)) {
    shape = b.dims(*result.shape);
  } else {
    if (!call.attrs.flag("allowzero"))
      shape = b.where(b.equal(shape, 0), b.dims(sublist(concatenated(x.shape(), Dims(rank, 0)), 0, rank)), shape);
    const Dim inferred = floor_div(product(x.shape()), max(-product(b.integers(shape)), 1));
    shape = b.where(b.less(shape, 0), b.dim(inferred), shape);
  }
  constexpr int kFirstOpsetWithAllowZero = 14;
  if (goal.opset < kFirstOpsetWithAllowZero && goal.may_rise) refuse_below_opset(kFirstOpsetWithAllowZero);
  const Attributes attrs = goal.opset < kFirstOpsetWithAllowZero ? Attributes() : Attributes{{"allowzero", 1}};
  return b.opaque({Op::kReshape, {x, shape}, attrs}, {result});
}

// It also gives the result the type that Python has for the values.
Legalised one_hot_by_comparing(Builder& b, const Call& call, const Type& result, const Goal&) {
  if (!result.shape) return std::nullopt;
  const int64_t rank = std::ssize(*result.shape);
  const int64_t axis = normalize_axis(call.attrs.integer("axis", -1), rank);
  const Dim depth = b.sizes(b.cast(call.input(1), DType::kI64))[0];
  const Value index = b.unsqueeze(b.cast(call.input(0), DType::kI64), {axis});
  const Value from_start = b.where(b.less(index, 0), b.add(index, b.dim(depth)), index);
  const Value is_hot = b.equal(from_start, positions_along(b, depth, axis, rank));
  return Values{b.where(is_hot, b.gather(call.input(2), 1), b.gather(call.input(2), 0))};
}

Ops broadcasting_operators() {
  Ops ops = {Op::kMatMul, Op::kPRelu};
  for (int id = 0; id < Op::kLabelEncoder; ++id) {
    if (is_broadcasting(static_cast<Op::Id>(id))) ops.push_back(static_cast<Op::Id>(id));
  }
  return ops;
}

}  // namespace

Value with_type(Builder& b, Value built, const Type& type) {
  if (!built.producer() || !type.shape) return built;
  Dims shape = built.shape();
  for (size_t i = 0; i < shape.size(); ++i) {
    if (!shape[i].is_static() && !(*type.shape)[i].is_unknown()) shape[i] = (*type.shape)[i];
  }
  built.set_type(Type::tensor(built.dtype(), shape));
  b.remember(built);
  return built;
}

Value take_run(Builder& b, Value x, int64_t axis, Operand first, const Dim& count, int64_t step) {
  const Value steps = with_type(b, b.iota(count), Type::tensor(DType::kI64, Dims{count}));
  return b.gather(x, b.add(b.mul(steps, step), first), axis);
}

Faults computed_size_faults() {
  return {
      {"slice at a computed place", kShown, {Op::kSlice}, slice_of_known_length},
      {"slice of a computed length", kShown, {Op::kSlice}, computed_slice},
      {"computed Split", kShown, {Op::kSplit}, computed_split},
      {"computed Pad", kShown, {Op::kPad}, computed_pad},
      {"computed Tile", kShown, {Op::kTile}, computed_tile},
      {"computed Expand", kShown, {Op::kExpand}, expand_to_own_shape},
      {"computed Reshape", kShown, {Op::kReshape}, reshape_to_own_shape},
      {"OneHot", kShown, {Op::kOneHot}, one_hot_by_comparing},
      {"broadcast of sizes that vary", kShown, broadcasting_operators(), broadcast_by_gathers},
  };
}

}  // namespace tensorferry::tvm
