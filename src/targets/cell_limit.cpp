// An LSTM that limits its cell state at each step, which ONNX's cannot.
#include "recipes/recurrent_layer.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

namespace lstm {
enum Input : uint8_t { kX, kWeights, kRecurrentWeights, kBias, kLengths, kInitialH, kInitialC };
}

// The batch comes last here, so that the weights are used as they are stored, and are not written twice.
Values limited_steps(Builder& b, const Call& call, double limit) {
  const Dim units = call.attrs.integer("hidden_size");
  const std::string direction = call.attrs.text("direction", "forward");
  // Reverses the steps of a backward direction, in [steps, directions, ...].
  const auto in_running_order = [&](Value x) {
    if (direction != "bidirectional") return direction == "forward" ? x : b.reverse(x, {0});
    return b.concat({b.slice_axis(x, 1, 0, 1), b.reverse(b.slice_axis(x, 1, -1, INT64_MAX), {0})}, 1);
  };
  const auto swap_last_axes = [&](Value x) { return b.transpose(x, {0, 2, 1}); };
  Value products =
      b.matmul(call.input(lstm::kWeights), in_running_order(b.unsqueeze(swap_last_axes(call.input(lstm::kX)), {1})));
  if (call.optional_input(lstm::kBias)) {
    const Values biases = b.split(b.unsqueeze(call.input(lstm::kBias), {2}), 1, {units * 4, units * 4});
    products = b.add(products, b.add(biases[0], biases[1]));
  }
  Value cell = swap_last_axes(call.input(lstm::kInitialC));
  Value hidden =
      call.optional_input(lstm::kInitialH) ? swap_last_axes(call.input(lstm::kInitialH)) : b.full_like(cell, 0);
  Values sequence;
  for (int64_t step = 0; step < call.input(lstm::kX).dim(0).value(); ++step) {
    const Value sums = b.add(b.gather(products, step), b.matmul(call.input(lstm::kRecurrentWeights), hidden));
    const Values parts = b.split(sums, 1, {units * 3, units});
    const Values gates = b.split(b.op(Op::kSigmoid, {parts[0]}), 1, Dims(3, units));
    const auto [input, output, forget] = std::tie(gates[0], gates[1], gates[2]);
    cell = b.clip(b.add(b.mul(forget, cell), b.mul(input, b.op(Op::kTanh, {parts[1]}))), -limit, limit);
    hidden = b.mul(output, b.op(Op::kTanh, {cell}));
    sequence.push_back(hidden);
  }
  const Value stacked = b.reshape(b.concat(sequence, 0), concatenated({std::ssize(sequence)}, cell.shape()));
  const Values results = {b.transpose(in_running_order(stacked), {0, 1, 3, 2}), swap_last_axes(hidden),
                          swap_last_axes(cell)};
  return sublist(results, 0, static_cast<int64_t>(call.outputs));
}

// A cell grows by at most 1 a step, so ONNX's operator serves unless the initial state is near the limit.
Legalised limit_cell(Builder& b, const Call& call, const Type&, const Goal&) {
  if (!call.attrs.has(kCellLimit)) return std::nullopt;
  Call plain = call;
  plain.attrs.erase(kCellLimit);
  if (!call.optional_input(lstm::kInitialC)) return b.emit(plain);
  const double limit = call.attrs.real(kCellLimit);
  const Value largest = b.reduce(Op::kReduceMax, b.abs(call.input(lstm::kInitialC)), {0, 1, 2});
  return b.if_else(
      b.greater(largest, limit - static_cast<double>(call.input(0).dim(0).value())),
      [&] { return limited_steps(b, call, limit); }, [&] { return b.emit(plain); });
}

}  // namespace

const LegaliseRules& cell_limit_rules() {
  static const LegaliseRules rules = {{Op::kLSTM, limit_cell}};
  return rules;
}

}  // namespace tensorferry
