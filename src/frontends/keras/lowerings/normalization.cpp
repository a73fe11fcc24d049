// Normalizations. Those of 16-bit floats compute in float32, as Keras does.
#include "frontends/keras/lowerings/operations.h"

namespace tensorferry::keras {
namespace {

Ints axes_of(const LayerCall& call, Value x) {
  Ints axes = normalize_axes(call.config["axis"].or_else(-1).ints(), x.rank());
  std::sort(axes.begin(), axes.end());
  if (axes.empty()) refuse("it has no axis");
  return axes;
}

// A weight with an element for each position on `axes`, shaped to broadcast against `x`.
Value spread(Builder& b, Value weight, Value x, const Ints& axes) {
  if (!weight) return {};
  Dims shape(x.rank(), 1);
  for (const int64_t axis : axes) shape[axis] = axes.size() == 1 ? product(weight.shape()) : x.dim(axis);
  return b.reshape(b.cast(weight, x.dtype()), sublist(shape, axes.empty() ? x.rank() : axes[0]));
}

Value scaled_and_shifted(Builder& b, Value x, Value gamma, Value beta) {
  if (gamma) x = b.mul(x, gamma);
  return beta ? b.add(x, beta) : x;
}

Value mean_square(Builder& b, Value x, const Ints& axes) { return b.reduce(Op::kReduceMean, b.mul(x, x), axes, true); }
Value centred(Builder& b, Value x, const Ints& axes) { return b.sub(x, b.reduce(Op::kReduceMean, x, axes, true)); }

Value standardized(Builder& b, Value x, const Ints& axes, double epsilon) {
  const Value deviation = centred(b, x, axes);
  return b.div(deviation, b.sqrt(b.add(mean_square(b, deviation, axes), epsilon)));
}

Value wide_input(Builder& b, const LayerCall& call) { return tf::widened(b, call.float_input()); }

Values batch_normalization(Builder& b, LayerCall& call) {
  if (call.is_training && call.config["trainable"].flag(true)) refuse("it is called with training=True, and so learns");
  const Value x = wide_input(b, call);
  const Ints axes = axes_of(call, x);
  const double epsilon = call.config["epsilon"].real(1e-3);
  const auto weight = [&](std::string_view role) { return spread(b, call.stored_weight(role), x, axes); };
  const Dim count = product(weight("moving_mean").shape());
  if (axes.size() > 1 || (axes[0] != 1 && x.rank() < 4)) {
    const Value deviation = b.sqrt(b.add(weight("moving_variance"), epsilon));
    const Value scale = weight("gamma") ? b.div(weight("gamma"), deviation) : b.div(1, deviation);
    const Value shift = scaled_and_shifted(b, b.neg(weight("moving_mean")), scale, weight("beta"));
    return {b.cast(scaled_and_shifted(b, x, scale, shift), call.dtype())};
  }
  const auto vector = [&](std::string_view role, double absent) {
    return weight(role) ? b.reshape(weight(role), {count}) : b.full({count}, absent, x.dtype());
  };
  const Value y = b.op(Op::kBatchNormalization,
                       {tf::move_axis(b, x, axes[0], 1), vector("gamma", 1), vector("beta", 0),
                        vector("moving_mean", 0), vector("moving_variance", 1)},
                       {{"epsilon", epsilon}});
  return {b.cast(tf::move_axis(b, y, 1, axes[0]), call.dtype())};
}

// The layer and the operation have the same config, but for the default of epsilon.
Value layer_normalized(Builder& b, const LayerCall& call, Value x, Value gamma, Value beta, double epsilon) {
  const Ints axes = axes_of(call, x);
  gamma = spread(b, gamma, x, axes);
  beta = spread(b, beta, x, axes);
  if (call.config["rms_scaling"].flag())
    return scaled_and_shifted(b, b.div(x, b.sqrt(b.add(mean_square(b, centred(b, x, axes), axes), epsilon))), gamma,
                              {});
  if (axes != axis_range(axes[0], x.rank()))
    return scaled_and_shifted(b, standardized(b, x, axes, epsilon), gamma, beta);
  const Value scale = gamma ? gamma : b.full(pick(x.shape(), axes), 1, x.dtype());
  return b.op(Op::kLayerNormalization, {x, scale, beta}, {{"axis", axes[0] - x.rank()}, {"epsilon", epsilon}});
}

Values layer_normalization(Builder& b, LayerCall& call) {
  return {b.cast(layer_normalized(b, call, wide_input(b, call), call.stored_weight("gamma"), call.stored_weight("beta"),
                                  call.config["epsilon"].real(1e-3)),
                 call.dtype())};
}

Values group_normalization(Builder& b, LayerCall& call) {
  if (call.mask() && call.version < kKeras3) refuse("it leaves masked steps out of its statistics");
  const Value x = wide_input(b, call);
  const int64_t axis = axes_of(call, x)[0];
  const int64_t given = call.config.need("groups").integer();
  const Dim groups = given == -1 ? x.dim(axis) : given;
  const Value moved = tf::move_axis(b, x, axis, 1);
  const Value rows =
      b.reshape(moved, {x.dim(0), groups, floor_div(x.dim(axis), groups) * product(sublist(moved.shape(), 2))});
  const Value normal =
      b.op(Op::kInstanceNormalization, {rows, b.full({groups}, 1, x.dtype()), b.full({groups}, 0, x.dtype())},
           {{"epsilon", call.config["epsilon"].real(1e-3)}});
  const Value y = tf::move_axis(b, b.reshape(normal, moved.shape()), 1, axis);
  return {b.cast(scaled_and_shifted(b, y, spread(b, call.stored_weight("gamma"), x, {axis}),
                                    spread(b, call.stored_weight("beta"), x, {axis})),
                 call.dtype())};
}

Value rms_normalized(Builder& b, const LayerCall& call, Value x, Value scale, double epsilon) {
  const Value y = b.div(x, b.sqrt(b.add(mean_square(b, x, axes_of(call, x)), epsilon)));
  return scale ? b.mul(y, b.cast(scale, x.dtype())) : y;
}

Values rms_normalization(Builder& b, LayerCall& call) {
  const double epsilon = call.config["epsilon"].real(1e-6);
  return {b.cast(rms_normalized(b, call, wide_input(b, call), call.needed_weight("scale"), epsilon), call.dtype())};
}

Values normalization_operation(Builder& b, LayerCall& call) {
  call.argument(kByName, {"axis", "rms_scaling"});
  const Value given = first_operand(b, call);
  const Value x = tf::widened(b, as_float(b, call, given));
  const double epsilon = call.argument(kByName, {"epsilon"}).real(1e-7);
  const auto factor = [&](size_t position, std::initializer_list<std::string_view> names) {
    const Json& argument = call.argument(position, names);
    return argument.is_null() ? Value() : b.cast(as_tensor(b, call, argument, x.dtype()), x.dtype());
  };
  if (call.class_name.starts_with("ops.RMS"))
    return {b.cast(rms_normalized(b, call, x, factor(1, {"scale"}), epsilon), given.dtype())};
  // A factor that has the input's rank is broadcast as it is.
  const Value gamma = factor(1, {"gamma"});
  const Value beta = factor(2, {"beta"});
  const auto is_whole = [&](Value weight) { return weight && weight.rank() == x.rank(); };
  if (!is_whole(gamma) && !is_whole(beta))
    return {b.cast(layer_normalized(b, call, x, gamma, beta, epsilon), given.dtype())};
  const auto shaped = [&](Value weight) { return is_whole(weight) ? weight : spread(b, weight, x, axes_of(call, x)); };
  const Value shift = call.config["rms_scaling"].flag() ? Value() : shaped(beta);
  return {b.cast(scaled_and_shifted(b, layer_normalized(b, call, x, {}, {}, epsilon), shaped(gamma), shift),
                 given.dtype())};
}

Values unit_normalization(Builder& b, LayerCall& call) {
  constexpr Version kFirstThatLimitsTheRoot = 306;
  const Value x = wide_input(b, call);
  const double least = call.version < kFirstThatLimitsTheRoot ? 1e-12 : 1e-24;
  return {b.cast(l2_normalize(b, x, axes_of(call, x), least), call.dtype())};
}

Values feature_normalization(Builder& b, LayerCall& call) {
  const Value x = call.float_input();
  const Json& axis = call.config["axis"];
  const Ints axes = axis.is_null() || (axis.is_array() && axis.size() == 0) ? Ints{} : axes_of(call, x);
  const auto statistic = [&](std::string_view role) {
    if (call.config[role].is_null()) return spread(b, call.stored_weight(role), x, axes);
    const Value given = b.constant(literal(call.config[role], x.dtype()));
    if (product(given.shape()) == 1) return b.reshape(given, {});
    const bool is_short = axes.size() > 1 && product(given.shape()) != product(pick(x.shape(), axes));
    return spread(b, is_short ? b.broadcast_to(given, pick(x.shape(), axes)) : given, x, axes);
  };
  const Value deviation = b.max(b.sqrt(statistic("variance")), 1e-7);
  if (call.config["invert"].flag()) return {b.add(b.mul(x, deviation), statistic("mean"))};
  return {b.div(b.sub(x, statistic("mean")), deviation)};
}

// The file does not say whether Keras was set to channels first, so the shape has to.
Values rescaling(Builder& b, LayerCall& call) {
  const Value x = call.float_input();
  Value scale = b.constant(literal(call.config.need("scale"), x.dtype()));
  if (scale.rank() == 1 && x.rank() == 4 && scale.dim(0) == x.dim(1) && scale.dim(0) != x.dim(3))
    scale = b.unsqueeze(scale, {1, 2});
  return {b.add(b.mul(x, scale), b.constant(literal(call.config["offset"].or_else(0), x.dtype())))};
}

}  // namespace

Value l2_normalize(Builder& b, Value x, const Ints& axes, double least) {
  return b.div(x, b.sqrt(b.max(b.reduce(Op::kReduceSum, b.mul(x, x), axes, true), least)));
}

LayerTable normalization_operations() {
  return {{"layer_norm", normalization_operation}, {"rms_norm", normalization_operation}};
}

LayerTable normalization_layers() {
  return {
      {"BatchNormalization", masked<batch_normalization>},
      {"GroupNormalization", masked<group_normalization>},
      {"LayerNormalization", masked<layer_normalization>},
      {"Normalization", masked_in_keras_3<feature_normalization>},
      {"RMSNormalization", rms_normalization},
      {"Rescaling", masked_in_keras_3<rescaling>},
      {"SyncBatchNormalization", masked<batch_normalization>},
      {"UnitNormalization", masked<unit_normalization>},
  };
}

}  // namespace tensorferry::keras
