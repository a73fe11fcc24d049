#include "passes/near_convolutions.h"

#include "ops/operators.h"

namespace tensorferry {
namespace {

constexpr size_t kMostNeighbours = 12;

bool hands_image_on(Op op) {
  return has_trait(op, kUnary | kBroadcasts | kReshapes | kNormalizes) ||
         op.is(Op::kTranspose, Op::kClip, Op::kPRelu, Op::kPad, Op::kSlice, Op::kConcat, Op::kResize, Op::kDepthToSpace,
               Op::kSpaceToDepth);
}

}  // namespace

bool comes_from_window(Value x) {
  for (size_t step = 0; step < kMostNeighbours && x.producer(); ++step) {
    const Node& node = *x.producer();
    if (has_trait(node.op, kSlides)) return true;
    if (!hands_image_on(node.op)) return false;
    x = node.input(0);
  }
  return false;
}

bool goes_into_window(Value x) {
  Values reached = {x};
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const Use& use : sublist(reached[i].uses(), 0, kMostNeighbours)) {
      if (has_trait(use.node->op, kSlides) && use.index == 0) return true;
      if (hands_image_on(use.node->op) && reached.size() < kMostNeighbours) reached.push_back(use.node->output());
    }
  }
  return false;
}

}  // namespace tensorferry
