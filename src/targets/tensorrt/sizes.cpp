#include <unordered_set>

#include "ops/operators.h"
#include "targets/tensorrt/faults.h"

namespace tensorferry::tensorrt {
namespace {

// The arguments, and the results of real work, that cheap arithmetic makes a value of.
Values sources_of_size(Value size) {
  constexpr size_t kMostVisited = 256;
  Values sources;
  std::unordered_set<Value, ValueHash> visited;
  for (Values pending = {size}; !pending.empty() && visited.size() < kMostVisited;) {
    const Value x = pending.back();
    pending.pop_back();
    if (!x || x.constant() || !visited.insert(x).second) continue;
    const Node* node = x.producer();
    if (node && node->op.is(Op::kShape, Op::kSize)) continue;
    const bool is_cheap = node && (has_trait(node->op, kBroadcasts | kMoves | kReduces) ||
                                   node->op.is(Op::kAbs, Op::kCast, Op::kCeil, Op::kClip, Op::kConcat, Op::kFloor,
                                               Op::kNeg, Op::kNot, Op::kRelu, Op::kRound));
    if (is_cheap) {
      pending = concatenated(std::move(pending), node->inputs());
    } else {
      sources.push_back(x);
    }
  }
  return sources;
}

Values size_operands(const Node& node) {
  using enum Op::Id;
  if (node.op.is(kConstantOfShape, kRange)) return node.inputs();
  if (node.op == kLoop && node.outputs().size() + 2 > node.inputs().size()) return {node.inputs()[0]};
  if (node.op.is(kResize, kSlice)) return sublist(node.inputs(), 1);
  return node.op.is(kExpand, kPad, kReshape, kSplit, kTile, kTopK) ? sublist(node.inputs(), 1, 2) : Values();
}

}  // namespace

bool rests_on_data(Value integers) { return !sources_of_size(integers).empty(); }

bool has_late_size(const Node& node) {
  const auto is_late = [](Value x) {
    if (x.producer()) return false;
    const bool is_index = x.dtype() == DType::kI32 || x.dtype() == DType::kI64;
    return x.graph()->owner() || (!is_index && x.has_rank() && static_values(x.shape()));
  };
  return std::ranges::any_of(size_operands(node),
                             [&](Value size) { return std::ranges::any_of(sources_of_size(size), is_late); });
}

}  // namespace tensorferry::tensorrt
