// Rotary embedding, from its arithmetic: on halves or on neighbours, part by part or on the whole with a swapped copy.
#include "ops/infer.h"
#include "ops/operators.h"
#include "passes/matching.h"
#include "passes/optimise/weight_relations.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

// The first or the second element of each pair along the last axis.
struct PairPart {
  Value whole;
  bool is_second;
  bool is_interleaved;
};

std::optional<PairPart> sliced_part(const Node& slice) {
  const auto axes = sliced_axes(call_of(slice));
  const Value x = slice.input(0);
  if (!axes || axes->size() != 1 || axes->front().axis != x.rank() - 1) return std::nullopt;
  const auto& [axis, start, length, step] = axes->front();
  if (2 * length != x.dim(-1) || (start != 0 && start != (step == 1 ? length : 1))) return std::nullopt;
  return step == 1 || step == 2 ? std::optional(PairPart{x, start != 0, step == 2}) : std::nullopt;
}

std::optional<PairPart> as_pair_part(Value value) {
  const Node* node = value.producer();
  if (!node || !value.has_rank() || value.rank() == 0 || !value.dim(-1).is_static()) return std::nullopt;
  if (is_float_cast(*node)) return as_pair_part(node->input(0));
  if (node->op == Op::kSlice) return sliced_part(*node);
  const bool halves =
      node->op == Op::kSplit && node->outputs().size() == 2 && 2 * value.dim(-1) == node->input(0).dim(-1);
  if (halves) return PairPart{node->input(0), value.index() == 1, false};
  // One of a last axis of two.
  const Node* pairs = node->op == Op::kGather ? node->input(0).produced_by(Op::kReshape) : nullptr;
  const double index = pairs && node->input(1).rank() == 0 ? scalar_of(node->input(1)).value_or(-1) : -1;
  const Dims joined = concatenated(sublist(value.shape(), 0, -1), {2 * value.dim(-1)});
  if ((index != 0.0 && index != 1.0) || node->input(0).shape() != concatenated(value.shape(), {2}) ||
      normalize_axis(node->attrs.integer("axis", 0), value.rank() + 1) != value.rank())
    return std::nullopt;
  const Value whole = pairs->input(0);
  return whole.shape() == joined ? std::optional(PairPart{whole, index == 1.0, true}) : std::nullopt;
}

// Two parts that are joined to pairs again.
struct Pairs {
  Value first, second;
  bool is_interleaved;
};

std::optional<Pairs> as_pairs(Value value) {
  const Node* concat = before_reshapes(value).produced_by(Op::kConcat);
  if (!concat || concat->inputs().size() != 2 || value.rank() == 0) return std::nullopt;
  const Dims& parted = concat->output().shape();
  const Dims part = concatenated(sublist(value.shape(), 0, -1), {floor_div(value.dim(-1), 2)});
  const Dim inner = product(sublist(parted, normalize_axis(concat->attrs.integer("axis"), std::ssize(parted))));
  const auto plain = [&](Value x) { return x.shape() == part ? x : before_reshapes(x); };
  const Pairs pairs{plain(concat->input(0)), plain(concat->input(1)), inner != value.dim(-1)};
  const bool fits = pairs.first.shape() == part && pairs.second.shape() == part;
  return fits && (inner == value.dim(-1) || inner == 2) ? std::optional(pairs) : std::nullopt;
}

// part * table, with the part of the one or the other element of the pairs.
struct RotatedTerm {
  PairPart part;
  Value table;
};

std::optional<RotatedTerm> as_rotated_term(Value value) {
  const Node* product = inner_node(value, Op::kMul);
  if (!product) return std::nullopt;
  for (const auto& [x, table] : both_orders(*product)) {
    const auto part = x.shape() == value.shape() ? as_pair_part(x) : std::nullopt;
    if (part && table.rank() > 0 && table.dim(-1) == x.dim(-1)) return RotatedTerm{*part, table};
  }
  return std::nullopt;
}

bool are_same_table(Value x, Value y) {
  return x == y || (x.constant() && y.constant() && identical(x.type(), y.type()) &&
                    RelationFinder(*x.constant()).equals(*y.constant()));
}

Value rotary(Builder& b, Value x, Value cosines, Value sines, bool is_interleaved) {
  return b.op(Op::kCoreRotary, {b.cast(x, cosines.dtype()), cosines, sines}, {{"interleaved", is_interleaved}});
}

// (first * cos - second * sin, second * cos + first * sin)
Rewrite rotation_by_parts(Builder& b, const Node& root) {
  const auto pairs = is_float(root.output().dtype()) ? as_pairs(root.output()) : std::nullopt;
  if (!pairs) return {};
  const Node* difference = before_float_casts(pairs->first).produced_by(Op::kSub);
  const Node* sum = before_float_casts(pairs->second).produced_by(Op::kAdd);
  const auto kept = difference && sum ? as_rotated_term(difference->input(0)) : std::nullopt;
  const auto taken = kept ? as_rotated_term(difference->input(1)) : std::nullopt;
  if (!taken || kept->part.is_interleaved != pairs->is_interleaved) return {};
  const auto is_term = [&](const std::optional<RotatedTerm>& term, bool is_second, Value table) {
    return term && term->part.whole == kept->part.whole && term->part.is_interleaved == pairs->is_interleaved &&
           term->part.is_second == is_second && are_same_table(term->table, table);
  };
  for (const auto& [own, other] : both_orders(*sum)) {
    if (!kept->part.is_second && is_term(taken, true, taken->table) &&
        is_term(as_rotated_term(own), true, kept->table) && is_term(as_rotated_term(other), false, taken->table)) {
      const Value y = rotary(b, kept->part.whole, kept->table, taken->table, pairs->is_interleaved);
      return b.cast(y, root.output().dtype());
    }
  }
  return decline("its four products are not those of a rotation");
}

bool picks_rows(const Node& node) {
  return node.op == Op::kGather &&
         normalize_axis(node.attrs.integer("axis", 0), node.input(0).rank()) < node.input(0).rank() - 1;
}

// Columns of what is looked up in a table of sines and cosines, as a look-up in those columns; else null.
Value from_own_table(Builder& b, const Node& slice) {
  const Node* gather = slice.op == Op::kSlice ? slice.input(0).producer() : nullptr;
  const auto axes =
      gather && picks_rows(*gather) && gather->input(0).constant() ? sliced_axes(call_of(slice)) : std::nullopt;
  if (!axes || axes->size() != 1 || axes->front().axis != slice.output().rank() - 1 || axes->front().step != 1)
    return {};
  const Value columns =
      b.slice_axis(gather->input(0), -1, axes->front().start, axes->front().start + axes->front().length);
  return b.op(Op::kGather, {columns, gather->input(1)}, gather->attrs);
}

// A table with one entry for each pair, if both elements of a pair provably have the same; else null.
Value once_for_each_pair(Builder& b, Value table, bool is_interleaved, int depth = 8) {
  if (depth == 0 || table.rank() == 0 || !table.dim(-1).is_static()) return {};
  const Dim half = floor_div(table.dim(-1), 2);
  if (table.constant()) {
    const auto part = [&](int64_t which) {
      return is_interleaved ? b.slice(table, {-1}, {which}, {INT64_MAX}, {2})
                            : b.slice_axis(table, -1, which * half, (which + 1) * half);
    };
    return are_same_table(part(0), part(1)) ? part(0) : Value();
  }
  if (const auto pairs = as_pairs(table); pairs && pairs->is_interleaved == is_interleaved)
    return pairs->first == pairs->second ? pairs->first : Value();
  const Node* node = table.producer();
  if (!node || !node->optional_input(0) || !node->input(0).has_rank() || node->input(0).rank() == 0) return {};
  const Value x = node->input(0);
  const Dims halved = concatenated(sublist(table.shape(), 0, -1), {half});
  if (const Node* repeat = before_reshapes(table).produced_by(Op::kExpand);
      repeat && is_interleaved && repeat->output().shape() == concatenated(halved, {2}) &&
      repeat->input(0).shape() == concatenated(halved, {1})) {
    return b.squeeze(repeat->input(0), {-1});
  }
  if (const Value own = from_own_table(b, *node)) return once_for_each_pair(b, own, is_interleaved, depth - 1);
  if (x.dim(-1) != table.dim(-1)) return {};
  const bool is_pointwise = is_unary_elementwise(node->op) || (peel_once(table) && !x.constant());
  const bool takes_shape = is_reshaping(node->op) || node->op == Op::kExpand;
  const Value inner =
      picks_rows(*node) || is_pointwise || takes_shape ? once_for_each_pair(b, x, is_interleaved, depth - 1) : Value();
  if (!inner) return {};
  if (!takes_shape) return b.op(node->op, concatenated({inner}, sublist(node->inputs(), 1)), node->attrs);
  return node->op == Op::kExpand ? b.broadcast_to(inner, halved) : reshaped_plainly(b, inner, halved);
}

// The whole, if the value is (-second, first) of its pairs.
std::optional<PairPart> as_quarter_turn(Value value) {
  const auto pairs = as_pairs(before_float_casts(value));
  const Node* negation = pairs ? pairs->first.produced_by(Op::kNeg) : nullptr;
  const auto second = negation ? as_pair_part(negation->input(0)) : std::nullopt;
  const auto first = second ? as_pair_part(pairs->second) : std::nullopt;
  const bool turns = first && first->whole == second->whole && !first->is_second && second->is_second &&
                     first->is_interleaved == pairs->is_interleaved && second->is_interleaved == pairs->is_interleaved;
  return turns ? first : std::nullopt;
}

// x * cos + quarter_turn(x) * sin
Rewrite rotation_of_whole(Builder& b, const Node& sum) {
  const Node* left = inner_node(sum.input(0), Op::kMul);
  const Node* right = inner_node(sum.input(1), Op::kMul);
  if (!left || !right || !is_float(sum.output().dtype())) return {};
  for (const auto& [straight, turned] : {std::pair(left, right), std::pair(right, left)}) {
    for (const auto& [swapped, sines] : both_orders(*turned)) {
      const auto turn = as_quarter_turn(swapped);
      for (const auto& [x, cosines] : both_orders(*straight)) {
        if (!turn || before_float_casts(x) != before_float_casts(turn->whole) || x.shape() != sum.output().shape())
          continue;
        const auto halved = [&](Value table) {
          const bool is_whole = table.rank() > 0 && table.dim(-1) == turn->whole.dim(-1);
          return is_whole ? once_for_each_pair(b, table, turn->is_interleaved) : Value();
        };
        const Values tables = {halved(cosines), halved(sines)};
        if (!tables[0] || !tables[1]) return decline("the two elements of a pair may turn by different angles");
        return rotary(b, x, tables[0], tables[1], turn->is_interleaved);
      }
    }
  }
  return {};
}

}  // namespace

RewriteRules rotary_rules() {
  return {{Op::kAdd, "rotation of the whole", rotation_of_whole},
          {Op::kConcat, "rotation by parts", rotation_by_parts},
          {Op::kReshape, "rotation by parts", rotation_by_parts}};
}

}  // namespace tensorferry
