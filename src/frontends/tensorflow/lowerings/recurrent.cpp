// The fused recurrent operators. Cells are spelt out, and a loop around one is recognised by its arithmetic later.
#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "recipes/recurrent_layer.h"

namespace tensorferry::tf {
namespace {

enum CellOutput : size_t { kCellState = 1, kHiddenState = 6 };

Value sigmoid(Builder& b, Value x) { return b.op(Op::kSigmoid, {x}); }
Value tanh(Builder& b, Value x) { return b.op(Op::kTanh, {x}); }

Values gate_arguments(Builder& b, Value x, Value h, Value weights, Value bias, int64_t gates) {
  const Value all = b.add(b.matmul(b.concat({x, h}, 1), b.assume_rank(weights, 2)), bias);
  return b.split(all, 1, Dims(gates, floor_div(all.dim(1), gates)));
}

// `weights` is w, wci, wcf, wco and b. The results are i, cs, f, o, ci, co and h.
Values lstm_step(Builder& b, const SourceOp& op, Value x, Value c, Value h, const Values& weights) {
  Values gates = gate_arguments(b, b.assume_rank(x, 2), b.assume_rank(h, 2), weights.at(0), weights.at(4), 4);
  if (op.op == "BlockLSTMV2") std::swap(gates[1], gates[2]);
  const auto gate = [&](Value argument, size_t peephole, Value state) {
    return sigmoid(b, op.attrs.flag("use_peephole") ? b.add(argument, b.mul(state, weights[peephole])) : argument);
  };
  const Value input = gate(gates[0], 1, c);
  const Value candidate = tanh(b, gates[1]);
  const Value forget = gate(b.add(gates[2], op.attrs.real("forget_bias", 0)), 2, c);
  Value state = b.add(b.mul(candidate, input), b.mul(c, forget));
  if (const double limit = op.attrs.real("cell_clip"); limit > 0) state = b.clip(state, -limit, limit);
  const Value output = gate(gates[3], 3, state);
  return {input, state, forget, output, candidate, tanh(b, state), b.mul(tanh(b, state), output)};
}

Values lstm_block_cell(Builder& b, const SourceOp& op) {
  if (op.inputs.size() != 8) refuse("it has {} inputs", op.inputs.size());
  return lstm_step(b, op, op.input(0), op.input(1), op.input(2), sublist(op.inputs, 3));
}

// Steps beyond seq_len_max give zeros.
Values block_lstm(Builder& b, const SourceOp& op) {
  if (op.inputs.size() != 9) refuse("it has {} inputs", op.inputs.size());
  const Value x = b.assume_rank(op.input(1), 3);
  const Dim steps = size_from(b, op.input(0));
  const Values states = {b.assume_rank(op.input(2), 2), b.assume_rank(op.input(3), 2)};
  const Values results = b.loop(b.dim(steps), {}, states, [&](Value trip, const Values& carried) {
    const Values all = lstm_step(b, op, b.gather(x, trip), carried[0], carried[1], sublist(op.inputs, 4));
    return LoopStep{{}, {all[kCellState], all[kHiddenState]}, all};
  });
  Values outputs = sublist(results, 2);
  for (Value& output : outputs) {
    output = b.pad(b.reshape(output, {steps, x.dim(1), states[0].dim(1)}), {0, 0, 0}, {x.dim(0) - steps, 0, 0});
    output = b.assume(output, {x.dim(0), x.dim(1), states[0].dim(1)});
  }
  return outputs;
}

Values gru_block_cell(Builder& b, const SourceOp& op) {
  const auto [given_x, given_h, gate_weights, weights, gate_bias, bias] = op.first<6>();
  const Value x = b.assume_rank(given_x, 2);
  const Value h = b.assume_rank(given_h, 2);
  const Values gates = gate_arguments(b, x, h, gate_weights, gate_bias, 2);
  const Value reset = sigmoid(b, gates[0]);
  const Value update = sigmoid(b, gates[1]);
  const Value candidate = tanh(b, gate_arguments(b, x, b.mul(h, reset), weights, bias, 1)[0]);
  return {reset, update, candidate, b.add(b.mul(update, b.sub(h, candidate)), candidate)};
}

// cuDNN keeps all matrices in one vector, layer by layer and direction by direction, and then all biases likewise.
class CudnnParameters {
 public:
  CudnnParameters(Builder& b, Value all, int64_t bias_count)
      : b_(b), all_(all), next_bias_(all.dim(0).value() - bias_count) {}

  std::vector<Gate> next_gates(size_t count, int64_t features, int64_t units) {
    std::vector<Gate> gates(count);
    for (Gate& gate : gates) gate.input = b_.transpose(take(next_matrix_, {units, features}), {1, 0});
    for (Gate& gate : gates) gate.recurrent = b_.transpose(take(next_matrix_, {units, units}), {1, 0});
    for (Gate& gate : gates) gate.bias = take(next_bias_, {units});
    for (Gate& gate : gates) gate.recurrent_bias = take(next_bias_, {units});
    return gates;
  }

  int64_t matrix_elements() const { return next_matrix_; }

 private:
  Value take(int64_t& position, const Ints& dims) {
    const int64_t first = std::exchange(position, position + element_count(dims));
    return b_.reshape(b_.slice_axis(all_, 0, first, position), to_dims(dims));
  }

  Builder& b_;
  Value all_;
  int64_t next_matrix_ = 0;
  int64_t next_bias_;
};

Values cudnn_rnn(Builder& b, const SourceOp& op) {
  const std::string& mode = op.attrs.text("rnn_mode");
  if (op.attrs.text("input_mode") != "linear_input") refuse("its input mode is {}", quote(op.attrs.text("input_mode")));
  if (op.attrs.integer("num_proj", 0) != 0) refuse("it projects its output, which ONNX's LSTM cannot do");
  const auto time_major = [&](Value x) {
    return op.attrs.flag("time_major", true) ? b.assume_rank(x, 3) : b.transpose(x, {1, 0, 2});
  };
  Value x = time_major(op.input(0));
  const Value h = time_major(op.input(1));
  const Value c = mode == "lstm" ? time_major(op.input(2)) : Value();
  const int64_t directions = op.attrs.text("direction") == "bidirectional" ? 2 : 1;
  const int64_t cells = h.dim(0).value();
  const int64_t units = h.dim(2).value();
  if (op.attrs.flag("is_training") && op.attrs.real("dropout") > 0 && cells > directions)
    refuse("it drops out between its layers");
  // Where ONNX's gates stand among cuDNN's.
  const Ints order = mode == "lstm" ? Ints{0, 3, 1, 2} : mode == "gru" ? Ints{1, 0, 2} : Ints{0};
  const Value all = b.assume_rank(op.input(3), 1);
  const int64_t bias_count = element_count({cells, 2 * std::ssize(order), units});
  if (cells % directions != 0 || bias_count > all.dim(0).value()) refuse("its parameters do not fit its state");
  CudnnParameters parameters(b, all, bias_count);

  Values last_h;
  Values last_c;
  for (int64_t cell = 0; cell < cells;) {
    Values sequences;
    for (int64_t direction = 0; direction < directions; ++direction, ++cell) {
      RecurrentLayer layer{.op = mode == "lstm"  ? "LSTM"
                                 : mode == "gru" ? "GRU"
                                                 : "RNN",
                           .gates = pick(parameters.next_gates(order.size(), x.dim(2).value(), units), order),
                           .reset_after = mode == "gru",
                           .reverse = direction == 1,
                           .initial_h = b.gather(h, cell),
                           .initial_c = c ? b.gather(c, cell) : c,
                           .lengths = op.optional_input(4)};
      if (mode == "rnn_relu") layer.activations = {{"Relu"}};
      const RecurrentOutputs outputs = emit_recurrent(b, layer, x);
      sequences.push_back(outputs.sequence);
      last_h.push_back(outputs.h);
      last_c.push_back(outputs.c);
    }
    x = b.concat(sequences, 2);
  }
  if (parameters.matrix_elements() + bias_count != all.dim(0).value()) refuse("its parameters do not fit its state");
  return {time_major(x), time_major(b.stack(last_h, 0)), c ? time_major(b.stack(last_c, 0)) : c};
}

}  // namespace

LoweringTable recurrent_lowerings() {
  return {
      {"BlockLSTM", block_lstm},          {"BlockLSTMV2", block_lstm}, {"CudnnRNN", cudnn_rnn},
      {"CudnnRNNV2", cudnn_rnn},          {"CudnnRNNV3", cudnn_rnn},   {"GRUBlockCell", gru_block_cell},
      {"LSTMBlockCell", lstm_block_cell},
  };
}

}  // namespace tensorferry::tf
