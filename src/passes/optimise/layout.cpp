#include "passes/optimise/layout.h"

#include <map>

#include "ops/exact.h"
#include "ops/infer.h"
#include "ops/operators.h"
#include "ops/rebuild.h"
#include "passes/matching.h"

namespace tensorferry {
namespace {

using Sunk = std::optional<Values>;

// A call with a transposed operand, to be rebuilt in the layout that this operand came from.
struct Sinking {
  Builder& b;
  const Call& call;
  /// Axis i of the operand is axis perm[i] of `source`.
  Ints perm;
  Value source;
  /// Whether another operand may be given a transpose of its own, in the hope that later ones cancel.
  bool eager;

  int64_t rank() const { return std::ssize(perm); }
  int64_t axis(int64_t given) const { return perm[normalize_axis(given, rank())]; }
  Ints axes(const Ints& given) const { return pick(perm, given); }

  template <typename T>
  std::vector<T> per_axis(const std::vector<T>& list) const {
    return pick(list, inverse_permutation(perm));
  }

  Value in_source_layout(Value x) const {
    if (product(x.shape()) == 1 && x.rank() < rank()) return x;
    return b.transpose(b.unsqueeze(x, axis_range(0, rank() - x.rank())), inverse_permutation(perm));
  }

  bool is_cheap_to_transpose(Value x) const {
    if (!x.has_rank() || x.rank() > rank()) return false;
    if (x.constant() || x.produced_by(Op::kTranspose) || product(x.shape()) == 1) return true;
    const Node* producer = x.producer();
    if (producer && (producer->op == Op::kDequantizeLinear || producer->op == Op::kCast) &&
        producer->input(0).constant())
      return true;
    return eager;
  }

  Values restored(Values results) const {
    for (Value& result : results) result = b.transpose(result, perm);
    return results;
  }

  Values with(Values inputs, Attributes attrs) const {
    return b.emit({call.op, std::move(inputs), std::move(attrs), call.outputs});
  }

  Values with_source(Attributes attrs) const {
    return with(concatenated({source}, sublist(call.inputs, 1)), std::move(attrs));
  }

  // `result` lacks the axes that `removed` names in the operand's layout.
  Values restored_without(Value result, const Ints& removed) const {
    Ints kept = axes(other_axes(removed, rank()));
    const Ints order = other_axes(axes(removed), rank());
    for (int64_t& axis : kept) axis = std::find(order.begin(), order.end(), axis) - order.begin();
    return {b.transpose(result, kept)};
  }
};

Sunk unary(const Sinking& s) { return s.restored(s.with_source(s.call.attrs)); }

Sunk all_operands(const Sinking& s) {
  Values inputs = s.call.inputs;
  if (!std::all_of(inputs.begin(), inputs.end(), [&](Value x) { return s.is_cheap_to_transpose(x); }))
    return std::nullopt;
  for (Value& input : inputs) input = s.in_source_layout(input);
  Attributes attrs = s.call.attrs;
  if (s.call.op == Op::kConcat) attrs.set("axis", s.axis(attrs.integer("axis")));
  return s.restored(s.with(inputs, attrs));
}

Sunk sink_split(const Sinking& s) {
  return s.restored(s.with_source(s.call.attrs.with("axis", s.axis(s.call.attrs.integer("axis", 0)))));
}

// Runtimes are slow along any axis but the last.
Sunk sink_softmax(const Sinking& s) {
  const int64_t axis = s.axis(s.call.attrs.integer("axis", -1));
  if (axis != s.rank() - 1 && !s.eager) return std::nullopt;
  return s.restored(s.with_source(s.call.attrs.with("axis", axis)));
}

Sunk quantization(const Sinking& s) {
  const Value scale = s.call.input(1);
  if (!scale.has_rank() || s.call.attrs.integer("block_size", 0) != 0) return std::nullopt;
  if (product(scale.shape()) == 1) return unary(s);
  return s.restored(s.with_source(s.call.attrs.with("axis", s.axis(s.call.attrs.integer("axis", 1)))));
}

// Its scale and zero point are those of the whole tensor.
Sunk dynamic_quantization(const Sinking& s) {
  Values results = s.with_source(s.call.attrs);
  results[0] = s.b.transpose(results[0], s.perm);
  return results;
}

Sunk slice(const Sinking& s) {
  const auto axes = sliced_axes(s.call);
  if (!axes) return std::nullopt;
  Ints moved;
  for (const SlicedAxis& axis : *axes) moved.push_back(s.axis(axis.axis));
  return s.restored(
      s.with({s.source, s.call.input(1), s.call.input(2), s.b.ints(moved), s.call.optional_input(4)}, {}));
}

// Pad's amounts and Tile's repeats: one or two entries for each axis.
Sunk per_axis_operand(const Sinking& s) {
  const Value given = s.call.input(1);
  const auto elements = vector_elements(given);
  const bool is_pad = s.call.op == Op::kPad;
  if (!elements || s.call.optional_input(3) || std::ssize(*elements) != (is_pad ? 2 : 1) * s.rank())
    return std::nullopt;
  Ints order = inverse_permutation(s.perm);
  if (is_pad) order = concatenated(order, s.per_axis(axis_range(s.rank(), 2 * s.rank())));
  return s.restored(s.with({s.source, s.b.gather(given, s.b.ints(order)), s.call.optional_input(2)}, s.call.attrs));
}

Sunk expand(const Sinking& s) {
  const auto dims = s.call.input(1).elements();
  if (!dims || std::ssize(*dims) != s.rank() || !s.b.can_compute(*dims)) return std::nullopt;
  return s.restored({s.b.expand(s.source, s.b.dims(s.per_axis(*dims)))});
}

Sunk reduction(const Sinking& s) {
  const auto axes = reduced_axes(s.call);
  if (!axes || axes->empty()) return std::nullopt;
  const bool keep = s.call.attrs.flag("keepdims", true);
  const Value result = reduce_with_attributes(s.b, s.call.op, s.source, s.axes(*axes), keep, s.call.attrs);
  return keep ? s.restored({result}) : s.restored_without(result, *axes);
}

Sunk arg_extremum(const Sinking& s) {
  const int64_t axis = s.call.attrs.integer("axis", 0);
  const Values results = s.with_source(s.call.attrs.with("axis", s.axis(axis)));
  return s.call.attrs.flag("keepdims", true) ? s.restored(results) : s.restored_without(results[0], {axis});
}

Sunk gather(const Sinking& s) {
  const Value indices = s.call.input(1);
  if (!indices.has_rank() || indices.rank() > 1) return std::nullopt;
  const int64_t axis = s.call.attrs.integer("axis", 0);
  const Values results = s.with_source({{"axis", s.axis(axis)}});
  return indices.rank() == 1 ? s.restored(results) : s.restored_without(results[0], {axis});
}

Sunk reverse_sequence(const Sinking& s) {
  const int64_t batch = s.axis(s.call.attrs.integer("batch_axis", 1));
  const int64_t time = s.axis(s.call.attrs.integer("time_axis", 0));
  if (batch > 1 || time > 1) return std::nullopt;
  return s.restored(s.with_source({{"batch_axis", batch}, {"time_axis", time}}));
}

Ints sized_axes(const Dims& shape, Ints axes) {
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

// The axes of a reshape's result, other than those of size 1, in the order that their elements have in the source.
// Unset if the reshape merges axes that are not neighbours there.
std::optional<Ints> reshaped_axes_in_source_order(const Sinking& s, const Dims& to) {
  const Dims& from = s.call.input(0).shape();
  const Ints inputs = sized_axes(from, axis_range(0, s.rank()));
  const Ints outputs = sized_axes(to, axis_range(0, std::ssize(to)));
  const Ints source_order = sized_axes(from, inverse_permutation(s.perm));
  std::map<int64_t, Ints> groups;
  size_t in = 0;
  size_t out = 0;
  while (in < inputs.size() && out < outputs.size()) {
    int64_t position = std::find(source_order.begin(), source_order.end(), inputs[in]) - source_order.begin();
    Ints& group = groups[position] = {outputs[out]};
    Dim taken = from[inputs[in++]];
    Dim given = to[outputs[out++]];
    while (taken != given) {
      if (exact_div(taken, given) && out < outputs.size()) {
        group.push_back(outputs[out]);
        given = given * to[outputs[out++]];
      } else if (in < inputs.size() && ++position < std::ssize(source_order) && source_order[position] == inputs[in]) {
        taken = taken * from[inputs[in++]];
      } else {
        return std::nullopt;
      }
    }
  }
  if (in < inputs.size() || out < outputs.size()) return std::nullopt;
  Ints order;
  for (const auto& entry : groups) order = concatenated(std::move(order), entry.second);
  return order;
}

Sunk reshaping(const Sinking& s) {
  const auto to = infer_types(s.call)[0].shape;
  const auto sized = to && s.b.can_compute(*to) ? reshaped_axes_in_source_order(s, *to) : std::nullopt;
  if (!sized) return std::nullopt;
  const int64_t rank = std::ssize(*to);
  // Axes of size 1 may go anywhere: where a convolution would want them, or else behind their neighbour.
  Ints order = *sized;
  if (std::is_sorted(order.begin(), order.end())) {
    order = axis_range(0, rank);
  } else if (sized_axes(*to, to_channels_first(rank)) == order) {
    order = to_channels_first(rank);
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!contains(order, axis))
      order.insert(axis == 0 ? order.begin() : std::find(order.begin(), order.end(), axis - 1) + 1, axis);
  }
  return Values{s.b.transpose(reshaped_plainly(s.b, s.source, pick(*to, order)), inverse_permutation(order))};
}

using SinkRule = Sunk (*)(const Sinking&);

SinkRule find_rule(Op op) {
  if (op == Op::kDynamicQuantizeLinear) return dynamic_quantization;
  switch (operator_of(op).axes) {
    case Axes::kKept: return unary;
    case Axes::kBroadcast:
    case Axes::kJoined: return all_operands;
    case Axes::kSplit: return sink_split;
    case Axes::kReadAlong: return sink_softmax;
    case Axes::kSearched: return arg_extremum;
    case Axes::kGathered: return gather;
    case Axes::kScaled: return quantization;
    case Axes::kReduced: return reduction;
    case Axes::kSliced: return slice;
    case Axes::kResized: return per_axis_operand;
    case Axes::kExpanded: return expand;
    case Axes::kReshaped: return reshaping;
    case Axes::kTimed: return reverse_sequence;
    case Axes::kFixed: break;
  }
  return nullptr;
}

Sunk sink(Builder& b, const Call& call, bool eager) {
  const SinkRule rule = find_rule(call.op);
  if (!rule) return std::nullopt;
  const Node* chosen = nullptr;
  for (const Value input : rule == all_operands ? call.inputs : Values{call.input(0)}) {
    const Node* transpose = input.produced_by(Op::kTranspose);
    if (!transpose || !transpose->attrs.has("perm") || !transpose->input(0).has_rank()) continue;
    // The operand with the most axes decides, and of those one whose elements really move.
    const auto weight = [](const Node& node) {
      return std::pair(node.output().rank(), !keeps_element_order(node.input(0).shape(), node.attrs.ints("perm")));
    };
    if (!chosen || weight(*transpose) > weight(*chosen)) chosen = transpose;
  }
  if (!chosen) return std::nullopt;
  try {
    return rule({b, call, chosen->attrs.ints("perm"), chosen->input(0), eager});
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

// A transpose costs more than other nodes, and one that merely reshapes does not.
int64_t cost_of(const Model& model) {
  int64_t cost = 0;
  walk(model.main(), [&](const Node& node) {
    const bool moves = node.op == Op::kTranspose && node.input(0).has_rank() &&
                       !keeps_element_order(node.input(0).shape(), transpose_permutation(call_of(node)));
    cost += moves ? 3 : 1;
  });
  return cost;
}

}  // namespace

bool keeps_element_order(const Dims& shape, const Ints& perm) {
  const Ints moved = sized_axes(shape, perm);
  return std::is_sorted(moved.begin(), moved.end());
}

std::optional<Model> propagate_layout(const Model& model) {
  if (count_nodes(model.main(), Op::kTranspose) == 0) return std::nullopt;
  std::optional<Model> best;
  // A tie counts for the move, which often brings a bias next to its convolution.
  int64_t to_beat = cost_of(model) + 1;
  for (const bool eager : {false, true}) {
    Model moved = rebuild(model, [&](Rebuilder& rebuilder, const Node& node, const Values& inputs) {
      return sink(rebuilder.builder(), {node.op, inputs, node.attrs, node.outputs().size()}, eager);
    });
    if (const int64_t cost = cost_of(moved); cost < to_beat) {
      to_beat = cost;
      best = std::move(moved);
    }
  }
  return best;
}

}  // namespace tensorferry
