// The operations that reduce, multiply, move or fill.
#include "frontends/keras/lowerings/operations.h"

namespace tensorferry::keras {
namespace {

bool keeps_dims(const LayerCall& call) { return call.argument(kByName, {"keepdims", "keep_dims"}).flag(); }

// Keras sums narrow integers in 32 bits, and averages integers in floats.
template <tf::Name OpName>
Values reduction(Builder& b, LayerCall& call) {
  const std::string_view op = OpName;
  Value x = first_operand(b, call);
  if (!call.argument(kByName, {"initial"}).is_null()) refuse("it has an initial value");
  if (op == "Any" || op == "All") x = b.cast(x, DType::kBool);
  if (!is_tensorflow(call) && op == "Mean") x = as_float(b, call, x);
  // The TensorFlow backend ignores a type that is asked for.
  const DType asked = requested_dtype(call, {"dtype"}, DType::kUndefined);
  if (asked != DType::kUndefined && asked != x.dtype()) refuse("it is asked for another type than its operand's");
  if (!is_tensorflow(call) && (op == "Sum" || op == "Prod") && asked == DType::kUndefined && !is_float(x.dtype()) &&
      bit_width(x.dtype()) < 32)
    x = b.cast(x, is_unsigned(x.dtype()) ? DType::kU32 : DType::kI32);
  return {tf::emit(b, op, {x, b.ints(axes_or_all(call, x))}, {{"keep_dims", keeps_dims(call)}})};
}

Values variance(Builder& b, LayerCall& call) {
  const Value x = as_float(b, call, first_operand(b, call));
  const Value deviation = b.sub(x, b.reduce(Op::kReduceMean, x, axes_or_all(call, x), true));
  return {b.reduce(Op::kReduceMean, b.mul(deviation, deviation), axes_or_all(call, x), keeps_dims(call))};
}

Values deviation(Builder& b, LayerCall& call) { return {b.sqrt(variance(b, call)[0])}; }

Values moments(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  if (!is_float(x.dtype())) refuse("its operand is not of floats");
  return {b.reduce(Op::kReduceMean, x, axes_or_all(call, x), keeps_dims(call)), variance(b, call)[0]};
}

Values count_nonzero(Builder& b, LayerCall& call) {
  const Value x = b.cast(first_operand(b, call), DType::kBool);
  const DType dtype = requested_dtype(call, {"dtype"}, is_tensorflow(call) ? DType::kI64 : DType::kI32);
  return {b.reduce(Op::kReduceSum, b.cast(x, dtype), axes_or_all(call, x), keeps_dims(call))};
}

Values logsumexp(Builder& b, LayerCall& call) {
  const Value x = as_float(b, call, first_operand(b, call));
  return {b.reduce(Op::kReduceLogSumExp, x, axes_or_all(call, x), keeps_dims(call))};
}

Values norm(Builder& b, LayerCall& call) {
  const Value x = as_float(b, call, first_operand(b, call));
  const Json& order = call.argument(kByName, {"ord"});
  const bool is_vector = axes_or_all(call, x).size() == 1 || (is_tensorflow(call) && axis_of(call).is_null());
  const bool is_euclidean = !order.is_number() ? !order.is("nuc") : is_vector && order.real() == 2;
  if (!is_euclidean && !(is_vector && order.real() == 1)) refuse("it is a norm of order {}", printable(order.dump()));
  return {b.reduce(is_euclidean ? "ReduceL2" : "ReduceL1", x, axes_or_all(call, x), keeps_dims(call))};
}

Values normalize(Builder& b, LayerCall& call) {
  const Value x = as_float(b, call, first_operand(b, call));
  const double epsilon = call.argument(kByName, {"epsilon"}).real(is_tensorflow(call) ? 1e-12 : 1e-7);
  if (call.argument(kByName, {"order"}).integer(2) != 2) refuse("its order is not 2");
  return {l2_normalize(b, x, axes_or_all(call, x), is_tensorflow(call) ? epsilon : epsilon * epsilon)};
}

// Without an axis, TensorFlow takes the first, and Keras all elements.
std::pair<Value, int64_t> operand_and_axis(Builder& b, const LayerCall& call) {
  const Value x = first_operand(b, call);
  if (axis_of(call).is_null()) return {is_tensorflow(call) ? x : tf::flatten(b, x), 0};
  return {x, normalize_axis(axis_of(call).integer(), x.rank())};
}

template <tf::Name OpName>
Values position_of_extreme(Builder& b, LayerCall& call) {
  const auto [x, axis] = operand_and_axis(b, call);
  const DType dtype = requested_dtype(call, {"output_type"}, is_tensorflow(call) ? DType::kI64 : DType::kI32);
  const Value y = tf::emit(b, OpName, {x, b.dim(axis)}, {{"output_type", dtype}});
  if (!keeps_dims(call)) return {y};
  return {b.unsqueeze(y, axes_or_all(call, first_operand(b, call)))};
}

template <tf::Name OpName>
Values running(Builder& b, LayerCall& call) {
  const auto [x, axis] = operand_and_axis(b, call);
  const Value typed = b.cast(x, requested_dtype(call, {"dtype"}, x.dtype() == DType::kBool ? DType::kI32 : x.dtype()));
  return {tf::emit(b, OpName, {typed, b.dim(axis)},
                   {{"exclusive", call.argument(kByName, {"exclusive"}).flag()},
                    {"reverse", call.argument(kByName, {"reverse"}).flag()}})};
}

Values top_k(Builder& b, LayerCall& call) {
  return tf::emit_all(b, "TopKV2", {first_operand(b, call), as_tensor(b, call, call.argument(1, {"k"}).or_else(1))},
                      {{"T", DType::kF32}});
}

// Sums over the pairs of axes, and keeps the other axes of `x` and then those of `y`.
Value contract(Builder& b, Value x, Value y, Ints of_x, Ints of_y) {
  of_x = normalize_axes(of_x, x.rank());
  of_y = normalize_axes(of_y, y.rank());
  const Ints rows = other_axes(of_x, x.rank());
  const Ints columns = other_axes(of_y, y.rank());
  const auto matrix = [&](Value z, const Ints& first, const Ints& second) {
    return b.reshape(b.transpose(z, concatenated(first, second)),
                     {product(pick(z.shape(), first)), product(pick(z.shape(), second))});
  };
  return b.reshape(b.matmul(matrix(x, rows, of_x), matrix(y, of_y, columns)),
                   concatenated(pick(x.shape(), rows), pick(y.shape(), columns)));
}

Values factors(Builder& b, const LayerCall& call) {
  return promoted(b, call, {call.argument(0, {"x1", "a"}), call.argument(1, {"x2", "b"})});
}

// Keras multiplies int8 by int8 in int32.
Values widened_bytes(Builder& b, const LayerCall& call, Values operands) {
  for (Value& x : operands) x = !is_tensorflow(call) && x.dtype() == DType::kI8 ? b.cast(x, DType::kI32) : x;
  return operands;
}

Values dot(Builder& b, LayerCall& call) {
  const Values operands = factors(b, call);
  if (operands[0].rank() == 0 || operands[1].rank() == 0) return {b.op(Op::kMul, operands)};
  return {operands[1].rank() > 2 ? contract(b, operands[0], operands[1], {-1}, {-2}) : b.op(Op::kMatMul, operands)};
}

Values tensordot(Builder& b, LayerCall& call) {
  const Values operands = factors(b, call);
  const Json& axes = axis_of(call);
  if (axes.is_array()) return {contract(b, operands[0], operands[1], axes.at(0).ints(), axes.at(1).ints())};
  const int64_t count = axes.integer(2);
  if (count < 0 || count > operands[0].rank()) refuse("it sums over {} axes", count);
  return {contract(b, operands[0], operands[1], axis_range(-count, 0), axis_range(0, count))};
}

Values matrix_transpose(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  return {tf::swap_axes(b, x, normalize_axis(-2, x.rank()), x.rank() - 1)};
}

Values matmul(Builder& b, LayerCall& call) {
  Values operands = factors(b, call);
  for (Value& x : operands) x = b.cast(x, requested_dtype(call, {"output_type"}, x.dtype()));
  for (size_t i = 0; i < 2; ++i) {
    const auto flag = [&](const std::string& stem) { return call.argument(kByName, {stem + "ab"[i]}).flag(); };
    if (flag("transpose_") || flag("adjoint_"))
      operands[i] = tf::swap_axes(b, operands[i], operands[i].rank() - 2, operands[i].rank() - 1);
  }
  if (operands[0].has_rank() && operands[1].has_rank() && operands[0].rank() != 1 && operands[1].rank() != 1)
    operands = widened_bytes(b, call, operands);
  return {b.matmul(operands[0], operands[1])};
}

Values einsum(Builder& b, LayerCall& call) {
  Json::Items operands;
  while (!call.argument(operands.size(), {}).is_null()) operands.push_back(call.argument(operands.size(), {}));
  if (is_tensorflow(call) && operands.size() < 2)
    throw Refusal("Keras 2 left its operands out of the file", std::string(kExportAdvice));
  const std::string& equation = call.argument(kByName, {"subscripts", "equation"}).text();
  return {tf::emit(b, "Einsum", widened_bytes(b, call, promoted(b, call, operands)),
                   {{"equation", equation}, {"N", operands.size()}})};
}

Values shape(Builder& b, LayerCall& call) {
  return {b.cast(b.shape_of(first_operand(b, call)), requested_dtype(call, {"out_type"}, DType::kI32))};
}

Values size(Builder& b, LayerCall& call) {
  return {b.cast(b.dim(product(first_operand(b, call).shape())), requested_dtype(call, {"out_type"}, DType::kI32))};
}

Values ensure_shape(Builder& b, LayerCall& call) {
  b.model().note("the check of tf.ensure_shape is dropped");
  call.argument(1, {"shape"});
  return {first_operand(b, call)};
}

Values reshape(Builder& b, LayerCall& call) {
  return {tf::emit(b, "Reshape", {first_operand(b, call), tf::flatten(b, operand(b, call, 1, {"newshape", "shape"}))})};
}

Values ravel(Builder& b, LayerCall& call) { return {tf::flatten(b, first_operand(b, call))}; }

Values batch_flatten(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  return {b.reshape(x, {x.dim(0), product(sublist(x.shape(), 1))})};
}

Values transpose(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const Json& given = call.argument(1, {"axes", "perm"});
  Ints perm = given.is_null() ? axis_range(0, x.rank()) : normalize_axes(given.ints(), x.rank());
  if (given.is_null()) std::reverse(perm.begin(), perm.end());
  return {b.transpose(x, perm)};
}

template <Value (*Move)(Builder&, Value, int64_t, int64_t)>
Values two_axes(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  return {Move(b, x, normalize_axis(call.argument(1, {"axis1", "source"}).integer(), x.rank()),
               normalize_axis(call.argument(2, {"axis2", "destination"}).integer(), x.rank()))};
}

Values expand_dims(Builder& b, LayerCall& call) { return {b.unsqueeze(first_operand(b, call), axis_of(call).ints())}; }

Values squeeze(Builder& b, LayerCall& call) {
  const Ints axes = axis_of(call).is_null() ? Ints{} : axis_of(call).ints();
  return {tf::emit(b, "Squeeze", {first_operand(b, call)}, {{"squeeze_dims", axes}})};
}

Values concatenate(Builder& b, LayerCall& call) {
  return {b.concat(operand_list(b, call, {"xs", "x", "values"}), axis_of(call).integer())};
}
Values stack(Builder& b, LayerCall& call) {
  return {b.stack(operand_list(b, call, {"xs", "x", "values"}), axis_of(call).integer(0))};
}

// Vectors lie end to end in a row, and count as rows in a column.
template <int Axis>
Values join_along(Builder& b, LayerCall& call) {
  Values parts = operand_list(b, call, {"xs"});
  for (Value& x : parts) x = b.unsqueeze(x, axis_range(0, 2 - Axis - x.rank()));
  return {b.concat(parts, std::min<int64_t>(Axis, parts[0].rank() - 1))};
}

Values append(Builder& b, LayerCall& call) {
  Values parts = factors(b, call);
  for (Value& x : parts) x = axis_of(call).is_null() ? tf::flatten(b, x) : x;
  return {b.concat(parts, axis_of(call).integer(0))};
}

Values unstack(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const int64_t axis = axis_of(call).integer(0);
  const Json& count = call.argument(kByName, {"num"});
  return tf::emit_all(
      b, "Unpack", {x},
      {{"axis", axis}, {"T", x.dtype()}, {"num", count.is_null() ? x.dim(axis).value() : count.integer()}});
}

// A list holds sizes in TensorFlow, and the places to cut in Keras.
Values split_operation(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const int64_t axis = axis_of(call).integer(0);
  const Json& parts = call.argument(1, {"indices_or_sections", "num_or_size_splits"});
  if (!parts.is_array())
    return tf::emit_all(b, "Split", {b.dim(axis), x}, {{"num_split", parts.integer()}, {"T", x.dtype()}});
  if (is_tensorflow(call))
    return tf::emit_all(b, "SplitV", {x, as_tensor(b, call, parts), b.dim(axis)},
                        {{"num_split", parts.size()}, {"T", x.dtype()}});
  const Ints cuts = concatenated(concatenated({0}, parts.ints()), {INT64_MAX});
  Values pieces;
  for (size_t i = 1; i < cuts.size(); ++i) pieces.push_back(b.slice_axis(x, axis, cuts[i - 1], cuts[i]));
  return pieces;
}

Values tile(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const Value counts = tf::flatten(b, operand(b, call, 1, {"repeats", "multiples"}));
  const int64_t extra = counts.dim(0).value() - x.rank();
  return {tf::emit(b, "Tile",
                   {b.unsqueeze(x, axis_range(0, extra)), b.pad(counts, {std::max<int64_t>(-extra, 0)}, {0}, 1)})};
}

Values repeat(Builder& b, LayerCall& call) {
  const Value x = axis_of(call).is_null() ? tf::flatten(b, first_operand(b, call)) : first_operand(b, call);
  return {repeat_elements(b, x, normalize_axis(axis_of(call).integer(0), x.rank()),
                          call.argument(1, {"repeats"}).integer())};
}

Values broadcast_operation(Builder& b, LayerCall& call) {
  return {tf::emit(b, "BroadcastTo", {first_operand(b, call), operand(b, call, 1, {"shape"})})};
}

Values flip(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  return {b.reverse(x, axes_or_all(call, x))};
}

Values roll(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const bool is_flat = axis_of(call).is_null();
  const Value y = tf::emit(
      b, "Roll",
      {is_flat ? tf::flatten(b, x) : x, operand(b, call, 1, {"shift"}), as_tensor(b, call, axis_of(call).or_else(0))});
  return {b.reshape(y, x.shape())};
}

Values pad(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const Value margins = b.broadcast_to(operand(b, call, kByName, {"pad_width", "paddings"}), {x.rank(), 2});
  const std::string mode = lower_case(call.argument(kByName, {"mode"}).text("constant"));
  const Value filler = as_tensor(b, call, call.argument(1, {"constant_values"}).or_else(0), x.dtype());
  if (mode == "reflect" || mode == "symmetric")
    return {tf::emit(b, "MirrorPad", {x, margins}, {{"mode", mode == "reflect" ? "REFLECT" : "SYMMETRIC"}})};
  if (mode != "constant") refuse("its mode is {}", quote(mode));
  return {tf::emit(b, "PadV2", {x, margins, b.cast(filler, x.dtype())})};
}

template <int Element>
Values filled_like(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  return {b.fill(b.shape_of(x), b.scalar(Element, requested_dtype(call, {"dtype"}, x.dtype())))};
}

Values full_like(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const DType dtype = requested_dtype(call, {"dtype"}, x.dtype());
  return {b.expand(b.cast(as_tensor(b, call, call.argument(1, {"fill_value"}), dtype), dtype), b.shape_of(x))};
}

Values fill(Builder& b, LayerCall& call) {
  return {tf::emit(b, "Fill", {operand(b, call, 0, {"dims"}), operand(b, call, 1, {"value"})})};
}

template <int Element>
Values filled(Builder& b, LayerCall& call) {
  return {b.fill(tf::flatten(b, operand(b, call, 0, {"shape"})),
                 b.scalar(Element, requested_dtype(call, {"dtype"}, DType::kF32)))};
}

Values range(Builder& b, LayerCall& call) {
  const Json& start = call.argument(0, {"start"});
  const Json& limit = call.argument(1, {"limit", "stop"});
  Values bounds = promoted(
      b, call, {limit.is_null() ? 0 : start, limit.or_else(start), call.argument(2, {"delta", "step"}).or_else(1)});
  for (Value& bound : bounds) bound = b.cast(bound, requested_dtype(call, {"dtype"}, bound.dtype()));
  return {tf::emit(b, "Range", bounds)};
}

Values one_hot(Builder& b, LayerCall& call) {
  const Json& on = call.argument(kByName, {"on_value"});
  const Json& off = call.argument(kByName, {"off_value"});
  const DType dtype = requested_dtype(call, {"dtype"}, as_tensor(b, call, on.or_else(off).or_else(1.0)).dtype());
  const auto level = [&](const Json& given) { return b.cast(as_tensor(b, call, given), dtype); };
  return {tf::emit(b, "OneHot",
                   {tf::as_int64(b, first_operand(b, call)), operand(b, call, 1, {"num_classes", "depth"}),
                    level(on.or_else(1)), level(off.or_else(0))},
                   {{"axis", axis_of(call).integer(-1)}, {"T", dtype}})};
}

}  // namespace

LayerTable array_operations() {
  return {
      {"all", reduction<"All">},
      {"amax", reduction<"Max">},
      {"amin", reduction<"Min">},
      {"any", reduction<"Any">},
      {"append", append},
      {"argmax", position_of_extreme<"ArgMax">},
      {"argmin", position_of_extreme<"ArgMin">},
      {"average", reduction<"Mean">},
      {"broadcast_to", broadcast_operation},
      {"concat", concatenate},
      {"concatenate", concatenate},
      {"count_nonzero", count_nonzero},
      {"cumprod", running<"Cumprod">},
      {"cumsum", running<"Cumsum">},
      {"dot", dot},
      {"einsum", einsum},
      {"ensure_shape", ensure_shape},
      {"expand_dims", expand_dims},
      {"fill", fill},
      {"flip", flip},
      {"full_like", full_like},
      {"hstack", join_along<1>},
      {"l2_normalize", normalize},
      {"keras.backend.batch_flatten", batch_flatten},
      {"logsumexp", logsumexp},
      {"matmul", matmul},
      {"matrix_transpose", matrix_transpose},
      {"max", reduction<"Max">},
      {"mean", reduction<"Mean">},
      {"min", reduction<"Min">},
      {"moments", moments},
      {"moveaxis", two_axes<tf::move_axis>},
      {"norm", norm},
      {"normalize", normalize},
      {"one_hot", one_hot},
      {"ones", filled<1>},
      {"ones_like", filled_like<1>},
      {"pad", pad},
      {"prod", reduction<"Prod">},
      {"range", range},
      {"ravel", ravel},
      {"reduce_all", reduction<"All">},
      {"reduce_any", reduction<"Any">},
      {"reduce_logsumexp", logsumexp},
      {"reduce_max", reduction<"Max">},
      {"reduce_mean", reduction<"Mean">},
      {"reduce_min", reduction<"Min">},
      {"reduce_prod", reduction<"Prod">},
      {"reduce_std", deviation},
      {"reduce_sum", reduction<"Sum">},
      {"reduce_variance", variance},
      {"repeat", repeat},
      {"reshape", reshape},
      {"reverse", flip},
      {"roll", roll},
      {"shape", shape},
      {"size", size},
      {"split", split_operation},
      {"squeeze", squeeze},
      {"stack", stack},
      {"std", deviation},
      {"sum", reduction<"Sum">},
      {"swapaxes", two_axes<tf::swap_axes>},
      {"tensordot", tensordot},
      {"tile", tile},
      {"top_k", top_k},
      {"transpose", transpose},
      {"unstack", unstack},
      {"var", variance},
      {"vstack", join_along<0>},
      {"zeros", filled<0>},
      {"zeros_like", filled_like<0>},
  };
}

}  // namespace tensorferry::keras
