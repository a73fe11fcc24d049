// Reversed and bidirectional recurrent operators, and their last step.
#include <unordered_set>

#include "ops/infer.h"
#include "passes/matching.h"
#include "passes/rules.h"
#include "recipes/indices.h"

namespace tensorferry {
namespace {

enum Input : size_t { kX, kWeights, kRecurrentWeights, kBias, kLengths, kInitialH, kInitialC, kPeepholes };

bool is_recurrent(const Node* node) {
  return node && (node->op == Op::kLSTM || node->op == Op::kGRU || node->op == Op::kRNN) &&
         node->attrs.integer("layout", 0) == 0 && node->attrs.has("hidden_size");
}

std::string direction_of(const Node& node) { return node.attrs.text("direction", "forward"); }

// ReverseSequence demands lengths within the number of steps, so clipping them to that changes nothing.
bool are_same_lengths(Value reversed_by, Value lengths, const Dim& steps) {
  if (reversed_by.constant() && lengths.constant()) return reversed_by.constant_ints() == lengths.constant_ints();
  lengths = before_index_casts(lengths);
  const Node* clip = lengths.produced_by(Op::kClip);
  if (clip && scalar_of(clip->optional_input(1)) == 0.0 && clip->optional_input(2) &&
      clip->input(2).elements() == Dims{steps})
    lengths = clip->input(0);
  return before_index_casts(reversed_by) == before_index_casts(lengths);
}

Rewrite run_in_reverse(Builder& b, const Node& node) {
  if (!is_recurrent(&node) || direction_of(node) != "forward") return {};
  const Node* transpose = node.input(kX).produced_by(Op::kTranspose);
  const Ints perm = transpose ? transpose_permutation(call_of(*transpose)) : Ints{0, 1, 2};
  const Node* reversal = (transpose ? transpose->input(0) : node.input(kX)).producer();
  const Value lengths = node.optional_input(kLengths);
  if (!reversal) return {};
  const bool by_lengths = lengths && reversal->op == Op::kReverseSequence &&
                          reversal->attrs.integer("time_axis", 0) == perm[0] &&
                          reversal->attrs.integer("batch_axis", 1) == perm[1] &&
                          are_same_lengths(reversal->input(1), lengths, node.input(kX).dim(0));
  if (lengths ? !by_lengths : reversed_axes(*reversal) != Ints{perm[0]}) return {};

  Values inputs = node.inputs();
  inputs[kX] = b.transpose(reversal->input(0), perm);
  Values outputs = b.op_with_outputs(node.op, node.outputs().size(), inputs, node.attrs.with("direction", "reverse"));
  const Value sequence = b.squeeze(outputs[0], {1});
  outputs[0] = b.unsqueeze(
      lengths ? b.op(Op::kReverseSequence, {sequence, reversal->input(1)}, {{"batch_axis", 1}, {"time_axis", 0}})
              : b.reverse(sequence, {0}),
      {1});
  return outputs;
}

Rewrite undo_reversal(Builder&, const Node& outer) {
  const Node* inner = outer.input(0).produced_by(Op::kReverseSequence);
  return inner && inner->input(1) == outer.input(1) && inner->attrs == outer.attrs ? inner->input(0) : Rewrite();
}

// Moves what `later` needs in front of `first`. Fails if `later` does not follow `first`, or depends on it.
bool gather_operands_before(const Node& later, const Node& first) {
  std::vector<Node*> between;
  for (Node* node = first.next(); node != &later; node = node->next()) {
    if (!node) return false;
    between.push_back(node);
  }
  std::unordered_set<const Node*> needed;
  const auto need_inputs_of = [&](const Node& node) {
    for (const Value input : node.inputs()) needed.insert(input ? input.producer() : nullptr);
  };
  need_inputs_of(later);
  for (auto node = between.rbegin(); node != between.rend(); ++node) {
    if (!needed.contains(*node)) continue;
    if (!(*node)->regions().empty()) return false;
    need_inputs_of(**node);
  }
  if (needed.contains(&first)) return false;
  for (Node* node : between) {
    if (needed.contains(node)) first.graph()->move_before(*node, const_cast<Node&>(first));
  }
  return true;
}

Values merged(Builder& b, const Node& forward, const Node& backward) {
  Values inputs = {forward.input(kX)};
  for (size_t i = kWeights; i <= kPeepholes; ++i) {
    const Value one = forward.optional_input(i);
    const Value other = backward.optional_input(i);
    const auto or_zeros = [&](Value given) { return given ? given : b.full_like(one ? one : other, 0); };
    inputs.push_back(i == kLengths || (!one && !other) ? one : b.concat({or_zeros(one), or_zeros(other)}, 0));
  }
  Attributes attrs = forward.attrs.with("direction", "bidirectional");
  if (attrs.has("activations"))
    attrs.set("activations", concatenated(attrs.texts("activations"), attrs.texts("activations")));
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (attrs.has(name)) attrs.set(name, concatenated(attrs.reals(name), attrs.reals(name)));
  }
  return b.op_with_outputs(forward.op, std::max(forward.outputs().size(), backward.outputs().size()), inputs, attrs);
}

// The lists are consumed in order, so two can be joined only if each holds what its activations take.
bool lists_its_coefficients(const Node& node) {
  constexpr std::string_view kWithBoth[] = {"affine", "hardsigmoid", "scaledtanh"};
  constexpr std::string_view kWithAlpha[] = {"elu", "leakyrelu", "thresholdedrelu"};
  size_t alphas = 0, betas = 0;
  for (const std::string& name : node.attrs.has("activations") ? node.attrs.texts("activations") : Strings()) {
    betas += contains(kWithBoth, lower_case(name));
    alphas += contains(kWithBoth, lower_case(name)) || contains(kWithAlpha, lower_case(name));
  }
  const auto holds = [&](const char* name, size_t count) {
    return !node.attrs.has(name) || node.attrs.reals(name).size() == count;
  };
  return holds("activation_alpha", alphas) && holds("activation_beta", betas);
}

Rewrite join_directions(Builder& b, const Node& node) {
  if (!is_recurrent(&node) || direction_of(node) == "bidirectional" || !lists_its_coefficients(node)) return {};
  const bool is_forward = direction_of(node) == "forward";
  Rewrite result;
  for (const Use& use : std::vector(node.input(kX).uses())) {
    const Node& other = *use.node;
    if (other.op != node.op || use.index != kX || other.graph() != node.graph() ||
        direction_of(other) != (is_forward ? "reverse" : "forward"))
      continue;
    if (other.attrs.with("direction", "") != node.attrs.with("direction", "") ||
        other.optional_input(kLengths) != node.optional_input(kLengths)) {
      result = decline("the two directions differ in size, activations or lengths");
      continue;
    }
    if (!gather_operands_before(other, node)) continue;
    const Values both = merged(b, is_forward ? node : other, is_forward ? other : node);
    const auto part = [&](Value output, bool forward) {
      const int64_t axis = output.index() == 0 ? 1 : 0;
      return b.unsqueeze(b.gather(both[output.index()], forward ? 0 : 1, axis), {axis});
    };
    Values own;
    for (const Value output : other.outputs()) output.replace_all_uses_with(part(output, !is_forward));
    for (const Value output : node.outputs()) own.push_back(part(output, is_forward));
    other.graph()->erase(*use.node);
    return own;
  }
  return result;
}

Rewrite last_step(Builder& b, const Node& gather) {
  Value sequence = gather.input(0);
  const auto index = gather.input(1).rank() == 0 ? gather.input(1).elements() : std::nullopt;
  if (!index || gather.attrs.integer("axis", 0) != 0 || (index->front() != -1 && index->front() != sequence.dim(0) - 1))
    return {};
  const bool reversed = sequence.producer() && reversed_axes(*sequence.producer()) == Ints{0};
  if (reversed) sequence = sequence.producer()->input(0);
  const Value output = before_reshapes(sequence);
  const Node* node = output.producer();
  if (!is_recurrent(node) || output.index() != 0 || node->outputs().size() < 2 || node->optional_input(kLengths))
    return {};
  if (direction_of(*node) != (reversed ? "reverse" : "forward") || sequence.shape() != pick(output.shape(), {0, 2, 3}))
    return {};
  return b.squeeze(node->output(1), {0});
}

}  // namespace

RewriteRules recurrent_direction_rules() {
  RewriteRules rules = {{Op::kGather, "last step", last_step},
                        {Op::kReverseSequence, "undoing a reversal", undo_reversal}};
  for (const Op::Id op : {Op::kLSTM, Op::kGRU, Op::kRNN}) {
    rules.push_back({op, "reversed recurrence", run_in_reverse});
    rules.push_back({op, "bidirectional recurrence", join_directions});
  }
  return rules;
}

}  // namespace tensorferry
