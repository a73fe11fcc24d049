// A convolution between SpaceToBatch and BatchToSpace is a dilated one.
#include "passes/matching.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

// From [batch, rows, block, columns, block, channels] to [block, block, batch, rows, columns, channels].
Ints blocks_to_front(int64_t spatial) {
  Ints perm;
  for (int64_t i = 0; i < spatial; ++i) perm.push_back(2 * i + 2);
  perm.push_back(0);
  for (int64_t i = 0; i < spatial; ++i) perm.push_back(2 * i + 1);
  perm.push_back(2 * spatial + 1);
  return perm;
}

const Node* transposed_by(Value value, const Ints& perm) {
  const Node* node = value.produced_by(Op::kTranspose);
  return node && node->attrs.ints("perm", {}) == perm ? node : nullptr;
}

Rewrite dilate(Builder& b, const Node& root) {
  const int64_t spatial = std::ssize(root.attrs.ints("perm", {})) / 2 - 1;
  if (spatial < 1 || !transposed_by(root.output(), inverse_permutation(blocks_to_front(spatial)))) return {};
  const Value result = before_reshapes(root.input(0));
  if (!result.has_rank() || result.rank() < 3) return {};
  const int64_t rank = result.rank();
  const Node* last = transposed_by(result, to_channels_last(rank));
  const Node* conv = last ? inner_node(last->input(0), Op::kConv) : nullptr;
  const Node* first = conv ? transposed_by(conv->input(0), to_channels_first(rank)) : nullptr;
  const Node* spread = first ? transposed_by(before_reshapes(first->input(0)), blocks_to_front(spatial)) : nullptr;
  if (!spread) return {};
  const Attributes& attrs = conv->attrs;
  const Ints pads = attrs.ints("pads", {});
  if (element_count(concatenated(attrs.ints("strides", {}), attrs.ints("dilations", {}))) != 1 ||
      pads != Ints(pads.size(), 0) || attrs.text("auto_pad", "").starts_with("SAME")) {
    return decline("the convolution has strides, dilations or pads of its own");
  }
  // A 1-D convolution has an axis of size 1 in front.
  const int64_t added = rank - 2 - spatial;
  const Dims& blocked = spread->output().shape();
  const Dims block = sublist(blocked, 0, spatial);
  const auto fits = [&](const Dims& shape, const Dims& with_blocks) {
    const Dims head = concatenated({product(sublist(with_blocks, 0, spatial + 1))}, Dims(added, 1));
    return shape == concatenated(head, sublist(with_blocks, spatial + 1)) && sublist(with_blocks, 0, spatial) == block;
  };
  if (added < 0 || !static_values(block) || !fits(first->input(0).shape(), blocked) ||
      !fits(result.shape(), root.input(0).shape())) {
    return decline("the blocks before and after the convolution differ");
  }
  Dims whole = concatenated({blocked[spatial]}, Dims(added, 1));
  for (int64_t i = 0; i < spatial; ++i) whole.push_back(blocked[spatial + 1 + i] * block[i]);
  whole.push_back(blocked.back());
  Values inputs = conv->inputs();
  inputs[0] = b.transpose(b.reshape(spread->input(0), whole), to_channels_first(rank));
  const Value y = b.op(Op::kConv, inputs, attrs.with("dilations", concatenated(Ints(added, 1), *static_values(block))));
  return b.reshape(b.transpose(y, to_channels_last(rank)), root.output().shape());
}

}  // namespace

RewriteRules dilation_rules() { return {{Op::kTranspose, "dilated convolution", dilate}}; }

}  // namespace tensorferry
