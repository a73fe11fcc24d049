#include "ops/simplify.h"

#include <unordered_map>

#include "ops/infer.h"
#include "ops/operators.h"

namespace tensorferry {
namespace {

// Each rule returns a null value when it has nothing to offer.
using Rule = Value (*)(Builder&, const Call&, const Type& result);

bool has_shape(Value x, const Type& result) { return x.has_rank() && result.shape && x.shape() == *result.shape; }

Value if_shape_is_kept(Builder&, const Call& call, const Type& result) {
  return has_shape(call.input(0), result) ? call.input(0) : Value();
}

Value simplify_identity(Builder&, const Call& call, const Type&) { return call.input(0); }

Value simplify_cast(Builder& b, const Call& call, const Type& result) {
  const Value x = call.input(0);
  if (x.dtype() == result.dtype) return x;
  const Node* inner = x.produced_by(Op::kCast);
  if (!inner || !is_computable(result.dtype)) return {};
  const Value source = inner->input(0);
  const bool drops_no_kept_bit = is_integer(source.dtype()) && is_integer(x.dtype()) && is_integer(result.dtype) &&
                                 bit_width(result.dtype) <= bit_width(x.dtype());
  return holds_exactly(x.dtype(), source.dtype()) || drops_no_kept_bit ? b.cast(source, result.dtype) : Value();
}

Value simplify_reshaping(Builder& b, const Call& call, const Type& result) {
  if (!result.shape) return {};
  const Value x = call.input(0);
  if (has_shape(x, result)) return x;
  const Node* inner = x.producer();
  const auto reshaped = [&](Value source) {
    const auto target = constant_reshape_target(source.type(), *result.shape);
    return target ? b.assume(b.op(Op::kReshape, {source, b.ints(*target)}), *result.shape) : Value();
  };
  if (inner && is_reshaping(inner->op)) {
    if (has_shape(inner->input(0), result)) return inner->input(0);
    if (const Value merged = reshaped(inner->input(0))) return merged;
    if (call.attrs.flag("allowzero")) return b.op(Op::kReshape, {inner->input(0), call.input(1)}, call.attrs);
  }
  const bool is_plainest = call.op != Op::kReshape || (call.input(1).constant() && !call.attrs.flag("allowzero"));
  return is_plainest ? Value() : reshaped(x);
}

Value simplify_transpose(Builder& b, const Call& call, const Type& result) {
  if (!result.shape) return {};
  const Ints perm = transpose_permutation(call);
  if (std::is_sorted(perm.begin(), perm.end())) return call.input(0);
  const Node* inner = call.input(0).produced_by(Op::kTranspose);
  if (!inner || !inner->attrs.has("perm")) return {};
  return b.transpose(inner->input(0), pick(inner->attrs.ints("perm"), perm));
}

Value simplify_concat(Builder& b, const Call& call, const Type&) {
  const int64_t axis = call.attrs.integer("axis");
  Values parts = call.inputs;
  std::erase_if(parts, [&](Value x) { return x.has_rank() && x.dim(axis) == 0; });
  if (parts.size() <= 1) return parts.empty() ? call.input(0) : parts[0];
  return parts.size() < call.inputs.size() ? b.concat(parts, axis) : Value();
}

// The layer of a stack that a Gather or a Slice takes, or null.
Value layer_of_stack(const Call& call) {
  const Node* stack = call.input(0).produced_by(Op::kConcat);
  if (!stack || !call.input(0).has_rank()) return {};
  const auto index = layer_taken_by(call, normalize_axis(stack->attrs.integer("axis"), call.input(0).rank()));
  return index && is_stack_of_layers(*stack) ? stack->input(*index) : Value();
}

Value simplify_gather(Builder& b, const Call& call, const Type&) {
  const Value layer = layer_of_stack(call);
  return layer ? b.squeeze(layer, {call.attrs.integer("axis", 0)}) : layer;
}

Value simplify_slice(Builder&, const Call& call, const Type& result) {
  const auto axes = sliced_axes(call);
  const auto forward = [](const SlicedAxis& axis) { return axis.step > 0 || axis.length == 1; };
  const bool takes_all = axes && has_shape(call.input(0), result) && std::all_of(axes->begin(), axes->end(), forward);
  return takes_all ? call.input(0) : layer_of_stack(call);
}

// A loop that is unrolled fills a stack layer by layer.
Value simplify_scatter(Builder& b, const Call& call, const Type&) {
  const Value x = call.input(0);
  const Value index = call.input(1);
  const Node* stack = x.produced_by(Op::kConcat);
  const bool is_stack =
      stack ? stack->attrs.integer("axis") == 0 && is_stack_of_layers(*stack)
            : x.constant() && x.constant()->is_splat() && x.rank() > 2 && x.dim(0).value() <= kMostLayers;
  if (!is_stack || !index.constant() || index.constant()->dims() != Ints{1, 1} ||
      call.attrs.text("reduction", "none") != "none")
    return {};
  const int64_t layer = index.constant_ints()->front();
  return layer >= 0 && layer < x.dim(0).value() ? with_layer(b, x, layer, call.input(2)) : Value();
}

Value simplify_pad(Builder&, const Call& call, const Type&) {
  return call.input(1).uniform() == 0.0 ? call.input(0) : Value();
}

Value simplify_split(Builder&, const Call& call, const Type&) { return call.input(0); }

Value simplify_expand(Builder& b, const Call& call, const Type& result) {
  const Value x = call.input(0);
  if (has_shape(x, result)) return x;
  const Node* inner = x.produced_by(Op::kExpand);
  if (inner && result.shape && call.input(1).elements() == result.shape)
    return b.expand(inner->input(0), call.input(1));
  return {};
}

Value simplify_logical_not(Builder&, const Call& call, const Type&) {
  const Node* inner = call.input(0).produced_by(Op::kNot);
  return inner ? inner->input(0) : Value();
}

Value simplify_reduction(Builder& b, const Call& call, const Type&) {
  const Op op = call.op;
  if (op != Op::kReduceSum && op != Op::kReduceMean && op != Op::kReduceMax && op != Op::kReduceMin &&
      op != Op::kReduceProd)
    return {};
  const auto axes = reduced_axes(call);
  const Value x = call.input(0);
  if (!axes || product(pick(x.shape(), *axes)) != 1) return {};
  return call.attrs.flag("keepdims", true) ? x : b.squeeze(x, *axes);
}

// The operand that an elementwise operator passes through, since the other is its neutral element.
Value beside_neutral_element(const Call& call) {
  static const std::unordered_map<Op::Id, double> neutral = {{Op::kAdd, 0}, {Op::kSub, 0}, {Op::kMul, 1},
                                                             {Op::kDiv, 1}, {Op::kPow, 1}, {Op::kAnd, 1},
                                                             {Op::kOr, 0},  {Op::kXor, 0}};
  if (call.inputs.size() == 1) return call.input(0);
  if ((call.op == Op::kMin || call.op == Op::kMax) && call.inputs == Values(2, call.input(0))) return call.input(0);
  if (call.op == Op::kWhere) {
    const auto condition = call.input(0).uniform();
    if (call.input(1) == call.input(2)) return call.input(1);
    return condition ? call.input(*condition != 0 ? 1 : 2) : Value();
  }
  if (call.op == Op::kAnd || call.op == Op::kOr) {
    if (call.input(0) == call.input(1)) return call.input(0);
    for (const Value x : call.inputs) {
      if (x.uniform() == 1 - neutral.at(call.op.id())) return x;
    }
  }
  const auto element = neutral.find(call.op.id());
  if (element == neutral.end()) return {};
  if (call.input(1).uniform() == element->second) return call.input(0);
  return is_commutative(call.op) && call.input(0).uniform() == element->second ? call.input(1) : Value();
}

Value before_broadcast(Builder& b, Value x) {
  if (const Node* expand = x.produced_by(Op::kExpand)) return expand->input(0);
  const Value plain = x.producer() && is_reshaping(x.producer()->op) ? x.producer()->input(0) : x;
  if (const Node* fill = plain.produced_by(Op::kConstantOfShape); fill && fill->attrs.has("value")) {
    return b.constant(fill->attrs.tensor("value").reshaped({}));
  }
  const Tensor* tensor = x.constant();
  return tensor && tensor->count() > 1 && (tensor->is_splat() || tensor->uniform()) ? b.constant(tensor->element(0))
                                                                                    : x;
}

// Leaves broadcasting to the operator, or to one Expand after it.
Value without_explicit_broadcasts(Builder& b, const Call& call, const Type& result) {
  Values operands;
  bool all_are_small = true;
  for (const Value x : call.inputs) {
    operands.push_back(before_broadcast(b, x));
    if (!operands.back().has_rank()) return {};
    all_are_small &= operands.back() != x || x.rank() == 0;
  }
  if (operands == call.inputs) return {};
  Dims dims;
  for (const Value x : operands) dims = broadcast(dims, x.shape());
  if (dims == *result.shape) return b.op(call.op, operands, call.attrs);
  if (!all_are_small || !b.can_compute(*result.shape)) return {};
  return b.broadcast_to(b.op(call.op, operands, call.attrs), *result.shape);
}

Value simplify_broadcasting(Builder& b, const Call& call, const Type& result) {
  if (const Value kept = beside_neutral_element(call)) {
    const auto scalar_or_kept = [&](Value x) { return x == kept || (x.has_rank() && x.rank() == 0); };
    if (has_shape(kept, result) || std::all_of(call.inputs.begin(), call.inputs.end(), scalar_or_kept)) return kept;
  }
  return result.shape ? without_explicit_broadcasts(b, call, result) : Value();
}

// Sizes are followed through slices, and not through a node with several results.
Values split_of_sizes(Builder& b, Value sizes, const Types& results) {
  Values parts;
  Dim start = 0;
  for (const Type& result : results) {
    parts.push_back(b.slice_axis(sizes, 0, start, start + result.shape->front()));
    start = start + result.shape->front();
  }
  return parts;
}

Rule find_rule(Op op) {
  static const std::unordered_map<Op::Id, Rule> rules = {
      {Op::kCast, simplify_cast},           {Op::kConcat, simplify_concat},   {Op::kExpand, simplify_expand},
      {Op::kIdentity, simplify_identity},   {Op::kNot, simplify_logical_not}, {Op::kPad, simplify_pad},
      {Op::kSlice, simplify_slice},         {Op::kSplit, simplify_split},     {Op::kTile, if_shape_is_kept},
      {Op::kTranspose, simplify_transpose}, {Op::kGather, simplify_gather},   {Op::kScatterND, simplify_scatter},
  };
  if (is_reshaping(op)) return simplify_reshaping;
  if (is_broadcasting(op)) return simplify_broadcasting;
  if (is_reduction(op)) return simplify_reduction;
  const auto rule = rules.find(op.id());
  return rule == rules.end() ? nullptr : rule->second;
}

}  // namespace

std::optional<Ints> constant_reshape_target(const Type& from, const Dims& to) {
  Ints target;
  for (size_t i = 0; i < to.size(); ++i) {
    const bool copied = from.shape && i < from.shape->size() && (*from.shape)[i] == to[i];
    if (to[i] == 0 && !copied) return std::nullopt;
    target.push_back(to[i].is_static() ? to[i].value() : copied ? 0 : -1);
  }
  // Beside a size of 0, -1 could be anything.
  const auto inferred = std::count(target.begin(), target.end(), -1);
  return inferred == 0 || (inferred == 1 && !contains(target, 0)) ? std::optional(target) : std::nullopt;
}

bool is_stack_of_layers(const Node& concat) {
  const auto is_one_layer = [&](Value x) { return x.has_rank() && x.dim(concat.attrs.integer("axis")) == 1; };
  return concat.inputs().size() <= kMostLayers && std::ranges::all_of(concat.inputs(), is_one_layer);
}

Value with_layer(Builder& b, Value stack, int64_t index, Value layer) {
  Values layers;
  for (int64_t i = 0; i < stack.dim(0).value(); ++i)
    layers.push_back(i == index ? layer : b.slice_axis(stack, 0, i, i + 1));
  return b.concat(layers, 0);
}

std::optional<int64_t> layer_taken_by(const Call& call, int64_t axis) {
  const Value x = call.input(0);
  if (call.op == Op::kSlice) {
    const auto axes = sliced_axes(call);
    const bool takes_one = axes && axes->size() == 1 && axes->front().axis == axis && axes->front().length == 1;
    return takes_one && axes->front().start.is_static() ? std::optional(axes->front().start.value()) : std::nullopt;
  }
  if (call.op != Op::kGather || normalize_axis(call.attrs.integer("axis", 0), x.rank()) != axis) return std::nullopt;
  const auto index =
      call.input(1).constant() && call.input(1).rank() == 0 ? call.input(1).constant_ints() : std::nullopt;
  const bool is_within = index && index->front() >= 0 && provably_less_equal(index->front() + 1, x.dim(axis));
  return is_within ? std::optional(index->front()) : std::nullopt;
}

std::optional<Values> simplify(Builder& b, const Call& call, const Types& results) {
  const auto is_short_vector = [](const Type& type) {
    return type.shape && type.shape->size() == 1 && type.shape->front().is_static();
  };
  if (call.op == Op::kSplit && call.input(0).elements() && std::ranges::all_of(results, is_short_vector))
    return split_of_sizes(b, call.input(0), results);
  if (results.size() != 1) return std::nullopt;
  const Type& result = results[0];
  const auto dims = result.shape ? static_values(*result.shape) : std::nullopt;
  if (dims && contains(*dims, 0) && result.is_defined()) return Values{b.constant(Tensor::zeros(result.dtype, *dims))};
  const Rule rule = find_rule(call.op);
  const Value simpler = rule ? rule(b, call, result) : Value();
  return simpler ? std::optional(Values{simpler}) : std::nullopt;
}

}  // namespace tensorferry
