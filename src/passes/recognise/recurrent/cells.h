// Recognises LSTM, GRU and RNN cells in a loop body by their arithmetic.
#pragma once

#include "recipes/recurrent_layer.h"

namespace tensorferry {

/// A carried value: as a trip gets it, and as the cell updates it.
struct CellState {
  Value old_value;
  Value new_value;
};

struct Cell {
  /// Without initial states and lengths.
  RecurrentLayer layer;
  /// The values of the body whose concatenation is the cell's input.
  Values inputs;
};

// The builder stands in front of the loop. Each returns nothing if the update is of another kind, and refuses a near
// miss with the reason.
std::optional<Cell> match_lstm(Builder& b, const Graph& body, const CellState& h, const CellState& c);
std::optional<Cell> match_gru(Builder& b, const Graph& body, const CellState& h);
std::optional<Cell> match_simple_rnn(Builder& b, const Graph& body, const CellState& h);

}  // namespace tensorferry
