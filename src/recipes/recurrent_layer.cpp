#include "recipes/recurrent_layer.h"

#include "recipes/indices.h"
#include "recipes/quantization.h"

namespace tensorferry {
namespace {

Attributes attributes_of(const RecurrentLayer& layer, const Dim& units) {
  Attributes attrs = {{"hidden_size", units.value()}};
  if (layer.reset_after) attrs.set("linear_before_reset", 1);
  if (layer.reverse) attrs.set("direction", "reverse");
  if (layer.cell_limit > 0) attrs.set(kCellLimit, layer.cell_limit);
  Strings names;
  Floats alphas;
  Floats betas;
  for (const GateActivation& activation : layer.activations) {
    names.push_back(activation.name);
    if (activation.alpha) alphas.push_back(*activation.alpha);
    if (activation.beta) betas.push_back(*activation.beta);
  }
  const Strings usual =
      layer.op == Op::kRNN ? Strings{"Tanh"} : sublist(Strings{"Sigmoid", "Tanh", "Tanh"}, 0, std::ssize(names));
  if (!names.empty() && names != usual) attrs.set("activations", names);
  if (!alphas.empty()) attrs.set("activation_alpha", alphas);
  if (!betas.empty()) attrs.set("activation_beta", betas);
  return attrs;
}

// out[t, row] = x[steps[t, row], row]
Value take_steps(Builder& b, Value x, Value steps) {
  const Dims& shape = x.shape();
  const Value rows = b.add(b.mul(steps, b.dim(shape[1])), b.iota(shape[1]));
  return b.gather(b.reshape(x, {shape[0] * shape[1], shape[2]}), rows);
}

}  // namespace

bool is_all_zeros(Value value) {
  const Node* expand = value.produced_by(Op::kExpand);
  return filling_of(expand ? expand->input(0) : value) == 0.0;
}

RecurrentOutputs emit_recurrent(Builder& b, const RecurrentLayer& layer, Value x) {
  x = b.assume_rank(x, 3);
  const Dim units = layer.gates.at(0).recurrent.dim(1);
  const auto matrix = [&](Value Gate::*part) {
    Values blocks;
    for (const Gate& gate : layer.gates) blocks.push_back(transpose_weights(b, gate.*part, {1, 0}));
    return join_weights(b, blocks);
  };
  const auto vector = [&](const Values& parts) {
    if (std::all_of(parts.begin(), parts.end(), [](Value part) { return !part || is_all_zeros(part); })) return Value();
    Values blocks;
    for (const Value part : parts)
      blocks.push_back(part ? b.broadcast_to(part, {units}) : b.full({units}, 0, x.dtype()));
    return b.unsqueeze(b.concat(blocks, 0), {0});
  };
  Values biases;
  Values peepholes;
  for (Value Gate::*part : {&Gate::bias, &Gate::recurrent_bias}) {
    for (const Gate& gate : layer.gates) biases.push_back(gate.*part);
  }
  for (const Gate& gate : sublist(layer.gates, 0, 3)) peepholes.push_back(gate.peephole);
  const Dims state_shape = {x.dim(1), units};
  const auto state = [&](Value initial) {
    return initial && !is_all_zeros(initial) ? b.unsqueeze(initial.has_rank() && initial.shape() == state_shape
                                                               ? initial
                                                               : b.broadcast_to(initial, state_shape),
                                                           {0})
                                             : Value();
  };
  const Value lengths = layer.lengths ? b.cast(layer.lengths, DType::kI32) : Value();
  const Values inputs = {x,       matrix(&Gate::input),   matrix(&Gate::recurrent), vector(biases),
                         lengths, state(layer.initial_h), state(layer.initial_c),   vector(peepholes)};
  const Values outputs =
      b.op_with_outputs(layer.op, layer.op == Op::kLSTM ? 3 : 2, inputs, attributes_of(layer, units));

  // ONNX defines the final state as that of the last step, which leaves it open after none.
  const auto final_state = [&](Value output, Value initial) {
    const Value last = b.squeeze(output, {0});
    if (!state(initial)) return last;
    const Value stepped = lengths ? b.unsqueeze(b.greater(lengths, 0), {1}) : b.greater(b.dim(x.dim(0)), 0);
    return b.where(stepped, last, initial);
  };
  return {b.squeeze(outputs[0], {1}), final_state(outputs[1], layer.initial_h),
          outputs.size() > 2 ? final_state(outputs[2], layer.initial_c) : Value()};
}

// ONNX takes only lengths, and a mask may have holes. So the steps that count move to the front, and each output is
// fetched from the latest of them. A step before the first of them finds the zeros beyond the row's length.
RecurrentOutputs emit_masked_recurrent(Builder& b, RecurrentLayer layer, Value x, Value mask) {
  const Dim& steps = x.dim(0);
  const Value counts = b.cast(mask, DType::kI64);
  const Value delays = b.where(mask, 0, b.cast(b.dim(steps), DType::kF32));
  const Value keys = b.add(b.unsqueeze(b.iota(steps, DType::kF32), {1}), delays);
  const Value order = b.op_with_outputs(Op::kTopK, 2, {keys, b.dims({steps})}, {{"axis", 0}, {"largest", 0}})[1];
  layer.lengths = b.reduce(Op::kReduceSum, counts, {0});
  RecurrentOutputs outputs = emit_recurrent(b, layer, take_steps(b, x, b.assume(order, mask.shape())));
  const Value seen = b.op(Op::kCumSum, {counts, b.dim(0)});
  outputs.sequence = take_steps(b, outputs.sequence, layer.reverse ? b.sub(seen, counts) : b.sub(seen, 1));
  return outputs;
}

}  // namespace tensorferry
