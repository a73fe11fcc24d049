// Finding an operation, and those that work element by element.
#include "frontends/keras/lowerings/operations.h"

#include <numbers>

#include "frontends/keras/tensorflow_json.h"

namespace tensorferry::keras {
namespace {

std::string plain_name(std::string_view name) {
  if (name.starts_with("ops.")) return snake_case(name.substr(4));
  if (!name.starts_with("tf.")) return "";
  for (const std::string_view module : {"tf.", "compat.v1.", "__operators__.", "math.", "nn.", "linalg."}) {
    if (name.starts_with(module)) name.remove_prefix(module.size());
  }
  return std::string(name);
}

int kind_of(DType dtype) { return dtype == DType::kBool ? 0 : is_integer(dtype) ? 1 : 2; }

DType common_type(DType first, DType second) {
  if (first == DType::kUndefined || first == second) return second;
  if (kind_of(first) != kind_of(second)) return kind_of(first) > kind_of(second) ? first : second;
  if (holds_exactly(first, second) || holds_exactly(second, first))
    return holds_exactly(first, second) ? first : second;
  for (const DType wider : {DType::kI16, DType::kI32, DType::kI64, DType::kF32}) {
    if (kind_of(wider) == kind_of(first) && holds_exactly(wider, first) && holds_exactly(wider, second)) return wider;
  }
  refuse("it mixes {} and {}", name_of(first), name_of(second));
}

bool has_own_type(const Json& argument) {
  return argument.is_object() || std::any_of(argument.items().begin(), argument.items().end(), has_own_type);
}

DType python_type(const Json& value) {
  DType dtype = DType::kUndefined;
  for (const Json& item : value.items()) dtype = common_type(dtype, python_type(item));
  if (value.is_array()) return dtype == DType::kUndefined ? DType::kI32 : dtype;
  if (value.is_text()) return DType::kString;
  return value.kind() == Json::Kind::kBool      ? DType::kBool
         : value.kind() == Json::Kind::kInteger ? DType::kI32
                                                : DType::kF32;
}

Values two_operands(Builder& b, const LayerCall& call) {
  return promoted(b, call, {call.argument(0, {"x1", "x", "self"}), call.argument(1, {"x2", "y", "other", "b"})});
}

template <tf::Name OpName>
Values exact(Builder& b, LayerCall& call) {
  return {tf::emit(b, OpName, {first_operand(b, call)})};
}

template <tf::Name OpName>
Values real(Builder& b, LayerCall& call) {
  return {tf::emit(b, OpName, {as_float(b, call, first_operand(b, call))})};
}

template <tf::Name OpName>
Values pairwise(Builder& b, LayerCall& call) {
  return {tf::emit(b, OpName, two_operands(b, call))};
}

// TensorFlow divides 32- and 64-bit integers in float64.
template <tf::Name OpName>
Values real_pairwise(Builder& b, LayerCall& call) {
  Values operands = two_operands(b, call);
  for (Value& x : operands)
    x = is_tensorflow(call) && is_integer(x.dtype()) && bit_width(x.dtype()) > 16 ? b.cast(x, DType::kF64)
                                                                                  : as_float(b, call, x);
  return {tf::emit(b, OpName, operands)};
}

template <tf::Name OpName>
Values logical(Builder& b, LayerCall& call) {
  const Values operands = two_operands(b, call);
  return {b.op(OpName.text, {b.cast(operands[0], DType::kBool), b.cast(operands[1], DType::kBool)})};
}

// Keras takes a Python number for an int32 or a float32 here, and does not fit it to the other operand.
Values floor_mod(Builder& b, LayerCall& call) {
  if (is_tensorflow(call)) return pairwise<"FloorMod">(b, call);
  Values operands = two_operands(b, call);
  DType dtype = operands[0].dtype() == DType::kBool ? DType::kI32 : operands[0].dtype();
  for (const Json& argument : {call.argument(0, {"x1"}), call.argument(1, {"x2"})})
    dtype = argument.is_number() ? common_type(dtype, python_type(argument)) : dtype;
  for (size_t i = 0; i < 2; ++i)
    operands[i] = b.cast(as_tensor(b, call, call.argument(i, {i == 0 ? "x1" : "x2"}), dtype), dtype);
  return {tf::emit(b, "FloorMod", operands)};
}

Values square(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  return {tf::emit(b, "Square", {x.dtype() == DType::kBool ? b.cast(x, DType::kI32) : x})};
}

Values logical_not(Builder& b, LayerCall& call) {
  return {b.logical_not(b.cast(first_operand(b, call), DType::kBool))};
}
Values same(Builder& b, LayerCall& call) { return {first_operand(b, call)}; }
Values log2(Builder& b, LayerCall& call) { return {b.div(real<"Log">(b, call)[0], std::numbers::ln2)}; }
Values log10(Builder& b, LayerCall& call) { return {b.div(real<"Log">(b, call)[0], std::numbers::ln10)}; }

Values round(Builder& b, LayerCall& call) {
  if (call.argument(kByName, {"decimals"}).integer(0) != 0) refuse("it rounds to decimals");
  return exact<"Round">(b, call);
}

Values exp2(Builder& b, LayerCall& call) { return {b.pow(2, as_float(b, call, first_operand(b, call)))}; }

Values trunc(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  return {is_float(x.dtype()) ? b.where(b.less(x, 0), b.op(Op::kCeil, {x}), b.floor(x)) : x};
}

Values nan_to_num(Builder& b, LayerCall& call) {
  Value x = first_operand(b, call);
  const auto number = [&](std::string_view name, double fallback) {
    return call.argument(kByName, {name}).real(fallback);
  };
  const double largest = largest_finite(as_float(b, call, x).dtype());
  const Floats stand_ins = {number("nan", 0), number("posinf", largest), number("neginf", -largest)};
  if (!is_float(x.dtype())) return {x};
  const Value finite =
      b.where(b.equal(x, tf::kInfinity), stand_ins[1], b.where(b.equal(x, -tf::kInfinity), stand_ins[2], x));
  return {b.where(b.equal(x, x), finite, stand_ins[0])};
}

Values scalar_mul(Builder& b, LayerCall& call) {
  return {b.op(Op::kMul, promoted(b, call, {call.argument(0, {"scalar"}), call.argument(1, {"x"})}))};
}

Values atan2(Builder& b, LayerCall& call) {
  return {tf::emit(b, "Atan2", promoted(b, call, {call.argument(0, {"y"}), call.argument(1, {"x"})}))};
}

Values cast(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const Json& given = call.argument(1, {"dtype"});
  // Until then, Keras's convert_to_tensor takes no type for float32.
  constexpr Version kFirstThatKeepsTheType = 311;
  const bool keeps_type = is_tensorflow(call) || call.version >= kFirstThatKeepsTheType;
  const DType dtype = !given.is_null() ? parse_dtype(given) : keeps_type ? x.dtype() : DType::kF32;
  if (dtype == x.dtype()) call.output_masks = {call.mask_of(call.argument(0, {"x"}))};
  return {tf::emit(b, "Cast", {x}, {{"SrcT", x.dtype()}, {"DstT", dtype}})};
}

Values clip(Builder& b, LayerCall& call) {
  const Json& low = call.argument(1, {"x_min", "clip_value_min"});
  const Json& high = call.argument(2, {"x_max", "clip_value_max"});
  return {tf::emit(b, "ClipByValue", promoted(b, call, {call.argument(0, {"x", "t"}), low, high}))};
}

Values where(Builder& b, LayerCall& call) {
  const Value condition = b.cast(as_tensor(b, call, call.argument(0, {"condition"})), DType::kBool);
  const Json& yes = call.argument(1, {"x1", "x"});
  if (yes.is_null() && is_tensorflow(call)) return {tf::emit(b, "Where", {condition})};
  const Values choices = promoted(b, call, {yes, call.argument(2, {"x2", "y"})});
  return {
      tf::emit(b, call.class_name == "tf.compat.v1.where" ? "Select" : "SelectV2", concatenated({condition}, choices))};
}

Values add_n(Builder& b, LayerCall& call) { return {tf::emit(b, "AddN", operand_list(b, call, {"inputs"}))}; }

Values activation(Builder& b, LayerCall& call) {
  // Each function's parameters, each by its name and by that of TensorFlow or an older Keras.
  static const std::multimap<std::string, std::pair<std::string_view, std::string_view>> known = {
      {"celu", {"alpha", "alpha"}},
      {"elu", {"alpha", "alpha"}},
      {"gelu", {"approximate", "approximate"}},
      {"hard_shrink", {"threshold", "threshold"}},
      {"leaky_relu", {"negative_slope", "alpha"}},
      {"relu", {"max_value", "max_value"}},
      {"relu", {"negative_slope", "alpha"}},
      {"relu", {"threshold", "threshold"}},
      {"soft_shrink", {"threshold", "threshold"}},
      {"squareplus", {"b", "b"}},
      {"threshold", {"default_value", "value"}},
      {"threshold", {"threshold", "threshold_value"}}};
  const std::string name = plain_name(call.class_name) == "re_lu" ? "relu" : plain_name(call.class_name);
  Json parameters;
  for (auto [entry, end] = known.equal_range(name); entry != end; ++entry)
    parameters.set(entry->second.first, call.argument(kByName, {entry->second.first, entry->second.second}));
  const Value given = first_operand(b, call);
  const Value x = name.starts_with("relu") && is_integer(given.dtype()) ? given : as_float(b, call, given);
  // Keras's axis=None means all axes, and TensorFlow's the last.
  Json::Items all_axes;
  for (int64_t axis = 0; call.config.has("axis") && axis < x.rank(); ++axis) all_axes.emplace_back(axis);
  parameters.set("axis", axis_of(call).or_else(all_axes.empty() ? Json() : Json::array(all_axes)));
  return {named_activation(b, x, name, parameters, call.version)};
}

}  // namespace

Value as_float(Builder& b, const LayerCall& call, Value x) {
  constexpr Version kFirstWithFloat64 = 316;
  if (is_float(x.dtype()) || is_complex(x.dtype())) return x;
  return b.cast(x, call.version >= kFirstWithFloat64 && bit_width(x.dtype()) == 64 ? DType::kF64 : DType::kF32);
}

Value as_tensor(Builder& b, const LayerCall& call, const Json& argument, DType hint) {
  if (argument.is_null()) refuse("it lacks an argument");
  if (const Value x = call.tensor(argument)) return x;
  if (argument.is_object()) return b.constant(literal(argument, parse_dtype(argument["config"].need("dtype"))));
  if (has_own_type(argument)) return b.stack(promoted(b, call, argument.items()), 0);
  const DType own = python_type(argument);
  const bool adapts = hint != DType::kUndefined && own != DType::kString && kind_of(hint) >= kind_of(own);
  return b.constant(literal(argument, adapts ? hint : own));
}

Values promoted(Builder& b, const LayerCall& call, const Json::Items& arguments) {
  DType hint = DType::kUndefined;
  for (const Json& argument : arguments) {
    if (has_own_type(argument)) hint = common_type(hint, as_tensor(b, call, argument).dtype());
  }
  Values values;
  DType dtype = hint;
  for (const Json& argument : arguments) {
    values.push_back(as_tensor(b, call, argument, hint));
    dtype = common_type(dtype, values.back().dtype());
  }
  if (values.empty()) refuse("it has no operands");
  for (Value& x : values) x = b.cast(x, dtype);
  return values;
}

Value first_operand(Builder& b, const LayerCall& call) {
  return as_tensor(
      b, call,
      call.argument(0, {"x", "a", "input", "inputs", "tensor", "image", "images", "input_tensor", "features"}));
}

Values operand_list(Builder& b, const LayerCall& call, std::initializer_list<std::string_view> names) {
  const Json& list = call.argument(0, names);
  return promoted(b, call, list.is_array() ? list.items() : Json::Items{list});
}

Value operand(Builder& b, const LayerCall& call, size_t position, std::initializer_list<std::string_view> names) {
  return as_tensor(b, call, call.argument(position, names));
}

const Json& axis_of(const LayerCall& call) {
  return call.argument(kByName, {"axis", "axes", "dim", "dimension", "reduction_indices", "squeeze_dims"});
}

Ints axes_or_all(const LayerCall& call, Value x) {
  return axis_of(call).is_null() ? axis_range(0, x.rank()) : normalize_axes(axis_of(call).ints(), x.rank());
}

DType requested_dtype(const LayerCall& call, std::initializer_list<std::string_view> names, DType fallback) {
  const Json& given = call.argument(kByName, names);
  return given.is_null() ? fallback : parse_dtype(given);
}

// Its constants are keyed by their position among the node's inputs.
Values tensorflow_node(Builder& b, LayerCall& call) {
  const tf::NodeDef node = parse_json_node(call.config.need("node_def"));
  if (!node.problem.empty()) refuse("{}", node.problem);
  const Json& first = call.argument(0, {});
  const Json::Items tensors = first.is_array() ? first.items() : Json::Items{first};
  const Json& constants = call.config["constants"];
  const DType dtype = node.attrs.has("T") ? node.attrs.dtype("T") : DType::kF32;
  Values inputs;
  for (size_t next = 0; inputs.size() < tensors.size() + constants.size();) {
    const Json& constant = constants[std::to_string(inputs.size())];
    if (constant.is_null() && next == tensors.size()) refuse("its constants do not fit its inputs");
    const bool is_index = !constant.is_null() && python_type(constant) == DType::kI32;
    inputs.push_back(
        as_tensor(b, call, constant.is_null() ? tensors[next++] : constant, is_index ? DType::kI32 : dtype));
  }
  if (node.op == "Identity" || node.op == "StopGradient") return inputs;
  return tf::emit_all(b, node.op, inputs, node.attrs);
}

LayerTable elementwise_operations() {
  LayerTable table = {
      {"abs", exact<"Abs">},
      {"absolute", exact<"Abs">},
      {"acos", real<"Acos">},
      {"acosh", real<"Acosh">},
      {"add", pairwise<"AddV2">},
      {"add_n", add_n},
      {"arccos", real<"Acos">},
      {"arccosh", real<"Acosh">},
      {"arcsin", real<"Asin">},
      {"arcsinh", real<"Asinh">},
      {"arctan", real<"Atan">},
      {"arctan2", real_pairwise<"Atan2">},
      {"arctanh", real<"Atanh">},
      {"asin", real<"Asin">},
      {"asinh", real<"Asinh">},
      {"atan", real<"Atan">},
      {"atan2", atan2},
      {"atanh", real<"Atanh">},
      {"cast", cast},
      {"ceil", real<"Ceil">},
      {"clip", clip},
      {"clip_by_value", clip},
      {"convert_to_tensor", cast},
      {"copy", same},
      {"cos", real<"Cos">},
      {"cosh", real<"Cosh">},
      {"divide", real_pairwise<"RealDiv">},
      {"divide_no_nan", real_pairwise<"DivNoNan">},
      {"eq", pairwise<"Equal">},
      {"equal", pairwise<"Equal">},
      {"erf", real<"Erf">},
      {"erfc", real<"Erfc">},
      {"exp", real<"Exp">},
      {"exp2", exp2},
      {"expm1", real<"Expm1">},
      {"floor", real<"Floor">},
      {"floor_div", pairwise<"FloorDiv">},
      {"floor_divide", pairwise<"FloorDiv">},
      {"floordiv", pairwise<"FloorDiv">},
      {"floormod", pairwise<"FloorMod">},
      {"greater", pairwise<"Greater">},
      {"greater_equal", pairwise<"GreaterEqual">},
      {"identity", same},
      {"is_finite", real<"IsFinite">},
      {"is_inf", real<"IsInf">},
      {"is_nan", real<"IsNan">},
      {"isfinite", real<"IsFinite">},
      {"isinf", real<"IsInf">},
      {"isnan", real<"IsNan">},
      {"less", pairwise<"Less">},
      {"less_equal", pairwise<"LessEqual">},
      {"log", real<"Log">},
      {"log10", log10},
      {"log1p", real<"Log1p">},
      {"log2", log2},
      {"logical_and", logical<"And">},
      {"logical_not", logical_not},
      {"logical_or", logical<"Or">},
      {"logical_xor", logical<"Xor">},
      {"maximum", pairwise<"Maximum">},
      {"minimum", pairwise<"Minimum">},
      {"mod", floor_mod},
      {"multiply", pairwise<"Mul">},
      {"multiply_no_nan", pairwise<"MulNoNan">},
      {"nan_to_num", nan_to_num},
      {"ne", pairwise<"NotEqual">},
      {"negative", exact<"Neg">},
      {"not_equal", pairwise<"NotEqual">},
      {"pow", pairwise<"Pow">},
      {"power", pairwise<"Pow">},
      {"realdiv", pairwise<"RealDiv">},
      {"reciprocal", real<"Reciprocal">},
      {"round", round},
      {"rsqrt", real<"Rsqrt">},
      {"scalar_mul", scalar_mul},
      {"sign", exact<"Sign">},
      {"sin", real<"Sin">},
      {"sinh", real<"Sinh">},
      {"sqrt", real<"Sqrt">},
      {"square", square},
      {"squared_difference", pairwise<"SquaredDifference">},
      {"stop_gradient", same},
      {"subtract", pairwise<"Sub">},
      {"tan", real<"Tan">},
      {"true_divide", real_pairwise<"RealDiv">},
      {"truediv", real_pairwise<"RealDiv">},
      {"trunc", trunc},
      {"where", where},
  };
  for (const char* name : {"celu",        "elu",        "gelu",       "glu",         "hard_shrink", "hard_sigmoid",
                           "hard_silu",   "hard_tanh",  "leaky_relu", "log_sigmoid", "log_softmax", "mish",
                           "re_lu",       "relu",       "relu6",      "selu",        "sigmoid",     "silu",
                           "soft_shrink", "softmax",    "softplus",   "softsign",    "sparse_plus", "sparse_sigmoid",
                           "sparsemax",   "squareplus", "swish",      "tanh",        "tanh_shrink", "threshold"}) {
    table[name] = activation;
  }
  return table;
}

LayerLowering find_operation(std::string_view name) {
  static const LayerTable all = [] {
    LayerTable table = elementwise_operations();
    for (const auto part : {array_operations, attention_operations, image_functions, image_operations, index_operations,
                            normalization_operations})
      table.merge(part());
    return table;
  }();
  const auto entry = all.find(plain_name(name));
  return entry == all.end() ? nullptr : entry->second;
}

}  // namespace tensorferry::keras
