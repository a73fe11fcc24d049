// Recurrent layers. The outputs are always the result and then the final states.
#include "frontends/keras/lowerings/layer_call.h"
#include "recipes/recurrent_layer.h"

namespace tensorferry::keras {
namespace {

// Sequences are [steps, batch, ...] here, and masks [steps, batch].
struct Run {
  Value sequence;
  Values states;
};

bool is_lstm(const LayerCall& call) { return call.class_name.find("LSTM") != std::string_view::npos; }
bool is_convolutional(const LayerCall& call) { return call.class_name.starts_with("Conv"); }

Json gate_activation(const LayerCall& call) {
  return call.config["recurrent_activation"].or_else(call.version < kFirstInTensorFlow ? "hard_sigmoid" : "sigmoid");
}

std::optional<GateActivation> as_onnx(const Json& activation, Version version) {
  if (activation["config"].is_object()) return std::nullopt;
  const std::string name = activation_name(activation, version);
  static const std::map<std::string, GateActivation> known = {
      {"elu", {"Elu", 1.0}}, {"leaky_relu", {"LeakyRelu", 0.2}}, {"linear", {"Affine", 1.0, 0.0}},
      {"relu", {"Relu"}},    {"sigmoid", {"Sigmoid"}},           {"softsign", {"Softsign"}},
      {"tanh", {"Tanh"}}};
  if (name == "hard_sigmoid") return GateActivation{"HardSigmoid", version < kKeras3 ? 0.2 : 1.0 / 6, 0.5};
  return known.contains(name) ? std::optional(known.at(name)) : std::nullopt;
}

bool is_cudnn(const LayerCall& call) { return call.class_name.starts_with("CuDNN"); }

// cuDNN's layers hold each gate's matrices transposed, in arrays of the usual shapes.
Gate from_cudnn(Builder& b, Gate gate) {
  gate.input = b.transpose(b.reshape(gate.input, {gate.input.dim(1), gate.input.dim(0)}), {1, 0});
  gate.recurrent = b.transpose(gate.recurrent, {1, 0});
  return gate;
}

// Unset if ONNX's operators cannot express the layer.
std::optional<RecurrentLayer> as_onnx_layer(Builder& b, const LayerCall& call, const Values& initial) {
  const bool is_simple = call.class_name == "SimpleRNN";
  const auto outer = as_onnx(is_cudnn(call) ? "tanh" : call.config["activation"], call.version);
  const auto inner = is_simple ? outer : as_onnx(is_cudnn(call) ? "sigmoid" : gate_activation(call), call.version);
  if (!outer || !inner || is_convolutional(call) || (call.dtype() == DType::kF64 && !is_cudnn(call)))
    return std::nullopt;
  RecurrentLayer layer = {.op = is_simple ? "RNN" : is_lstm(call) ? "LSTM" : "GRU"};
  // Keras keeps an LSTM's gates in the order input, forget, cell, output.
  const Ints order = is_simple ? Ints{0} : is_lstm(call) ? Ints{0, 3, 1, 2} : Ints{0, 1, 2};
  layer.activations = sublist(std::vector{*inner, *outer, *outer}, 0, std::max<int64_t>(std::ssize(order) - 1, 1));
  layer.reset_after = call.config["reset_after"].flag(call.class_name == "CuDNNGRU");
  layer.reverse = call.config["go_backwards"].flag();
  const Value bias = is_cudnn(call) ? b.reshape(call.weight("bias"), {2, -1}) : call.optional_weight("bias");
  const bool has_two = bias && bias.rank() == 2;
  const Dim units = call.weight("recurrent_kernel").dim(0);
  for (const int64_t gate : order) {
    const auto part = [&](Value all) { return all ? b.slice_axis(all, -1, units * gate, units * (gate + 1)) : all; };
    layer.gates.push_back({part(call.weight("kernel")), part(call.weight("recurrent_kernel")),
                           part(has_two ? b.gather(bias, 0) : bias), part(has_two ? b.gather(bias, 1) : Value())});
    if (is_cudnn(call)) layer.gates.back() = from_cudnn(b, layer.gates.back());
  }
  if (!initial.empty()) layer.initial_h = initial[0];
  if (initial.size() > 1) layer.initial_c = initial[1];
  return layer;
}

Run as_run(const RecurrentOutputs& outputs) {
  return {outputs.sequence, outputs.c ? Values{outputs.h, outputs.c} : Values{outputs.h}};
}

Value widened_mask(Builder& b, Value mask, Value x) { return b.unsqueeze(mask, axis_range(mask.rank(), x.rank())); }

// The arithmetic of one step, for a loop. Features lie on axis 1.
class Cell {
 public:
  Cell(Builder& b, const LayerCall& call) : b_(b), call_(call) {}

  Value project(Value x) const {
    Value bias = call_.optional_weight("bias");
    if (is_convolutional(call_)) {
      return convolve(b_, x, call_.weight("kernel"), bias, call_.per_axis("strides"), call_.per_axis("dilation_rate"),
                      call_.config["padding"].text("valid"));
    }
    if (bias && bias.rank() == 2) bias = b_.gather(bias, 0);
    const Value y = b_.matmul(x, call_.weight("kernel"));
    return bias ? b_.add(y, bias) : y;
  }

  Values step(Value projected, const Values& states) const {
    if (call_.class_name == "GRU") return {gru_step(projected, states[0])};
    const Value sum = b_.add(projected, recur(states[0]));
    if (!is_lstm(call_)) return {outer(sum)};
    const Values gates = b_.split(sum, 1, Dims(4, units()));
    const Value c = b_.add(b_.mul(inner(gates[1]), states[1]), b_.mul(inner(gates[0]), outer(gates[2])));
    return {b_.mul(inner(gates[3]), outer(c)), c};
  }

  Dim units() const { return call_.weight("recurrent_kernel").dim(-2); }

 private:
  Value recur(Value h) const {
    const Value kernel = call_.weight("recurrent_kernel");
    if (!is_convolutional(call_)) return b_.matmul(h, kernel);
    const Ints ones(call_.spatial_rank(), 1);
    return convolve(b_, h, kernel, {}, ones, ones, "same");
  }

  Value gru_step(Value projected, Value h) const {
    const Dims thirds(3, units());
    const Value bias = call_.optional_weight("bias");
    const Values given = b_.split(projected, 1, thirds);
    const Values kept = b_.split(bias && bias.rank() == 2 ? b_.add(recur(h), b_.gather(bias, 1)) : recur(h), 1, thirds);
    const Value update = inner(b_.add(given[0], kept[0]));
    const Value reset = inner(b_.add(given[1], kept[1]));
    const Value memory = call_.config["reset_after"].flag()
                             ? b_.mul(reset, kept[2])
                             : b_.matmul(b_.mul(reset, h), b_.split(call_.weight("recurrent_kernel"), 1, thirds)[2]);
    return b_.add(b_.mul(update, h), b_.mul(b_.sub(1, update), outer(b_.add(given[2], memory))));
  }

  Value apply(const Json& activation, Value x) const {
    if (x.rank() == 2 || call_.is_channels_first()) return activate(b_, x, activation, call_.version);
    const Value y = activate(b_, b_.transpose(x, to_channels_last(x.rank())), activation, call_.version);
    return b_.transpose(y, to_channels_first(x.rank()));
  }
  Value inner(Value x) const { return apply(gate_activation(call_), x); }
  Value outer(Value x) const { return apply(call_.config["activation"], x); }

  Builder& b_;
  const LayerCall& call_;
};

Run run_loop(Builder& b, const LayerCall& call, Value x, Value mask, Values states) {
  const Cell cell(b, call);
  const bool is_backward = call.config["go_backwards"].flag();
  const Dim& steps = x.dim(0);
  const Value flat = cell.project(b.reshape(x, concatenated({steps * x.dim(1)}, sublist(x.shape(), 2))));
  const Value projected = b.reshape(flat, concatenated({steps, x.dim(1)}, sublist(flat.shape(), 1)));
  const Dims shape = concatenated({x.dim(1), cell.units()}, sublist(flat.shape(), 2));
  const int64_t count = is_lstm(call) ? 2 : 1;
  const Value zeros = b.full(shape, 0, x.dtype());
  states.resize(count, zeros);
  // A masked step repeats the last output, which starts as zeros whatever the state is.
  if (mask) states.push_back(zeros);
  const Values results = b.loop(b.dim(steps), {}, states, [&](Value trip, const Values& old) {
    const Value step = is_backward ? b.sub(b.dim(steps - 1), trip) : trip;
    Values next = cell.step(b.gather(projected, step), old);
    if (mask) next.push_back(next[0]);
    for (size_t i = 0; i < next.size(); ++i) {
      if (mask) next[i] = b.where(widened_mask(b, b.gather(mask, step), zeros), next[i], old[i]);
      next[i] = b.assume(next[i], shape);
    }
    return LoopStep{{}, next, {mask ? next.back() : next[0]}};
  });
  return {is_backward ? b.reverse(results.back(), {0}) : results.back(), sublist(results, 0, count)};
}

Run run(Builder& b, const LayerCall& call, Value x, Value mask, Values initial) {
  if (const auto layer = as_onnx_layer(b, call, initial))
    return as_run(mask ? emit_masked_recurrent(b, *layer, x, mask) : emit_recurrent(b, *layer, x));
  if (!is_convolutional(call) || call.is_channels_first()) return run_loop(b, call, x, mask, initial);
  for (Value& state : initial) state = tf::move_axis(b, state, state.rank() - 1, 1);
  Run result = run_loop(b, call, tf::move_axis(b, x, x.rank() - 1, 2), mask, initial);
  for (Value& state : result.states) state = tf::move_axis(b, state, 1, state.rank() - 1);
  return {tf::move_axis(b, result.sequence, 2, x.rank() - 1), result.states};
}

Value last_output(Builder& b, const LayerCall& call, Value h, Value mask) {
  if (mask && call.config["zero_output_for_mask"].flag())
    return b.where(widened_mask(b, b.gather(mask, call.config["go_backwards"].flag() ? 0 : -1), h), h, 0);
  if (!mask || call.inputs().size() == 1) return h;
  return b.where(widened_mask(b, tf::emit(b, "Any", {mask, b.ints({0})}), h), h, 0);
}

Values recurrent(Builder& b, LayerCall& call) {
  const auto swapped = [&](Value x) { return !x || call.config["time_major"].flag() ? x : tf::swap_axes(b, x, 0, 1); };
  const Value x = swapped(b.assume_rank(call.float_input(), is_convolutional(call) ? call.spatial_rank() + 3 : 3));
  Value mask = swapped(call.mask());
  if (mask && mask.rank() == 3 && mask.dim(2) == 1) mask = b.squeeze(mask, {2});
  if (mask && mask.rank() != 2) refuse("its mask has rank {}", mask.rank());
  if (mask) mask = b.assume(mask, sublist(x.shape(), 0, 2));
  const Run result = run(b, call, x, mask, sublist(call.inputs(), 1));
  if (!call.config["return_sequences"].flag())
    return concatenated({last_output(b, call, result.states[0], mask)}, result.states);
  Value y = result.sequence;
  if (mask && call.config["zero_output_for_mask"].flag()) y = b.where(widened_mask(b, mask, y), y, 0);
  // Keras gives the outputs in the order in which they were computed, and Bidirectional turns them back.
  if (call.config["go_backwards"].flag() != call.config["reverse_output"].flag()) y = b.reverse(y, {0});
  call.keep_mask();
  return concatenated({swapped(y)}, result.states);
}

}  // namespace

LayerTable recurrent_layers() {
  return {{"ConvLSTM1D", recurrent}, {"ConvLSTM2D", recurrent}, {"ConvLSTM3D", recurrent}, {"CuDNNGRU", recurrent},
          {"CuDNNLSTM", recurrent},  {"GRU", recurrent},        {"LSTM", recurrent},       {"SimpleRNN", recurrent}};
}

}  // namespace tensorferry::keras
