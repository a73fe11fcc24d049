// One direction of a recurrent layer as ONNX's LSTM, GRU or RNN.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// As ONNX's recurrent operators name them: Sigmoid, Tanh, Relu, HardSigmoid, LeakyRelu, Elu, Softsign, Softplus, or
/// Affine, which with alpha 1 and beta 0 is none.
struct GateActivation {
  std::string name;
  std::optional<double> alpha;
  std::optional<double> beta;
  bool operator==(const GateActivation&) const = default;
};

/// activation(x @ input + h @ recurrent + bias + recurrent_bias + peephole * c). The last three may be null.
struct Gate {
  /// [features, units] and [units, units]
  Value input;
  Value recurrent;
  Value bias;
  Value recurrent_bias;
  Value peephole;
};

struct RecurrentLayer {
  /// "LSTM" with the gates input, output, forget, cell; "GRU" with update, reset, candidate; or "RNN" with one.
  Op op;
  std::vector<Gate> gates;
  /// LSTM: of the gates, of the cell gate, and of the output. GRU: of the gates and of the candidate. RNN: one.
  /// Empty for sigmoid gates and tanh otherwise.
  std::vector<GateActivation> activations;
  /// Whether a GRU resets after the recurrent product.
  bool reset_after = false;
  /// Runs from the last step to the first; the outputs keep the order of the input.
  bool reverse = false;
  /// [batch, units], or null for zeros.
  Value initial_h;
  Value initial_c;
  /// [batch], from 0 to the number of steps, or null. Beyond its length a row keeps its state and gives zeros.
  Value lengths;
  /// A bound on an LSTM's cell state at each step, or 0. Only for the usual activations, no peepholes and no lengths,
  /// and for a known number of steps that is within the bound.
  double cell_limit = 0;
};

/// The attribute that carries RecurrentLayer::cell_limit to the legaliser.
inline constexpr std::string_view kCellLimit = "core.cell_limit";

struct RecurrentOutputs {
  /// [steps, batch, units]
  Value sequence;
  Value h;
  Value c;
};

/// `x` is [steps, batch, features].
RecurrentOutputs emit_recurrent(Builder& b, const RecurrentLayer& layer, Value x);

/// The same for a layer without lengths, whose rows keep their state at the steps where `mask`, [steps, batch], is
/// false. There the sequence repeats the last output, or is zero if there was none yet.
RecurrentOutputs emit_masked_recurrent(Builder& b, RecurrentLayer layer, Value x, Value mask);

bool is_all_zeros(Value value);

}  // namespace tensorferry
