#include "targets/recurrence.h"

#include "ops/operators.h"
#include "ops/rebuild.h"
#include "recipes/recurrent_layer.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

namespace recurrent {
enum Input : uint8_t { kX, kWeights, kRecurrentWeights, kBias, kLengths, kInitialH, kInitialC, kPeepholes };
}

// Those of all directions. Each takes from the lists of alphas and betas only what it needs.
std::vector<GateActivation> gate_activations(const Call& call, int64_t directions) {
  Strings names;
  if (call.attrs.has("activations")) names = call.attrs.texts("activations");
  const Strings usual = call.op == Op::kLSTM  ? Strings{"Sigmoid", "Tanh", "Tanh"}
                        : call.op == Op::kGRU ? Strings{"Sigmoid", "Tanh"}
                                              : Strings{"Tanh"};
  if (names.empty()) names = directions == 1 ? usual : concatenated(usual, usual);
  // RNN's default names two, whatever the direction.
  if (std::ssize(names) < directions * std::ssize(usual)) refuse("it names too few activations");
  names.resize(directions * usual.size());

  const auto next_of = [&](std::string_view list, size_t& taken) -> std::optional<double> {
    if (!call.attrs.has(list) || taken == call.attrs.reals(list).size()) return std::nullopt;
    return call.attrs.reals(list)[taken++];
  };
  size_t alphas = 0;
  size_t betas = 0;
  std::vector<GateActivation> activations;
  for (const std::string& name : names) {
    const bool has_beta = contains(Strings{"Affine", "ScaledTanh", "HardSigmoid"}, name);
    const bool has_alpha = has_beta || contains(Strings{"LeakyRelu", "ThresholdedRelu", "Elu"}, name);
    activations.push_back({name, has_alpha ? next_of("activation_alpha", alphas) : std::nullopt,
                           has_beta ? next_of("activation_beta", betas) : std::nullopt});
  }
  return activations;
}

Value apply_gate_activation(Builder& b, const GateActivation& f, Value x) {
  if (f.name == "Affine") return b.add(b.mul(x, f.alpha.value_or(1)), f.beta.value_or(0));
  if (f.name == "ScaledTanh") return b.mul(b.op(Op::kTanh, {b.mul(x, f.beta.value_or(1))}), f.alpha.value_or(1));
  Attributes attrs;
  if (f.alpha) attrs.set("alpha", *f.alpha);
  if (f.beta) attrs.set("beta", *f.beta);
  for (const Op op : {Op::kSigmoid, Op::kTanh, Op::kRelu, Op::kHardSigmoid, Op::kLeakyRelu, Op::kThresholdedRelu,
                      Op::kElu, Op::kSoftsign, Op::kSoftplus}) {
    if (op.name() == f.name) return b.op(op, {x}, attrs);
  }
  refuse("its activation is {}", f.name);
}

// One direction. Its weights are prepared once, outside the loop.
class PlainCell {
 public:
  PlainCell(Builder& b, const Call& call, int64_t direction, std::vector<GateActivation> activations)
      : b_(b),
        call_(call),
        direction_(direction),
        activations_(std::move(activations)),
        units_(call.attrs.has("hidden_size") ? Dim(call.attrs.integer("hidden_size"))
                                             : call.input(recurrent::kRecurrentWeights).dim(2)),
        gates_(call.op == Op::kLSTM  ? 4
               : call.op == Op::kGRU ? 3
                                     : 1),
        recurrent_(b.transpose(own(recurrent::kRecurrentWeights), {1, 0})) {
    if (const Value peepholes = own(recurrent::kPeepholes)) peepholes_ = b.split(peepholes, 0, Dims(3, units_));
    if (const Value both = own(recurrent::kBias)) {
      const Values biases = b.split(both, 0, Dims(2, units_ * gates_));
      bias_ = resets_after() ? biases[0] : b.add(biases[0], biases[1]);
      if (resets_after()) recurrent_bias_ = biases[1];
    }
    if (call.op == Op::kGRU && !resets_after()) {
      const Values parts = b.split(recurrent_, 1, {units_ * 2, units_});
      recurrent_ = parts[0];
      candidate_recurrent_ = parts[1];
    }
  }

  const Dim& units() const { return units_; }

  // What all steps take from the input, as one product.
  Value project(Value x) const {
    const Value products = b_.matmul(x, b_.transpose(own(recurrent::kWeights), {1, 0}));
    return bias_ ? b_.add(products, bias_) : products;
  }

  // The hidden state comes first.
  Values step(Value projected, const Values& state) const {
    Value products = b_.matmul(state[0], recurrent_);
    if (recurrent_bias_) products = b_.add(products, recurrent_bias_);
    if (call_.op == Op::kGRU) return {gru(projected, products, state[0])};
    const Value sums = b_.add(projected, products);
    return call_.op == Op::kLSTM ? lstm(sums, state[1]) : Values{gate(0, sums)};
  }

 private:
  bool resets_after() const { return call_.attrs.flag("linear_before_reset"); }

  Value own(recurrent::Input input) const {
    return call_.optional_input(input) ? b_.gather(call_.input(input), direction_) : Value();
  }

  Value within_limit(Value x, std::string_view attribute) const {
    return call_.attrs.has(attribute) ? b_.clip(x, -call_.attrs.real(attribute), call_.attrs.real(attribute)) : x;
  }

  Value gate(size_t activation, Value sums) const {
    return apply_gate_activation(b_, activations_[activation], within_limit(sums, "clip"));
  }

  Values lstm(Value sums, Value cell) const {
    enum Part : uint8_t { kInput, kOutput, kForget, kCandidate };
    const Values parts = b_.split(sums, 1, Dims(4, units_));
    const auto peeping = [&](Part part) {
      return gate(0, peepholes_.empty() ? parts[part] : b_.add(parts[part], b_.mul(peepholes_[part], cell)));
    };
    const Value input = peeping(kInput);
    const Value forget = call_.attrs.flag("input_forget") ? b_.sub(1, input) : peeping(kForget);
    cell = within_limit(b_.add(b_.mul(forget, cell), b_.mul(input, gate(1, parts[kCandidate]))), kCellLimit);
    return {b_.mul(peeping(kOutput), apply_gate_activation(b_, activations_[2], cell)), cell};
  }

  Value gru(Value projected, Value products, Value hidden) const {
    const Dims sizes = {units_ * 2, units_};
    const Values from_input = b_.split(projected, 1, sizes);
    const Values from_state = resets_after() ? b_.split(products, 1, sizes) : Values{products};
    const Values gates = b_.split(gate(0, b_.add(from_input[0], from_state[0])), 1, Dims(2, units_));
    const auto [update, reset] = std::tie(gates[0], gates[1]);
    const Value recalled =
        resets_after() ? b_.mul(reset, from_state[1]) : b_.matmul(b_.mul(reset, hidden), candidate_recurrent_);
    return b_.add(b_.mul(b_.sub(1, update), gate(1, b_.add(from_input[1], recalled))), b_.mul(update, hidden));
  }

  Builder& b_;
  const Call& call_;
  int64_t direction_;
  std::vector<GateActivation> activations_;
  Dim units_;
  int64_t gates_;
  Value recurrent_, candidate_recurrent_, bias_, recurrent_bias_;
  Values peepholes_;
};

// Gives the sequence and the final states. `lengths` is [batch, 1], or null. A row rests at the steps beyond its
// length, so a backward one starts at its own last step.
Values run_plain_cell(Builder& b, const PlainCell& cell, Value x, const Values& initial, Value lengths, bool backward) {
  const Dim steps = x.dim(0);
  const Value projected = cell.project(x);
  const Value last_step = b.dim(steps - 1);
  Values results = b.loop(b.dim(steps), {}, initial, [&](Value trip, const Values& state) {
    const Value step = backward ? b.sub(last_step, trip) : trip;
    Values next = cell.step(b.gather(projected, step), state);
    for (Value& value : next) value = b.assume(value, {x.dim(1), cell.units()});
    if (!lengths) return LoopStep{{}, next, {next[0]}};
    const Value counts = b.less(step, lengths);
    const Value output = b.where(counts, next[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = b.where(counts, next[i], state[i]);
    return LoopStep{{}, next, {output}};
  });
  const Value sequence = b.assume(results.back(), {steps, x.dim(1), cell.units()});
  results.pop_back();
  for (size_t i = 0; lengths && i < results.size(); ++i) {
    // The standard leaves the state after no step open, and ONNX Runtime gives zeros.
    if (!is_all_zeros(initial[i])) results[i] = b.where(b.greater(lengths, 0), results[i], 0);
  }
  return concatenated({backward ? b.reverse(sequence, {0}) : sequence}, results);
}

}  // namespace

Values recurrence_as_loops(Builder& b, const Call& call) {
  const std::string direction = call.attrs.text("direction", "forward");
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const bool is_batch_first = call.attrs.flag("layout");
  Value x = b.assume_rank(call.input(recurrent::kX), 3);
  if (is_batch_first) x = b.transpose(x, {1, 0, 2});
  Value lengths = call.optional_input(recurrent::kLengths);
  if (lengths) lengths = b.unsqueeze(b.cast(b.assume(lengths, {x.dim(1)}), DType::kI64), {1});
  const std::vector<GateActivation> activations = gate_activations(call, directions);
  const int64_t per_direction = std::ssize(activations) / directions;
  const int64_t states = call.op == Op::kLSTM ? 2 : 1;
  const int64_t direction_axis = is_batch_first ? 1 : 0;

  std::vector<Values> outputs(states + 1);
  for (int64_t d = 0; d < directions; ++d) {
    const PlainCell cell(b, call, d, sublist(activations, d * per_direction, (d + 1) * per_direction));
    const Dims shape = {x.dim(1), cell.units()};
    Values initial;
    for (int64_t i = 0; i < states; ++i) {
      const Value given = call.optional_input(recurrent::kInitialH + i);
      initial.push_back(given ? b.assume(b.gather(given, d, direction_axis), shape) : b.full(shape, 0, x.dtype()));
    }
    const Values results = run_plain_cell(b, cell, x, initial, lengths, d == 1 || direction == "reverse");
    for (size_t i = 0; i < results.size(); ++i) outputs[i].push_back(results[i]);
  }
  const Value sequence = b.stack(outputs[0], 1);
  Values results = {is_batch_first ? b.transpose(sequence, {2, 0, 1, 3}) : sequence};
  for (const Values& state : sublist(outputs, 1)) results.push_back(b.stack(state, direction_axis));
  results.resize(call.outputs);
  return results;
}

Model with_recurrences_as_loops(Model model, NodeTest is_wanted) {
  const auto is_replaced = [&](const Node& node) { return has_trait(node.op, kRecurs) && is_wanted(node); };
  bool has_any = false;
  walk(model.main(), [&](const Node& node) { has_any = has_any || is_replaced(node); });
  if (!has_any) return model;
  return rebuild(model, [&](Rebuilder& rebuilder, const Node& node, const Values& inputs) -> Legalised {
    if (!is_replaced(node)) return std::nullopt;
    Builder& b = rebuilder.builder();
    return with_shapes_of(b, node, recurrence_as_loops(b, {node.op, inputs, node.attrs, node.outputs().size()}));
  });
}

}  // namespace tensorferry
