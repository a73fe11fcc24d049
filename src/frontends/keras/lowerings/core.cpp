// Merges, masking and reshaping.
#include "frontends/keras/lowerings/layer_call.h"

namespace tensorferry::keras {
namespace {

Value any(Builder& b, Value x, bool keep_dims = false) {
  return tf::emit(b, "Any", {x, b.ints({-1})}, {{"keep_dims", keep_dims}});
}

Values masking(Builder& b, LayerCall& call) {
  const Value x = call.input();
  const Value mask = any(b, b.not_equal(x, call.config["mask_value"].real(0)));
  call.output_masks = {mask};
  return {b.where(b.unsqueeze(mask, {-1}), x, 0)};
}

Values identity(Builder&, LayerCall& call) {
  call.output_masks = call.masks();
  return call.inputs();
}

Values dropout(Builder& b, LayerCall& call) {
  if (call.is_training && call.config["rate"].real(1) != 0) refuse("it is called with training=True, and so is random");
  return identity(b, call);
}

// The input of a nested model takes its declared type, and gains or loses a last axis of size 1.
Values inner_input(Builder& b, LayerCall& call) {
  Value x = call.raw_input();
  const int64_t rank = std::ssize(call.config["batch_shape"].or_else(call.config["batch_input_shape"]).items());
  if (call.config["dtype"].is_text() && call.version >= kFirstInTensorFlow)
    x = b.cast(x, parse_dtype(call.config["dtype"]));
  if (x.has_rank() && x.rank() == rank + 1 && x.dim(-1) == 1) return {b.squeeze(x, {-1})};
  return {x.has_rank() && x.rank() == rank - 1 ? b.unsqueeze(x, {-1}) : x};
}

// An input of lower rank gains axes after the batch.
Values aligned_inputs(Builder& b, const LayerCall& call) {
  Values inputs = call.inputs();
  int64_t rank = 0;
  bool has_floats = false;
  for (const Value x : inputs) {
    rank = std::max(rank, x.rank());
    has_floats |= is_float(x.dtype());
  }
  for (Value& x : inputs) {
    if (x.rank() > 0) x = b.unsqueeze(x, axis_range(1, 1 + rank - x.rank()));
    if (has_floats && !is_float(x.dtype())) x = b.cast(x, call.dtype());
  }
  return inputs;
}

// From Keras 3.4 on, a step counts if any input has it, and masked steps stay out of products and extremes.
constexpr Version kFirstWithMaskedMerges = 304;

Value merged_mask(Builder& b, const LayerCall& call) {
  const bool is_union = call.version >= kFirstWithMaskedMerges;
  Value merged;
  for (const Value mask : call.masks()) {
    if (!mask && is_union) return {};
    if (mask) merged = merged ? b.op(is_union ? "Or" : "And", {merged, mask}) : mask;
  }
  return merged;
}

template <tf::Name OpName>
Values merge(Builder& b, LayerCall& call) {
  const Values inputs = aligned_inputs(b, call);
  Value y = inputs[0];
  for (const Value x : sublist(inputs, 1)) y = b.op(OpName.text, {y, x});
  call.output_masks = {merged_mask(b, call)};
  if (call.class_name != "Average") return {y};
  // TensorFlow divides 32- and 64-bit integers in float64.
  return {
      b.div(is_float(y.dtype()) ? y : b.cast(y, bit_width(y.dtype()) > 16 ? DType::kF64 : DType::kF32), inputs.size())};
}

Values multiply(Builder& b, LayerCall& call) {
  if (call.version < kFirstWithMaskedMerges) return merge<"Mul">(b, call);
  const Values inputs = aligned_inputs(b, call);
  const Values masks = call.masks();
  Value y;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value x = masks[i] ? b.where(b.unsqueeze(masks[i], {-1}), inputs[i], 1) : inputs[i];
    y = y ? b.mul(y, x) : x;
  }
  call.output_masks = {merged_mask(b, call)};
  return {call.output_masks[0] ? b.where(b.unsqueeze(call.output_masks[0], {-1}), y, 0) : y};
}

template <tf::Name OpName>
Values extreme(Builder& b, LayerCall& call) {
  if (call.version < kFirstWithMaskedMerges) return merge<OpName>(b, call);
  const Values inputs = aligned_inputs(b, call);
  const Values masks = call.masks();
  Value y = inputs[0];
  Value seen = masks[0];
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Value x = masks[i] ? b.where(b.unsqueeze(masks[i], {-1}), inputs[i], y) : inputs[i];
    y = b.op(OpName.text, {seen ? b.where(b.unsqueeze(seen, {-1}), y, x) : y, x});
    seen = seen && masks[i] ? b.logical_or(seen, masks[i]) : Value();
  }
  call.output_masks = {seen};
  return {y};
}

Values concatenate_layer(Builder& b, LayerCall& call) {
  const Values inputs = aligned_inputs(b, call);
  const int64_t axis = normalize_axis(call.config["axis"].integer(-1), inputs[0].rank());
  Values masks = call.masks();
  if (std::any_of(masks.begin(), masks.end(), [](Value mask) { return static_cast<bool>(mask); })) {
    for (size_t i = 0; i < masks.size(); ++i) {
      if (!masks[i]) masks[i] = b.full(sublist(inputs[i].shape(), 0, -1), 1, DType::kBool);
      if (masks[i].rank() < inputs[i].rank()) masks[i] = b.unsqueeze(masks[i], {-1});
    }
    const char* reduction = call.version >= kFirstWithMaskedMerges ? "Any" : "All";
    call.output_masks = {tf::emit(b, reduction, {b.concat(masks, axis), b.ints({-1})})};
  }
  return {b.concat(inputs, axis)};
}

Values dot_layer(Builder& b, LayerCall& call) {
  Values inputs = call.inputs();
  Ints axes = call.config.need("axes").ints();
  if (inputs.size() != 2 || axes.empty()) refuse("it does not have two inputs");
  axes.resize(2, axes[0]);
  Dims shape = {inputs[0].dim(0)};
  for (size_t i = 0; i < 2; ++i) {
    Value& x = inputs[i];
    const int64_t axis = normalize_axis(axes[i], x.rank());
    if (call.config["normalize"].flag()) x = l2_normalize(b, x, {axis}, call.version < kKeras3 ? 1e-12 : 1e-14);
    const Dims rest = pick(x.shape(), other_axes({0, axis}, x.rank()));
    const Dim length = x.dim(axis);
    x = tf::move_axis(b, x, axis, i == 0 ? x.rank() - 1 : 1);
    x = b.reshape(x, i == 0 ? Dims{x.dim(0), product(rest), length} : Dims{x.dim(0), length, product(rest)});
    shape = concatenated(shape, rest);
  }
  if (shape.size() == 1) shape.emplace_back(1);
  return {b.reshape(b.matmul(inputs[0], inputs[1]), shape)};
}

Values merge_directions(Builder& b, LayerCall& call) {
  const Values inputs = call.inputs();
  const Json& mode = call.config["merge_mode"];
  if (mode.is("concat")) return {b.concat(inputs, -1)};
  if (mode.is("mul")) return {b.op(Op::kMul, inputs)};
  return {mode.is("ave") ? b.mul(b.op(Op::kAdd, inputs), 0.5) : b.op(Op::kAdd, inputs)};
}

Values merge_steps(Builder& b, LayerCall& call) {
  const auto merged = [&](Value x) { return b.reshape(x, concatenated({x.dim(0) * x.dim(1)}, sublist(x.shape(), 2))); };
  if (call.mask() && call.mask().rank() > 2) call.output_masks = {merged(call.mask())};
  return {merged(call.input())};
}

// The second input is the sequence whose steps were merged.
Values split_steps(Builder& b, LayerCall& call) {
  const Dims leading = sublist(call.inputs().at(1).shape(), 0, 2);
  const auto split = [&](Value x) { return b.reshape(x, concatenated(leading, sublist(x.shape(), 1))); };
  const Value outer = call.masks()[1];
  call.output_masks = {call.mask() && call.version < kKeras3 ? split(call.mask()) : outer};
  if (!call.mask() && outer && outer.rank() > 2 && call.version < kKeras3)
    call.output_masks = {any(b, b.reshape(outer, concatenated(leading, {-1})))};
  return {split(call.input())};
}

Values autocast(Builder&, LayerCall& call) {
  if (call.input().dtype() == call.raw_input().dtype()) call.keep_mask();
  return {call.raw_input()};
}

// If the first input has a mask, it gets that of the second in its place.
Values own_mask(Builder&, LayerCall& call) {
  if (call.mask()) call.output_masks = {call.masks().at(1)};
  return {call.raw_input()};
}

Values flatten(Builder& b, LayerCall& call) {
  Value x = call.input();
  if (call.is_channels_first() && x.rank() > 2) x = b.transpose(x, to_channels_last(x.rank()));
  return {b.reshape(x, {x.dim(0), product(sublist(x.shape(), 1))})};
}

// A -1 is worked out from one example, so that the batch may be empty.
Values reshape_layer(Builder& b, LayerCall& call) {
  const Value x = call.input();
  Dims shape;
  for (const Json& size : call.config.need("target_shape").items()) shape.emplace_back(size.integer(-1));
  const auto open = std::find(shape.begin(), shape.end(), Dim(-1));
  if (open != shape.end()) *open = floor_div(product(sublist(x.shape(), 1)), -product(shape));
  return {b.reshape(x, concatenated({x.dim(0)}, shape))};
}

Values permute(Builder& b, LayerCall& call) {
  return {b.transpose(call.input(), concatenated({0}, call.config.need("dims").ints()))};
}

Values repeat_vector(Builder& b, LayerCall& call) {
  const Value x = call.input();
  return {b.broadcast_to(b.unsqueeze(x, {1}), {x.dim(0), call.config.need("n").integer(), x.dim(1)})};
}

// A number, a pair for a single axis, or a number or pair for each axis.
std::pair<Dims, Dims> margins(const LayerCall& call, std::string_view key) {
  const Json& given = call.config.need(key);
  Dims before(call.spatial_rank() + 2, 0);
  Dims after = before;
  for (int64_t i = 0; i < call.spatial_rank(); ++i) {
    const Ints pair = (call.spatial_rank() == 1 || !given.is_array() ? given : given.at(i)).ints();
    before[call.spatial_axes()[i]] = pick(pair, {0})[0];
    after[call.spatial_axes()[i]] = pair.back();
  }
  return {before, after};
}

Values zero_padding(Builder& b, LayerCall& call) {
  const auto [before, after] = margins(call, "padding");
  return {b.pad(call.input(), before, after)};
}

Values cropping(Builder& b, LayerCall& call) {
  const auto [before, after] = margins(call, "cropping");
  const Ints axes = call.spatial_axes();
  Dims ends;
  for (const int64_t axis : axes) ends.push_back(after[axis] == 0 ? Dim(INT64_MAX) : -after[axis]);
  return {b.slice(call.input(), axes, pick(before, axes), ends)};
}

Values layer_scale(Builder& b, LayerCall& call) { return {b.mul(call.input(), call.weight("gamma"))}; }

Values scaled_sum(Builder& b, LayerCall& call) {
  return {b.add(call.input(), b.mul(call.inputs().back(), call.config.need("scale").real()))};
}

}  // namespace

LayerTable core_layers() {
  return {
      {"ActivityRegularization", identity},
      {"Add", merge<"Add">},
      {"AlphaDropout", dropout},
      {"Average", merge<"Add">},
      {"Concatenate", concatenate_layer},
      {"Cropping1D", cropping},
      {"Cropping2D", cropping},
      {"Cropping3D", cropping},
      {"Dot", dot_layer},
      {"Dropout", dropout},
      {"Flatten", flatten},
      {"GaussianDropout", dropout},
      {"GaussianNoise", dropout},
      {"Identity", masked_in_keras_3<identity>},
      {"InputLayer", masked<inner_input>},
      {"Masking", masking},
      {"Maximum", extreme<"Max">},
      {"Minimum", extreme<"Min">},
      {"Multiply", multiply},
      {"Permute", permute},
      {"RepeatVector", repeat_vector},
      {"Reshape", reshape_layer},
      {"SpatialDropout1D", dropout},
      {"SpatialDropout2D", dropout},
      {"SpatialDropout3D", dropout},
      {"Subtract", merge<"Sub">},
      {"ZeroPadding1D", zero_padding},
      {"ZeroPadding2D", zero_padding},
      {"ZeroPadding3D", zero_padding},
      // The private layers of keras.applications.
      {"applications.CustomScaleLayer", scaled_sum},
      {"applications.LayerScale", layer_scale},
      {"applications.StochasticDepth", dropout},
      // What keras/graph.cpp builds wrappers from.
      {"Alias", identity},
      {"Autocast", autocast},
      {"MergeDirections", masked<merge_directions>},
      {"MergeSteps", merge_steps},
      {"OwnMask", own_mask},
      {"SplitSteps", split_steps},
  };
}

}  // namespace tensorferry::keras
