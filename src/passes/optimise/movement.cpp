// Shortens chains of operators that only move elements.
#include "ops/infer.h"
#include "ops/operators.h"
#include "ops/region_edges.h"
#include "passes/matching.h"
#include "passes/rules.h"
#include "recipes/indices.h"
#include "recipes/quantization.h"

namespace tensorferry {
namespace {

int64_t joined_axis(const Node& concat) { return normalize_axis(concat.attrs.integer("axis"), concat.output().rank()); }

bool merges_into_its_user(Value part) {
  const Node* inner = part.uses().size() == 1 && !part.elements() ? inner_node(part, Op::kConcat) : nullptr;
  return inner && part.sole_user()->op == Op::kConcat && joined_axis(*inner) == joined_axis(*part.sole_user());
}

// Only the last of a chain takes the others apart, so that each part is moved once.
Rewrite flatten_concats(Builder& b, const Node& concat) {
  if (merges_into_its_user(concat.output())) return {};
  Values parts;
  for (Values pending(concat.inputs().rbegin(), concat.inputs().rend()); !pending.empty();) {
    const Value part = pending.back();
    pending.pop_back();
    if (merges_into_its_user(part)) {
      pending.insert(pending.end(), part.producer()->inputs().rbegin(), part.producer()->inputs().rend());
    } else {
      parts.push_back(part);
    }
  }
  return parts.size() == concat.inputs().size() ? Rewrite() : b.concat(parts, joined_axis(concat));
}

Rewrite concat_of_split(Builder&, const Node& concat) {
  const Node* split = concat.input(0).produced_by(Op::kSplit);
  const bool undoes =
      split && split->outputs() == concat.inputs() && split->input(0).shape() == concat.output().shape();
  return undoes && normalize_axis(split->attrs.integer("axis", 0), concat.output().rank()) == joined_axis(concat)
             ? split->input(0)
             : Rewrite();
}

// Copies of one tensor along an axis of size 1, as in repeating pixels.
Rewrite concat_of_copies(Builder& b, const Node& concat) {
  const Value x = concat.input(0);
  if (concat.inputs().size() < 3 || concat.inputs() != Values(concat.inputs().size(), x)) return {};
  Ints repeats(x.rank(), 1);
  repeats[normalize_axis(concat.attrs.integer("axis"), x.rank())] = std::ssize(concat.inputs());
  return b.op(Op::kTile, {x, b.ints(repeats)});
}

// Stacking the slices of one tensor, each perhaps cast, takes them all at once.
Rewrite concat_of_gathers(Builder& b, const Node& concat) {
  const auto gather_of = [](Value part) {
    const Value plain = before_reshapes(part);
    return (plain.produced_by(Op::kCast) ? before_reshapes(plain.producer()->input(0)) : plain)
        .produced_by(Op::kGather);
  };
  const Node* first = gather_of(concat.input(0));
  if (!first || concat.output().elements()) return {};
  const Value x = first->input(0);
  const int64_t axis = normalize_axis(first->attrs.integer("axis", 0), x.rank());
  const Dims& shape = concat.output().shape();
  const int64_t joined = joined_axis(concat);
  Ints indices;
  for (const Value part : concat.inputs()) {
    const Node* gather = gather_of(part);
    const auto index = gather ? scalar_of(gather->input(1)) : std::nullopt;
    if (!index || gather->input(0) != x || gather->attrs != first->attrs || part.dim(joined) != 1) return {};
    indices.push_back(static_cast<int64_t>(*index));
  }
  const bool keeps_order = product(sublist(shape, 0, joined)) == product(sublist(x.shape(), 0, axis));
  if (!keeps_order && product(sublist(shape, 0, joined)) != 1) return {};
  const bool takes_all = x.dim(axis) == std::ssize(indices) && indices == axis_range(0, std::ssize(indices));
  Value taken = takes_all ? x : b.gather(x, b.ints(indices), axis);
  if (!keeps_order) taken = b.transpose(taken, concatenated({axis}, other_axes({axis}, x.rank())));
  const Value stacked = reshaped_plainly(b, taken, shape);
  // Computing a new shape would cost more nodes than it saves.
  if (const Node* reshape = stacked.produced_by(Op::kReshape); reshape && !reshape->input(1).constant()) return {};
  return b.cast(stacked, concat.output().dtype());
}

Rewrite merge_slices(Builder& b, const Node& outer) {
  const Node* inner = outer.input(0).produced_by(Op::kSlice);
  const auto first = inner ? sliced_axes(call_of(*inner)) : std::nullopt;
  const auto second = first ? sliced_axes(call_of(outer)) : std::nullopt;
  if (!second) return {};
  if (const Ints axes = reversed_axes(*inner); !axes.empty() && axes == reversed_axes(outer)) return inner->input(0);
  if (!inner_node(outer.input(0), Op::kSlice)) return {};
  Ints axes;
  for (const SlicedAxis& axis : concatenated(*first, *second)) {
    if (contains(axes, axis.axis)) return {};
    axes.push_back(axis.axis);
  }
  Values operands = {inner->input(0), {}, {}, b.ints(axes), {}};
  for (const size_t i : {1, 2, 4}) {
    const auto list = [&](const Node& slice, size_t count) {
      return slice.optional_input(i) ? b.cast(slice.input(i), DType::kI64) : b.ints(Ints(count, 1));
    };
    operands[i] = b.concat({list(*inner, first->size()), list(outer, second->size())}, 0);
    if (!operands[i].constant()) return {};
  }
  return b.op(Op::kSlice, operands);
}

// Squeeze(Slice(x, i : i + 1)) is one Gather.
Rewrite index_by_gather(Builder& b, const Node& squeeze) {
  const Node* slice = inner_node(squeeze.input(0), Op::kSlice);
  const auto axes = slice ? sliced_axes(call_of(*slice)) : std::nullopt;
  if (!axes || axes->size() != 1 || squeeze.output().elements()) return {};
  const SlicedAxis& taken = axes->front();
  const Value x = slice->input(0);
  if (taken.length != 1 || !taken.start.is_static() ||
      squeeze.output().shape() != pick(x.shape(), other_axes({taken.axis}, x.rank())))
    return {};
  return b.gather(x, taken.start.value(), taken.axis);
}

Rewrite keep_gathered_axis(Builder& b, const Node& unsqueeze) {
  const Node* gather = inner_node(unsqueeze.input(0), Op::kGather);
  if (!gather || !gather->input(1).constant() || gather->input(1).rank() != 0 || unsqueeze.output().elements())
    return {};
  Dims kept = gather->input(0).shape();
  kept[normalize_axis(gather->attrs.integer("axis", 0), std::ssize(kept))] = 1;
  if (unsqueeze.output().shape() != kept) return {};
  return b.op(Op::kGather, {gather->input(0), b.reshape(gather->input(1), {1})}, gather->attrs);
}

Rewrite simplify_gather(Builder& b, const Node& gather) {
  const Value x = gather.input(0);
  const Value indices = gather.input(1);
  if (const Node* cast = indices.produced_by(Op::kCast); cast && !indices.elements()) {
    const Value given = cast->input(0);
    // A loop's trip number fits any index type.
    if (given.dtype() == DType::kI32 || is_trip_number(given)) return b.op(Op::kGather, {x, given}, gather.attrs);
  }
  return counts_up_to(indices) == x.dim(gather.attrs.integer("axis", 0)) ? x : Rewrite();
}

// JAX takes every second element with a gather.
Rewrite progression_as_slice(Builder& b, const Node& gather) {
  const Value x = gather.input(0);
  const int64_t axis = normalize_axis(gather.attrs.integer("axis", 0), x.rank());
  const bool is_short_list =
      gather.input(1).constant() && gather.input(1).rank() == 1 && gather.input(1).constant()->count() <= kSmallTensor;
  const Ints indices = is_short_list && !gather.output().elements() ? *gather.input(1).constant_ints() : Ints();
  const auto is_within = [&](int64_t index) {
    return index >= 0 && index < INT32_MAX && provably_less_equal(index + 1, x.dim(axis));
  };
  if (indices.size() < 2 || !std::ranges::all_of(indices, is_within) || indices[1] <= indices[0]) return {};
  const int64_t step = indices[1] - indices[0];
  const auto is_uneven = [&](int64_t index, int64_t next) { return next - index != step; };
  if (std::ranges::adjacent_find(indices, is_uneven) != indices.end()) return {};
  return b.slice(x, {axis}, {indices[0]}, {indices.back() + 1}, {step});
}

// Where(i < 0, i + size, i), as Keras's Embedding has it: Gather counts negative indices from the end itself.
Rewrite gather_from_the_end(Builder& b, const Node& gather) {
  const Node* where = gather.input(1).produced_by(Op::kWhere);
  const Node* negative = where ? where->input(0).produced_by(Op::kLess) : nullptr;
  const Node* sum = negative ? where->input(1).produced_by(Op::kAdd) : nullptr;
  if (!sum) return {};
  const Value given = where->input(2);
  const Dim& size = gather.input(0).dim(gather.attrs.integer("axis", 0));
  const bool wraps = negative->input(0) == given && scalar_of(negative->input(1)) == 0.0 && sum->input(0) == given &&
                     size.is_static() && scalar_of(sum->input(1)) == static_cast<double>(size.value());
  return wraps && given.shape() == where->output().shape() ? b.op(Op::kGather, {gather.input(0), given}, gather.attrs)
                                                           : Rewrite();
}

// Writing the only row leaves nothing of the tensor, as in a list that keeps the last output of a loop.
Rewrite scatter_of_only_row(Builder&, const Node& scatter) {
  const Value indices = scatter.input(1);
  const bool overwrites = scatter.attrs.text("reduction", "none") == "none" && scalar_of(indices) == 0.0 &&
                          indices.rank() == 2 && scatter.input(0).dim(0) == 1;
  return overwrites ? scatter.input(2) : Rewrite();
}

// `value` in the shape `to`, built from what was there before a reshape; null if it takes a reshape of its own.
Value without_reshape(Builder& b, Value value, const Dims& from, const Dims& to, int depth) {
  if (value.constant()) {
    if (value.rank() == 0) return value;
    const auto dropped = extra_unit_axes(from, to);
    return dropped ? b.squeeze(b.unsqueeze(value, axis_range(0, std::ssize(from) - value.rank())), *dropped) : Value();
  }
  if (value.shape() != from) return {};
  if (const Value source = before_reshapes(value); source.shape() == to) return source;
  const Node* node = value.producer();
  if (!node || depth == 0 || !inner_node(value, node->op)) return {};
  if (!is_unary_elementwise(node->op) && !is_broadcasting(node->op) && node->op != Op::kClip) return {};
  Values inputs = node->inputs();
  for (Value& input : inputs) {
    if (!input) continue;
    input = without_reshape(b, input, from, to, depth - 1);
    if (!input) return {};
  }
  return b.op(node->op, inputs, node->attrs);
}

// Reshape(f(Reshape(x))), where f does not care for the shape.
Rewrite reshape_around_elementwise(Builder& b, const Node& outer) {
  constexpr int kLongestChain = 4;
  if (outer.output().elements() || outer.input(0).constant()) return {};
  const Value plain = without_reshape(b, outer.input(0), outer.input(0).shape(), outer.output().shape(), kLongestChain);
  return plain ? plain : Rewrite();
}

Rewrite merge_reshapes(Builder& b, const Node& outer) {
  const Node* inner = outer.input(0).producer();
  if (!inner || !is_reshaping(inner->op) || outer.output().elements()) return {};
  const Value merged = reshaped_plainly(b, inner->input(0), outer.output().shape());
  const Node* node = merged.producer();
  // Computing a new shape would cost more nodes than it saves.
  return node && node->op == Op::kReshape && !node->input(1).constant() ? Rewrite() : merged;
}

// The builder folds nothing through DequantizeLinear, so that quantized weights stay small.
Rewrite move_into_quantized_weights(Builder& b, const Node& root) {
  const Node* dequantize = root.input(0).produced_by(Op::kDequantizeLinear);
  if (!dequantize || !dequantize->input(0).constant() || dequantize->attrs.integer("block_size", 0) != 0) return {};
  if (root.op == Op::kReshape && !root.input(1).constant()) return {};
  Attributes attrs = dequantize->attrs;
  const Value stored = dequantize->input(0);
  if (product(dequantize->input(1).shape()) != 1) {
    const int64_t axis = normalize_axis(attrs.integer("axis", 1), stored.rank());
    const Dims& shape = root.output().shape();
    int64_t moved = root.op == Op::kTranspose ? inverse_permutation(transpose_permutation(call_of(root)))[axis] : 0;
    const auto is_same_axis = [&] {
      return shape[moved] == stored.dim(axis) &&
             product(sublist(shape, 0, moved)) == product(sublist(stored.shape(), 0, axis));
    };
    while (root.op != Op::kTranspose && moved < std::ssize(shape) && !is_same_axis()) ++moved;
    if (moved == std::ssize(shape)) return {};
    attrs.set("axis", moved);
  }
  const Value moved = b.op(root.op, concatenated({stored}, sublist(root.inputs(), 1)), root.attrs);
  return b.op(Op::kDequantizeLinear, concatenated({moved}, sublist(dequantize->inputs(), 1)), attrs);
}

// Between the steps that repeat quantized elements, rounding changes nothing and hides what the steps do together.
Rewrite skip_rounding_of_copies(Builder&, const Node& dequantize) {
  constexpr int kMostMoves = 8;
  const auto repeats = [](const Node& node) { return node.op.is(Op::kTile, Op::kExpand); };
  const auto moves = [&](const Node* node) { return node && (repeats(*node) || is_reshaping(node->op)); };
  const Node* quantize = inner_node(dequantize.input(0), Op::kQuantizeLinear);
  const Node* user = dequantize.output().sole_user();
  if (!quantize || !moves(user) || sublist(quantize->inputs(), 1) != sublist(dequantize.inputs(), 1)) return {};
  bool is_repeated = repeats(*user);
  Value x = quantize->input(0);
  for (int i = 0; i < kMostMoves && moves(x.producer()); ++i, x = x.producer()->input(0))
    is_repeated |= repeats(*x.producer());
  const bool is_needless = is_repeated && dequantize.output().dtype() == x.dtype() && levels_kept_by(*quantize, x);
  return is_needless ? quantize->input(0) : Rewrite();
}

// Weights that are stored in 16 bits stay so.
Rewrite move_into_narrow_weights(Builder& b, const Node& root) {
  const Node* cast = inner_node(root.input(0), Op::kCast);
  if (!cast || !cast->input(0).constant()) return {};
  const Value moved = b.op(root.op, concatenated({cast->input(0)}, sublist(root.inputs(), 1)), root.attrs);
  return moved.constant() ? b.cast(moved, root.output().dtype()) : Rewrite();
}

}  // namespace

RewriteRules movement_rules() {
  RewriteRules rules = {
      {Op::kConcat, "restacking", concat_of_gathers},
      {Op::kConcat, "undoing a split", concat_of_split},
      {Op::kConcat, "repeating", concat_of_copies},
      {Op::kConcat, "merging concats", flatten_concats},
      {Op::kDequantizeLinear, "rounding copies", skip_rounding_of_copies},
      {Op::kGather, "simpler indices", simplify_gather},
      {Op::kScatterND, "overwriting the only row", scatter_of_only_row},
      {Op::kSlice, "merging slices", merge_slices},
      {Op::kSqueeze, "indexing", index_by_gather},
      {Op::kUnsqueeze, "keeping a gathered axis", keep_gathered_axis},
      {Op::kGather, "indices from the end", gather_from_the_end},
      {Op::kGather, "even steps", progression_as_slice},
  };
  for (const Op::Id op : {Op::kReshape, Op::kSqueeze, Op::kUnsqueeze, Op::kTranspose}) {
    rules.push_back({op, "rearranging quantized weights", move_into_quantized_weights});
    rules.push_back({op, "rearranging narrow weights", move_into_narrow_weights});
    if (op == Op::kTranspose) continue;
    rules.push_back({op, "merging reshapes", merge_reshapes});
    rules.push_back({op, "reshapes around arithmetic", reshape_around_elementwise});
  }
  return rules;
}

}  // namespace tensorferry
