#include "frontends/keras/config_keys.h"
#include "frontends/keras/lowerings/layer_call.h"

namespace tensorferry::keras {
namespace {

using Function = Value (*)(Builder&, Value, const Json& parameters);

template <tf::Name OpName>
Value borrowed(Builder& b, Value x, const Json&) {
  return tf::emit(b, OpName, {x});
}

Value relu(Builder& b, Value x, const Json& parameters) {
  const double slope = parameters["negative_slope"].or_else(parameters["alpha"]).real(0);
  const double threshold = parameters["threshold"].real(0);
  const Json& most = parameters["max_value"];
  if (slope == 0 && threshold == 0) return most.is_null() ? b.op(Op::kRelu, {x}) : b.clip(x, 0, most.real());
  if (threshold == 0 && most.is_null()) return b.op(Op::kLeakyRelu, {x}, {{"alpha", slope}});
  const Value above = most.is_null() ? x : b.clip(x, 0, most.real());
  if (slope == 0) return b.where(b.greater(x, threshold), above, 0);
  return b.where(b.greater(x, threshold), above, b.mul(b.sub(x, threshold), slope));
}

Value leaky_relu(Builder& b, Value x, const Json& parameters) {
  return b.op(Op::kLeakyRelu, {x}, {{"alpha", parameters["negative_slope"].or_else(parameters["alpha"]).real(0.2)}});
}

Value elu(Builder& b, Value x, const Json& parameters) {
  return b.op(Op::kElu, {x}, {{"alpha", parameters["alpha"].real(1)}});
}

Value celu(Builder& b, Value x, const Json& parameters) {
  const double alpha = parameters["alpha"].real(1);
  return b.op(Op::kElu, {alpha == 1 ? x : b.where(b.greater(x, 0), x, b.div(x, alpha))}, {{"alpha", alpha}});
}

Value gelu(Builder& b, Value x, const Json& parameters) {
  return b.op(Op::kGelu, {x}, {{"approximate", parameters["approximate"].flag() ? "tanh" : "none"}});
}

Value silu(Builder& b, Value x, const Json&) { return b.mul(x, b.op(Op::kSigmoid, {x})); }
Value hard_silu(Builder& b, Value x, const Json&) { return b.op(Op::kHardSwish, {x}); }
Value mish(Builder& b, Value x, const Json&) { return b.mul(x, b.op(Op::kTanh, {tf::emit(b, "Softplus", {x})})); }
Value log_sigmoid(Builder& b, Value x, const Json&) { return b.neg(tf::emit(b, "Softplus", {b.neg(x)})); }
Value hard_tanh(Builder& b, Value x, const Json&) { return b.clip(x, -1, 1); }
Value tanh_shrink(Builder& b, Value x, const Json&) { return b.sub(x, b.op(Op::kTanh, {x})); }
Value sparse_sigmoid(Builder& b, Value x, const Json&) {
  return b.op(Op::kHardSigmoid, {x}, {{"alpha", 0.5}, {"beta", 0.5}});
}

Value glu(Builder& b, Value x, const Json& parameters) {
  const int64_t axis = normalize_axis(parameters["axis"].integer(-1), x.rank());
  const Values halves = b.split(x, axis, Dims(2, floor_div(x.dim(axis), 2)));
  return b.mul(halves[0], b.op(Op::kSigmoid, {halves[1]}));
}

Value hard_shrink(Builder& b, Value x, const Json& parameters) {
  return b.where(b.greater(b.abs(x), parameters["threshold"].real(0.5)), x, 0);
}

Value soft_shrink(Builder& b, Value x, const Json& parameters) {
  const double threshold = parameters["threshold"].real(0.5);
  return b.sub(x, b.clip(x, -threshold, threshold));
}

Value sparse_plus(Builder& b, Value x, const Json&) {
  const Value shifted = b.op(Op::kRelu, {b.add(x, 1)});
  return b.where(b.less(x, 1), b.mul(b.mul(shifted, shifted), 0.25), x);
}

Value squareplus(Builder& b, Value x, const Json& parameters) {
  return b.mul(b.add(x, b.sqrt(b.add(b.mul(x, x), parameters["b"].real(4)))), 0.5);
}

Value threshold(Builder& b, Value x, const Json& parameters) {
  return b.where(b.greater(x, parameters.need("threshold").real()), x, parameters.need("default_value").real());
}

Value softmax_function(Builder& b, Value x, const Json& parameters) {
  return softmax(b, x, parameters["axis"].or_else(-1).ints());
}

Value log_softmax(Builder& b, Value x, const Json& parameters) {
  const Ints axes = parameters["axis"].or_else(-1).ints();
  if (axes.size() == 1) return b.op(Op::kLogSoftmax, {x}, {{"axis", axes[0]}});
  return b.sub(x, b.reduce(Op::kReduceLogSumExp, x, axes, true));
}

// The threshold is the largest of (the sum of the k largest - 1) / k. Before Keras 3.16, it is made of the sum of all
// those sums up to that k.
Value sparsemax(Builder& b, Value x, const Json& parameters, Version version) {
  constexpr Version kFirstWithOneSum = 316;
  const int64_t axis = normalize_axis(parameters["axis"].integer(-1), x.rank());
  const Value sorted = b.op_with_outputs(Op::kTopK, 2, {x, b.dims({x.dim(axis)})}, {{"axis", axis}})[0];
  const Value counts = b.add(tf::positions(b, x.dim(axis), x.rank() - 1 - axis, x.dtype()), 1);
  const Value sums = b.op(Op::kCumSum, {sorted, b.dim(axis)});
  const Value candidates = b.div(b.sub(sums, 1), counts);
  if (version >= kFirstWithOneSum)
    return b.op(Op::kRelu, {b.sub(x, b.reduce(Op::kReduceMax, candidates, {axis}, true))});
  const auto total = [&](Operand term) {
    return b.reduce(Op::kReduceSum, b.where(b.greater(sorted, candidates), term, b.scalar(0, x.dtype())), {axis}, true);
  };
  return b.op(Op::kRelu, {b.sub(x, b.div(b.sub(total(sums), 1), total(1)))});
}

Value activation_of_layer(Builder& b, Value x, std::string_view class_name, const Json& config, Version version) {
  if (class_name == "Activation") return activate(b, x, config["activation"], version);
  // TF.js has neither a slope nor a threshold.
  if (class_name == "ReLU" && version == kTensorFlowJs) return relu(b, x, Json().set("max_value", config["max_value"]));
  if (class_name == "ThresholdedReLU") return b.where(b.greater(x, config.need("theta").real()), x, 0);
  if (class_name == "LeakyReLU")
    return leaky_relu(b, x, config.has("alpha") || config.has("negative_slope") ? config : Json().set("alpha", 0.3));
  return class_name == "ReLU" || class_name == "ELU" || class_name == "Softmax"
             ? named_activation(b, x, lower_case(class_name), config, version)
             : Value();
}

Values activation_layer(Builder& b, LayerCall& call) {
  call.keep_mask();
  return {activation_of_layer(b, call.input(), call.class_name, call.config, call.version)};
}

constexpr Version kFirstThatZeroesMaskedScores = 310;

double masked_score(DType dtype, Version version) {
  return dtype != DType::kF16 ? -1e9 : version < kKeras3 ? -65504 : -3e4;
}

// Before Keras 3.13 a mask of numbers is not rounded, and lowers each score by its distance from 1.
Value softmax_under_numbers(Builder& b, Value x, Value mask, const Ints& axes, Version version) {
  const Value weights = b.cast(mask, x.dtype());
  const Value y = softmax(b, b.add(x, b.mul(b.sub(1, weights), masked_score(x.dtype(), version))), axes);
  return version < kFirstThatZeroesMaskedScores ? y : b.mul(y, weights);
}

Values softmax_layer(Builder& b, LayerCall& call) {
  constexpr Version kFirstThatRoundsMasks = 313;
  const Ints axes = call.config["axis"].or_else(-1).ints();
  const Value given = call.tensor(call.argument(1, {"mask"}));
  const Value mask = given && given.dtype() != DType::kBool ? b.greater(b.cast(given, DType::kF32), 0.5) : given;
  call.output_masks = {mask ? mask : call.mask()};
  if (given != mask && call.version < kFirstThatRoundsMasks && !call.config["robust_masking"].flag())
    return {softmax_under_numbers(b, call.input(), given, axes, call.version)};
  return {masked_softmax(b, call.input(), call.output_masks[0], axes, call.version)};
}

// Keras 2 files a function by its name alone. One that neither that release nor tf.nn had is the user's.
bool is_users_own(const std::string& name, Version version) {
  static const Strings shared = split(
      "elu exponential hard_sigmoid leaky_relu linear log_sigmoid log_softmax log_softmax_v2 relu relu6 selu sigmoid "
      "silu softmax softmax_v2 softplus softsign swish tanh",
      ' ');
  constexpr Version kFirstWithMish = 212;
  if (version == kTensorFlowJs || contains(shared, name)) return false;
  if (name == "gelu_new") return true;
  return version < (name == "gelu" ? kFirstInTensorFlow + 1 : name == "mish" ? kFirstWithMish : kKeras3);
}

Values prelu(Builder& b, LayerCall& call) { return {b.op(Op::kPRelu, {call.input(), call.weight("alpha")})}; }

}  // namespace

Value softmax(Builder& b, Value x, const Ints& axes) {
  if (axes.size() == 1) return b.op(Op::kSoftmax, {x}, {{"axis", axes[0]}});
  const Value powers = b.exp(b.sub(x, b.reduce(Op::kReduceMax, x, axes, true)));
  return b.div(powers, b.reduce(Op::kReduceSum, powers, axes, true));
}

// The versions differ only where a whole row is masked.
Value masked_softmax(Builder& b, Value x, Value mask, const Ints& axes, Version version) {
  if (!mask) return softmax(b, x, axes);
  const double lowest = masked_score(x.dtype(), version);
  if (version < kFirstThatZeroesMaskedScores)
    return softmax(b, b.add(x, b.where(mask, b.scalar(0, x.dtype()), lowest)), axes);
  return b.where(mask, softmax(b, b.where(mask, x, lowest), axes), 0);
}

Value named_activation(Builder& b, Value x, std::string_view name, const Json& parameters, Version version) {
  static const std::unordered_map<std::string_view, Function> functions = {
      {"celu", celu},
      {"abs", borrowed<"Abs">},
      {"absolute", borrowed<"Abs">},
      {"cos", borrowed<"Cos">},
      {"elu", elu},
      {"exp", borrowed<"Exp">},
      {"exponential", borrowed<"Exp">},
      {"gelu", gelu},
      {"glu", glu},
      {"hard_shrink", hard_shrink},
      {"hard_silu", hard_silu},
      {"hard_swish", hard_silu},
      {"hard_tanh", hard_tanh},
      {"leaky_relu", leaky_relu},
      {"log_sigmoid", log_sigmoid},
      {"log_softmax", log_softmax},
      {"log_softmax_v2", log_softmax},
      {"mish", mish},
      {"relu", relu},
      {"relu6", borrowed<"Relu6">},
      {"selu", borrowed<"Selu">},
      {"sigmoid", borrowed<"Sigmoid">},
      {"silu", silu},
      {"sin", borrowed<"Sin">},
      {"soft_shrink", soft_shrink},
      {"softmax", softmax_function},
      {"softmax_v2", softmax_function},
      {"softplus", borrowed<"Softplus">},
      {"softsign", borrowed<"Softsign">},
      {"sparse_plus", sparse_plus},
      {"sparse_sigmoid", sparse_sigmoid},
      {"square", borrowed<"Square">},
      {"squareplus", squareplus},
      {"swish", silu},
      {"tanh", borrowed<"Tanh">},
      {"tanh_shrink", tanh_shrink},
      {"threshold", threshold},
  };
  if (name == "linear") return x;
  if (name == "sparsemax") return sparsemax(b, x, parameters, version);
  if (name == "gelu_new") return gelu(b, x, Json().set("approximate", true));
  if (name == "hard_sigmoid")
    return b.op(Op::kHardSigmoid, {x}, {{"alpha", version < kKeras3 ? 0.2 : 1.0 / 6}, {"beta", 0.5}});
  const auto entry = functions.find(name);
  return entry == functions.end() ? Value() : entry->second(b, x, parameters);
}

std::string activation_name(const Json& activation, Version version) {
  const bool is_function = activation["class_name"].is("function");
  std::string name = (!activation.is_object() ? activation
                      : is_function           ? activation["config"]
                                              : activation["class_name"])
                         .text("linear");
  // Before Keras 3.16, any function that is not Keras's is filed under "builtins". These names are tf.nn's alone.
  const bool is_tensorflows = activation["module"].is("builtins") && name.ends_with("softmax_v2");
  if (activation.is_object() ? is_foreign(activation) && !is_tensorflows : is_users_own(name, version))
    throw Refusal(fmt::format("its activation {} is Python code", quote(name)), std::string(kExportAdvice));
  // Two functions mean something else in another module.
  const std::string module = activation["module"].text("");
  if (name == "hard_sigmoid" && (module.starts_with("tf_keras") || module.find("legacy") != std::string::npos) &&
      version >= kKeras3)
    throw Refusal("its activation is the hard_sigmoid of Keras 2", std::string(kExportAdvice));
  return name == "gelu" && (module.starts_with("keras.ops") || module.starts_with("keras.src.ops")) ? "gelu_new" : name;
}

Value activate(Builder& b, Value x, const Json& activation, Version version) {
  const std::string name = activation_name(activation, version);
  if (activation["config"].is_object()) {
    if (const std::string objection = objection_to_config(activation, version); !objection.empty())
      throw Refusal(fmt::format("of its activation {}: {}", quote(name), objection), std::string(kExportAdvice));
  }
  const Value y = activation["config"].is_object() ? activation_of_layer(b, x, name, activation["config"], version)
                                                   : named_activation(b, x, name, {}, version);
  if (!y) throw Refusal(fmt::format("its activation {} is not Keras's own", quote(name)), std::string(kExportAdvice));
  return y;
}

LayerTable activation_layers() {
  return {
      {"Activation", activation_layer},
      {"ELU", activation_layer},
      {"LeakyReLU", activation_layer},
      {"PReLU", masked<prelu>},
      {"ReLU", activation_layer},
      {"Softmax", softmax_layer},
      {"ThresholdedReLU", activation_layer},
  };
}

}  // namespace tensorferry::keras
