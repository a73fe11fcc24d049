// Replaces a loop of recurrent cells, one or several stacked, by ONNX's recurrent operators.
#include <unordered_map>

#include "ops/operators.h"
#include "passes/matching.h"
#include "passes/recognise/recurrent/cells.h"
#include "passes/rules.h"
#include "recipes/indices.h"

namespace tensorferry {
namespace {

class LoopFuser {
 public:
  LoopFuser(Builder& b, const Node& loop)
      : b_(b),
        loop_(loop),
        body_(loop.region(0)),
        carried_(loop.inputs().size() - 2),
        results_(loop.outputs().size()) {}

  Values fuse() {
    if (!loop_.optional_input(0) || loop_.input(1).uniform() != 1.0 || body_.results()[0] != body_.arguments()[1])
      decline_because("the loop can end early");
    for (size_t i = 0; i < carried_; ++i) states_.push_back(state_of(i));
    // A cell whose input is another's output has to wait for it.
    for (bool found = true; found;) {
      found = false;
      for (size_t h = 0; h < carried_; ++h) found |= !results_[h] && fuse_cell_of(h);
    }
    for (size_t i = 0; i < carried_; ++i) {
      if (!results_[i]) results_[i] = last_value(i);
    }
    for (size_t i = carried_; i < results_.size(); ++i) results_[i] = scan(i);
    for (const auto& [padded, sequence] : padded_scans_) padded.replace_all_uses_with(sequence);
    return results_;
  }

 private:
  Value trip() const { return body_.arguments()[0]; }
  Value argument(size_t i) const { return body_.arguments()[i + 2]; }
  bool is_state(size_t i) const { return !argument(i).uses().empty(); }

  // The two choices of a Where, first that for the rows within their length, if it compares the trip with lengths.
  std::optional<std::pair<Value, Value>> by_length(Value value) {
    const Node* where = value.produced_by(Op::kWhere);
    if (!where) return std::nullopt;
    const Node* test = before_reshapes(where->input(0)).producer();
    const bool trip_first = test && is_comparison(test->op) && before_index_casts(test->input(0)) == trip();
    const bool within = test && test->op == (trip_first ? Op::kLess : Op::kGreater);
    const bool beyond = test && test->op == (trip_first ? Op::kGreaterOrEqual : Op::kLessOrEqual);
    if ((!within && !beyond) || before_index_casts(test->input(trip_first ? 0 : 1)) != trip()) {
      decline_because("its steps are masked, and a mask may have holes, which a sequence length has not");
    }
    const Value lengths = test->input(trip_first ? 1 : 0);
    if (body_.defines(lengths) || where->input(0).shape() != Dims{product(lengths.shape()), 1} ||
        (lengths_ && lengths_ != lengths)) {
      decline_because("its sequence lengths are not one for each row");
    }
    lengths_ = lengths;
    return std::pair(where->input(within ? 1 : 2), where->input(within ? 2 : 1));
  }

  CellState state_of(size_t i) {
    const Value next = body_.results()[i + 1];
    const auto choices = is_state(i) ? by_length(next) : std::nullopt;
    if (choices && choices->second != argument(i)) decline_because("beyond its length, a row does not keep its state");
    unmasked_states_ += is_state(i) && !choices;
    if (lengths_ && unmasked_states_ > 0) decline_because("only some of its states stop at the sequence length");
    return {argument(i), choices ? choices->first : next};
  }

  // What a value of the body is over all trips, [steps, batch, features]; null if it depends on an unfused state.
  Value sequence_of(Value value, int depth = 6) {
    if (const auto known = sequences_.find(value); known != sequences_.end()) return known->second;
    const Node* node = depth > 0 && body_.defines(value) ? value.producer() : nullptr;
    if (!node) return {};
    if (node->op == Op::kGather && !body_.defines(node->input(0)) && before_index_casts(node->input(1)) == trip()) {
      const Value x = node->input(0);
      const int64_t axis = normalize_axis(node->attrs.integer("axis", 0), x.rank());
      return sequences_[value] = for_all_trips(b_.transpose(x, concatenated({axis}, other_axes({axis}, x.rank()))));
    }
    const bool joins_features =
        node->op == Op::kConcat && normalize_axis(node->attrs.integer("axis"), value.rank()) == value.rank() - 1;
    const bool is_dense = node->op == Op::kMatMul && !body_.defines(node->input(1)) && node->input(1).rank() == 2;
    if (!is_unary_elementwise(node->op) && !is_broadcasting(node->op) && !joins_features && !is_dense) return {};
    Values inputs = node->inputs();
    for (Value& input : inputs) {
      if (!body_.defines(input) && !joins_features) continue;
      input = input.rank() == value.rank() ? sequence_of(input, depth - 1) : Value();
      if (!input) return {};
    }
    return sequences_[value] = b_.op(node->op, inputs, joins_features ? Attributes{{"axis", -1}} : node->attrs);
  }

  // With lengths, the operator takes all steps and stops by itself.
  Value for_all_trips(Value x) {
    if (lengths_ && !steps_) steps_ = x.dim(0);
    if (lengths_ && *steps_ != x.dim(0)) decline_because("its inputs differ in their number of steps");
    if (lengths_ || loop_.input(0).elements() == Dims{x.dim(0)}) return x;
    const Dim trips = b_.integers(loop_.input(0))[0];
    if (provably_less_equal(x.dim(0) + 1, trips)) decline_because("it makes more trips than its input has steps");
    return b_.slice_axis(x, 0, 0, max(trips, 0));
  }

  // Whether a trip count ends no row before its length or its last step does.
  bool spares_all_rows(Value trips, int depth = 6) const {
    trips = before_index_casts(trips);
    const auto known = trips.elements();
    if (known && provably_less_equal(*steps_, known->front())) return true;
    const Node* node = depth > 0 ? trips.producer() : nullptr;
    if (!node) return false;
    const auto spares = [&](Value operand) { return spares_all_rows(operand, depth - 1); };
    if (node->op == Op::kMin) return std::all_of(node->inputs().begin(), node->inputs().end(), spares);
    if (node->op == Op::kMax) return std::any_of(node->inputs().begin(), node->inputs().end(), spares);
    return node->op == Op::kReduceMax &&
           before_index_casts(node->input(0)) == before_index_casts(before_reshapes(lengths_));
  }

  Value clipped_lengths() {
    const Value limit = spares_all_rows(loop_.input(0)) ? b_.dim(*steps_) : b_.max(loop_.input(0), 0);
    return b_.clip(b_.reshape(lengths_, {product(lengths_.shape())}), 0, b_.cast(limit, lengths_.dtype()));
  }

  bool fuse_cell_of(size_t h) {
    if (!is_state(h) || !is_float(argument(h).dtype()) || argument(h).dtype() == DType::kF64) return false;
    for (size_t c = 0; c < carried_; ++c) {
      const auto cell = c != h && is_state(c) ? match_lstm(b_, body_, states_[h], states_[c]) : std::nullopt;
      if (cell) return emit(*cell, h, c);
    }
    auto cell = match_gru(b_, body_, states_[h]);
    if (!cell) cell = match_simple_rnn(b_, body_, states_[h]);
    return cell && emit(*cell, h, std::nullopt);
  }

  bool emit(Cell cell, size_t h, std::optional<size_t> c) {
    for (Value& input : cell.inputs) {
      input = sequence_of(input);
      if (!input) return false;
    }
    const Value x = b_.concat(cell.inputs, 2);
    if (x.rank() != 3 || (x.dim(1) == 1 && argument(h).dim(0) != 1))
      decline_because("its input broadcasts over the batch");
    cell.layer.initial_h = loop_.input(h + 2);
    if (c) cell.layer.initial_c = loop_.input(*c + 2);
    if (lengths_) cell.layer.lengths = clipped_lengths();
    const RecurrentOutputs outputs = emit_recurrent(b_, cell.layer, x);
    sequences_[states_[h].new_value] = outputs.sequence;
    results_[h] = outputs.h;
    if (c) results_[*c] = outputs.c;
    return true;
  }

  // A carried value that no trip reads holds what the last trip gave.
  Value last_value(size_t i) {
    if (is_state(i)) decline_because("a value that it carries is not the state of an LSTM, GRU or RNN cell");
    for (size_t h = 0; h < carried_ && !lengths_; ++h) {
      if (!is_state(h) || !results_[h] || before_reshapes(states_[i].new_value) != states_[h].new_value) continue;
      const Value last =
          reshaped_plainly(b_, results_[h], concatenated(sublist(loop_.output(i).shape(), 0, -2), results_[h].shape()));
      if (is_all_zeros(loop_.input(i + 2)) && is_all_zeros(loop_.input(h + 2))) return last;
      return b_.where(b_.greater(loop_.input(0), 0), last, loop_.input(i + 2));
    }
    decline_because("it keeps the last of a value that is not the output of a cell");
  }

  Value scan(size_t i) {
    Value value = body_.results()[i + 1];
    if (lengths_) {
      const auto choices = by_length(value);
      const auto is_output = [&](const CellState& state) { return state.new_value == choices->first; };
      if (!choices || !is_all_zeros(choices->second) || std::none_of(states_.begin(), states_.end(), is_output))
        decline_because("beyond its length, a row's output is not zero");
      value = choices->first;
    }
    const Value sequence = sequence_of(value);
    if (!sequence)
      decline_because("it stacks a value that ONNX's recurrent operators do not give, such as the cell state");
    if (!lengths_) return sequence;
    note_padding(loop_.output(i), sequence);
    return b_.slice_axis(sequence, 0, 0, max(b_.integers(loop_.input(0))[0], 0));
  }

  // The operator's output already has the zeros that follow the last trip.
  void note_padding(Value scan, Value sequence) {
    for (const Use& use : scan.uses()) {
      const Node& user = *use.node;
      if (use.index != 0 || user.outputs().size() != 1 || !user.output().has_rank()) continue;
      const Dims& shape = user.output().shape();
      if (user.op == Op::kReshape && shape.size() == 3 && shape[0] == scan.dim(0) && shape[2] == scan.dim(2))
        note_padding(user.output(), sequence);
      if (user.op != Op::kPad || user.inputs().size() != 2 || user.attrs.has("mode") || shape != sequence.shape())
        continue;
      const auto pads = user.input(1).elements();
      if (pads && sublist(*pads, 0, 3) == Dims(3, 0)) padded_scans_.emplace_back(user.output(), sequence);
    }
  }

  Builder& b_;
  const Node& loop_;
  const Graph& body_;
  size_t carried_;
  Values results_;
  std::vector<CellState> states_;
  int unmasked_states_ = 0;
  Value lengths_;
  std::optional<Dim> steps_;
  std::unordered_map<Value, Value, ValueHash> sequences_;
  std::vector<std::pair<Value, Value>> padded_scans_;
};

Rewrite fuse_loop(Builder& b, const Node& loop) {
  const auto nodes = loop.region(0).nodes();
  const auto multiplies = [](const Node* node) { return node->op == Op::kMatMul || node->op == Op::kGemm; };
  const auto is_read = [](Value argument) { return !argument.uses().empty(); };
  const Values states = sublist(loop.region(0).arguments(), 2);
  constexpr size_t kMostStates = 64;
  if (std::none_of(nodes.begin(), nodes.end(), multiplies) || std::none_of(states.begin(), states.end(), is_read) ||
      states.size() > kMostStates)
    return {};
  return LoopFuser(b, loop).fuse();
}

}  // namespace

RewriteRules recurrent_loop_rules() { return {{Op::kLoop, "recurrent fusion", fuse_loop}}; }

}  // namespace tensorferry
