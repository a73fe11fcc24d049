#include "passes/axis_factors.h"

#include "ops/infer.h"
#include "ops/operators.h"
#include "passes/matching.h"

namespace tensorferry {
namespace {

constexpr int kLongestMoves = 12;

// Factors that are neighbours in the source and in one axis of the result.
struct Piece {
  size_t axis;
  Axis factors;
  /// Among the source's factors. What the source lacks stays behind the piece in front of it.
  int64_t position;
  bool is_lacking;
};

std::vector<Piece> pieces_of(const Layout& wanted, const Axis& given) {
  std::vector<Piece> pieces;
  int64_t previous = -1;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (wanted[axis].empty()) pieces.push_back({axis, {}, previous, true});
    for (const int64_t factor : wanted[axis]) {
      const bool is_lacking = !contains(given, factor);
      const int64_t position = is_lacking ? previous : std::ranges::find(given, factor) - given.begin();
      const bool goes_on = !pieces.empty() && pieces.back().axis == axis && pieces.back().is_lacking == is_lacking &&
                           (is_lacking || position == previous + 1);
      if (!goes_on) pieces.push_back({axis, {}, position, is_lacking});
      pieces.back().factors.push_back(factor);
      previous = position;
    }
  }
  return pieces;
}

}  // namespace

bool reshapes_or_transposes(const Node& node) {
  return (is_reshaping(node.op) || node.op == Op::kTranspose) && node.input(0).has_rank() && node.output().has_rank();
}

int64_t AxisFactors::add(const Dim& size) {
  factors_.push_back({size});
  return std::ssize(factors_) - 1;
}

Layout AxisFactors::of_shape(const Dims& shape) {
  Layout layout;
  for (const Dim& size : shape) layout.push_back(size == 1 ? Axis() : Axis{add(size)});
  return layout;
}

Dim AxisFactors::size(const Axis& axis) const {
  Dim total = 1;
  for (const int64_t factor : axis) total = total * factors_[factor].size;
  return total;
}

Axis AxisFactors::finest(const Axis& axis) const {
  Axis leaves;
  for (Axis pending(axis.rbegin(), axis.rend()); !pending.empty();) {
    const Axis& parts = factors_[pending.back()].parts;
    if (parts.empty()) leaves.push_back(pending.back());
    pending.pop_back();
    pending.insert(pending.end(), parts.rbegin(), parts.rend());
  }
  return leaves;
}

Axis AxisFactors::flat(const Layout& layout) const {
  Axis all;
  for (const Axis& axis : layout) all = concatenated(std::move(all), axis);
  return finest(all);
}

std::optional<Layout> AxisFactors::reshaped(const Layout& layout, const Dims& shape) {
  Axis pending = flat(layout);
  std::ranges::reverse(pending);
  Layout result;
  for (Dim missing : shape) {
    Axis& axis = result.emplace_back();
    while (missing != 1) {
      if (pending.empty() || missing == 0) return std::nullopt;
      const int64_t factor = pending.back();
      const Dim whole = factors_[factor].size;
      pending.pop_back();
      if (whole == 0) return std::nullopt;
      if (const auto rest = exact_div(missing, whole)) {
        axis.push_back(factor);
        missing = *rest;
      } else if (const auto inner = exact_div(whole, missing)) {
        axis.push_back(add(missing));
        pending.push_back(add(*inner));
        factors_[factor].parts = {axis.back(), pending.back()};
        missing = 1;
      } else {
        return std::nullopt;
      }
    }
  }
  return pending.empty() ? std::optional(result) : std::nullopt;
}

std::optional<Layout> AxisFactors::after(const Node& move, const Layout& input) {
  if (move.op == Op::kTranspose) return pick(input, transpose_permutation(call_of(move)));
  return reshaped(input, move.output().shape());
}

Arranged AxisFactors::aligned(Value operand, const Layout& layout) {
  Layout own = sublist(layout, std::ssize(layout) - operand.rank());
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (operand.shape()[axis] == 1) own[axis].clear();
  }
  return {operand, own};
}

std::optional<Layout> AxisFactors::before(const Node& node, const Layout& output) {
  if (node.op == Op::kTranspose) return pick(output, inverse_permutation(transpose_permutation(call_of(node))));
  const Value x = node.input(0);
  for (size_t axis = 0; axis < output.size(); ++axis) {
    if (size(output[axis]) != node.output().shape()[axis]) return std::nullopt;
  }
  if (is_reshaping(node.op)) return reshaped(output, x.shape());
  Layout layout = sublist(output, std::ssize(output) - x.rank());
  for (size_t axis = 0; axis < layout.size(); ++axis) {
    const Dim& own = x.shape()[axis];
    const auto copies = own == 0 ? std::nullopt : exact_div(size(layout[axis]), own);
    const auto parted = copies ? reshaped({layout[axis]}, {*copies, own}) : std::nullopt;
    if (!parted) return std::nullopt;
    layout[axis] = parted->back();
  }
  return layout;
}

std::optional<Layout> AxisFactors::layout_of(Value value, const Arranged& known) {
  const Arranged source = source_of(known);
  std::vector<const Node*> moves;
  for (; value != known.value && value != source.value; value = value.producer()->input(0)) {
    const Node* node = value.producer();
    if (!node || moves.size() == kLongestMoves || !(reshapes_or_transposes(*node) || is_float_cast(*node)))
      return std::nullopt;
    moves.insert(moves.begin(), node);
  }
  std::optional<Layout> layout = value == known.value ? known.layout : source.layout;
  for (const Node* node : moves) {
    if (layout && node->op != Op::kCast) layout = after(*node, *layout);
  }
  return layout;
}

Arranged AxisFactors::source_of(Arranged x) {
  for (int step = 0; step < kLongestMoves && x.value.producer(); ++step) {
    const Node& node = *x.value.producer();
    const bool joins_copies = node.op == Op::kConcat && node.inputs() == Values(node.inputs().size(), node.input(0));
    const bool repeats = (node.op.is(Op::kExpand, Op::kTile) || joins_copies) && node.input(0).has_rank();
    const auto layout = repeats || reshapes_or_transposes(node) ? before(node, x.layout) : std::nullopt;
    if (!layout) break;
    x = {node.input(0), *layout};
  }
  return x;
}

Value AxisFactors::arranged(Builder& b, const Arranged& x, const Layout& layout, bool may_broadcast) const {
  const Axis given = flat(x.layout);
  Layout wanted;
  for (const Axis& axis : layout) {
    wanted.push_back(finest(axis));
    const bool has_none = std::ranges::none_of(wanted.back(), [&](int64_t factor) { return contains(given, factor); });
    if (may_broadcast && has_none) wanted.back().clear();
  }
  // An axis that stays whole keeps its own size, which may be another name for that of its factors.
  const auto size_of = [&](const Piece& piece) {
    for (size_t axis = 0; axis < x.layout.size() && !piece.is_lacking; ++axis) {
      if (finest(x.layout[axis]) == piece.factors) return x.value.shape()[axis];
    }
    return size(piece.factors);
  };
  const std::vector<Piece> pieces = pieces_of(wanted, given);
  Dims own, repeated, merged(layout.size(), 1);
  for (const Piece& piece : pieces) {
    repeated.push_back(size_of(piece));
    own.push_back(piece.is_lacking ? 1 : repeated.back());
    merged[piece.axis] = merged[piece.axis] * repeated.back();
  }
  // Ties are pieces that the source lacks, which follow the last factor of their neighbour.
  Ints order = axis_range(0, std::ssize(pieces));
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return std::pair(pieces[i].position, pieces[i].is_lacking); });
  const Value moved = b.transpose(reshaped_plainly(b, x.value, pick(own, order)), inverse_permutation(order));
  return reshaped_plainly(b, own == repeated ? moved : b.broadcast_to(moved, repeated), merged);
}

Value moved_at_once(Builder& b, Value x, const Dims& shape, const Ints& perm) {
  AxisFactors factors;
  const Layout own = factors.of_shape(x.shape());
  const auto parted = factors.reshaped(own, shape);
  if (!parted) return b.transpose(reshaped_plainly(b, x, shape), perm);
  return factors.arranged(b, factors.source_of({x, own}), pick(*parted, perm));
}

}  // namespace tensorferry
