#include "passes/recognise/recurrent/cells.h"

#include <map>

#include "passes/matching.h"
#include "passes/recognise/recurrent/affine_form.h"

namespace tensorferry {
namespace {

struct Activated {
  GateActivation function;
  Value argument;
};

// Softplus is left out, since ONNX's recurrent operators define it as log(1 + exp(x)), which overflows.
Activated activation_of(Value value) {
  const Node* node = value.producer();
  const Op op = node ? node->op : Op();
  const std::string name(op.name());
  if (op == Op::kSigmoid || op == Op::kTanh || op == Op::kRelu || op == Op::kSoftsign) return {{name}, node->input(0)};
  if (op == Op::kLeakyRelu || op == Op::kElu)
    return {{name, node->attrs.real("alpha", op == Op::kElu ? 1 : 0.01)}, node->input(0)};
  if (op == Op::kHardSigmoid)
    return {{name, node->attrs.real("alpha", 0.2), node->attrs.real("beta", 0.5)}, node->input(0)};
  return {{"Affine", 1, 0}, value};
}

// Collects the gates of one cell, and sorts what they read into its state and its input.
class CellBuilder {
 public:
  CellBuilder(Builder& b, const Graph& body, Value h) : b_(b), body_(body), h_(h) {}

  // Hard sigmoids that have absorbed different biases are one function of different arguments.
  AffineForm argument_of(const Activated& gate, const GateActivation& shared, Value whole = {}) const {
    AffineForm form = affine_form(b_, body_, gate.argument, whole);
    if (gate.argument.dim(1) != h_.dim(1)) decline_because("a gate is not as wide as the state");
    if (gate.function == shared) return form;
    if (Op(gate.function.name) != Op::kHardSigmoid || Op(shared.name) != Op::kHardSigmoid)
      decline_because("its gates have different activations");
    form.scale_by(b_, b_.scalar(*gate.function.alpha / *shared.alpha, h_.dtype()));
    form.shift_by(b_, b_.scalar((*gate.function.beta - *shared.beta) / *shared.alpha, h_.dtype()));
    return form;
  }

  // `peeped` is the cell state that this gate may read, and `state` what it takes for the recurrent product.
  Gate& add_gate(const AffineForm& form, Value peeped = {}, Value state = {}) {
    Gate gate{.bias = form.bias};
    auto& by_input = input_weights_.emplace_back();
    for (const AffineTerm& term : form.terms) {
      if (term.source == peeped && !term.matrix && !gate.peephole) {
        gate.peephole = term.scale ? term.scale : b_.scalar(1, h_.dtype());
        continue;
      }
      const bool is_recurrent = term.source == (state ? state : h_);
      if (!is_recurrent && !contains(inputs_, term.source)) inputs_.push_back(term.source);
      Value& sum = is_recurrent ? gate.recurrent : by_input[term.source.id()];
      sum = sum ? b_.add(sum, form.matrix_of(b_, term)) : form.matrix_of(b_, term);
    }
    if (!gate.recurrent) gate.recurrent = b_.full({h_.dim(1), h_.dim(1)}, 0, h_.dtype());
    return gates_.emplace_back(gate);
  }

  Cell finish(Op op, std::vector<GateActivation> activations) {
    if (inputs_.empty()) decline_because("its cell reads no input");
    for (size_t i = 0; i < gates_.size(); ++i) {
      Values blocks;
      for (const Value input : inputs_) {
        const Value weights = input_weights_[i][input.id()];
        blocks.push_back(weights ? weights : b_.full({input.dim(1).value(), h_.dim(1)}, 0, h_.dtype()));
      }
      gates_[i].input = b_.concat(blocks, 0);
    }
    return {{.op = op, .gates = gates_, .activations = std::move(activations)}, inputs_};
  }

 private:
  Builder& b_;
  const Graph& body_;
  Value h_;
  std::vector<Gate> gates_;
  Values inputs_;
  /// For each gate, by the id of the input.
  std::vector<std::map<size_t, Value>> input_weights_;
};

// The other factor, if `product` multiplies `factor` by something.
Value other_factor(Value product, Value factor) {
  const Node* node = product.produced_by(Op::kMul);
  return !node                      ? Value()
         : node->input(0) == factor ? node->input(1)
         : node->input(1) == factor ? node->input(0)
                                    : Value();
}

// A polynomial in values of the body: the coefficient of each sorted list of their ids.
class Expansion {
 public:
  using Terms = std::map<std::vector<size_t>, double>;

  Terms of(Value value, int depth = 4) {
    if (const auto number = scalar_of(value)) return {{{}, *number}};
    const Node* node = depth > 0 ? value.producer() : nullptr;
    if (!node || (node->op != Op::kAdd && node->op != Op::kSub && node->op != Op::kMul)) {
      if (!contains(leaves, value)) leaves.push_back(value);
      return {{{value.id()}, 1}};
    }
    const Terms left = of(node->input(0), depth - 1);
    Terms result = node->op == Op::kMul ? Terms() : left;
    for (const auto& [ids, coefficient] : of(node->input(1), depth - 1)) {
      if (node->op != Op::kMul) result[ids] += node->op == Op::kAdd ? coefficient : -coefficient;
      for (const auto& [other_ids, other] : node->op == Op::kMul ? left : Terms())
        result[sorted(concatenated(ids, other_ids))] += coefficient * other;
    }
    std::erase_if(result, [](const auto& term) { return term.second == 0; });
    return result;
  }

  // gate * kept + (1 - gate) * other
  static Terms blend(Value gate, Value kept, Value other) {
    return {{sorted({gate.id(), kept.id()}), 1}, {{other.id()}, 1}, {sorted({gate.id(), other.id()}), -1}};
  }

  Values leaves;

 private:
  static std::vector<size_t> sorted(std::vector<size_t> ids) {
    std::sort(ids.begin(), ids.end());
    return ids;
  }
};

Cell gru_cell(Builder& b, const Graph& body, Value h, const Activated& update, const Activated& candidate,
              bool update_keeps_state) {
  CellBuilder cell(b, body, h);
  AffineForm z = cell.argument_of(update, update.function);
  if (!update_keeps_state) {
    if (Op(update.function.name) != Op::kSigmoid) decline_because("its update gate is reversed, and is no sigmoid");
    z.scale_by(b, b.scalar(-1, h.dtype()));
  }
  cell.add_gate(z);
  AffineForm n = cell.argument_of(candidate, candidate.function);
  for (auto term = n.terms.begin(); term != n.terms.end(); ++term) {
    const Node* product = term->source.produced_by(Op::kMul);
    if (!product) continue;
    for (const auto& [reset, state] : both_orders(*product)) {
      if (activation_of(reset).function.name != update.function.name || (term->matrix ? state != h : !!term->scale))
        continue;
      cell.add_gate(cell.argument_of(activation_of(reset), update.function));
      const bool reset_after = !term->matrix;
      if (reset_after) {
        const AffineForm recurrent = affine_form(b, body, state);
        if (recurrent.terms.size() != 1 || recurrent.terms[0].source != h || recurrent.width != n.width)
          decline_because("its reset gate scales more than the state");
        term->matrix = recurrent.matrix_of(b, recurrent.terms[0]);
        cell.add_gate(n, {}, term->source).recurrent_bias = recurrent.bias;
      } else {
        cell.add_gate(n, {}, term->source);
      }
      Cell result = cell.finish(Op::kGRU, {update.function, candidate.function});
      result.layer.reset_after = reset_after;
      return result;
    }
  }
  decline_because("its cell blends states as a GRU does, and has no reset gate");
}

}  // namespace

std::optional<Cell> match_lstm(Builder& b, const Graph& body, const CellState& h, const CellState& c) {
  const Node* output = h.new_value.produced_by(Op::kMul);
  if (!output) return std::nullopt;
  for (const auto& [output_gate, squashed] : both_orders(*output)) {
    const Activated out = squashed == c.new_value ? Activated{{"Affine", 1, 0}, squashed} : activation_of(squashed);
    if (out.argument != c.new_value) continue;
    const Node* sum = c.new_value.produced_by(Op::kAdd);
    if (!sum) decline_because("its cell state is clipped or transformed, which ONNX's LSTM cannot do");
    for (const auto& [kept, added] : both_orders(*sum)) {
      const Value forget_gate = other_factor(kept, c.old_value);
      const Node* product = added.produced_by(Op::kMul);
      if (!forget_gate || !product) continue;
      const GateActivation shared = activation_of(forget_gate).function;
      const bool input_first = activation_of(product->input(0)).function.name == shared.name;
      const Activated candidate = activation_of(product->input(input_first ? 1 : 0));
      CellBuilder cell(b, body, h.old_value);
      cell.add_gate(cell.argument_of(activation_of(product->input(input_first ? 0 : 1)), shared), c.old_value);
      cell.add_gate(cell.argument_of(activation_of(output_gate), shared, c.new_value), c.new_value);
      cell.add_gate(cell.argument_of(activation_of(forget_gate), shared), c.old_value);
      cell.add_gate(cell.argument_of(candidate, candidate.function));
      return cell.finish(Op::kLSTM, {shared, candidate.function, out.function});
    }
  }
  return std::nullopt;
}

std::optional<Cell> match_gru(Builder& b, const Graph& body, const CellState& h) {
  Expansion expansion;
  const Expansion::Terms terms = expansion.of(h.new_value);
  Values others = expansion.leaves;
  if (std::erase(others, h.old_value) != 1 || others.size() != 2) return std::nullopt;
  for (const auto& [update, candidate] : {std::pair(others[0], others[1]), std::pair(others[1], others[0])}) {
    const bool keeps_state = terms == Expansion::blend(update, h.old_value, candidate);
    if (keeps_state || terms == Expansion::blend(update, candidate, h.old_value)) {
      return gru_cell(b, body, h.old_value, activation_of(update), activation_of(candidate), keeps_state);
    }
  }
  return std::nullopt;
}

std::optional<Cell> match_simple_rnn(Builder& b, const Graph& body, const CellState& h) {
  const Activated gate = activation_of(h.new_value);
  CellBuilder cell(b, body, h.old_value);
  const AffineForm form = cell.argument_of(gate, gate.function);
  const auto is_recurrent = [&](const AffineTerm& term) { return term.source == h.old_value && term.matrix; };
  if (std::none_of(form.terms.begin(), form.terms.end(), is_recurrent)) return std::nullopt;
  cell.add_gate(form);
  return cell.finish(Op::kRNN, {gate.function});
}

}  // namespace tensorferry
