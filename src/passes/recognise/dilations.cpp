// A convolution between SpaceToBatch and BatchToSpace is a dilated one.
#include "ops/infer.h"
#include "ops/operators.h"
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
  const Node* conv = last && sole_reader(last->input(0)) ? last->input(0).produced_by(Op::kConv) : nullptr;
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
  Dims whole = {blocked[spatial]};
  for (int64_t i = 0; i < spatial; ++i) whole.push_back(blocked[spatial + 1 + i] * block[i]);
  whole.push_back(blocked.back());
  Values inputs = conv->inputs();
  const Ints added_axes = axis_range(1, 1 + added);
  const Value unblocked = before_reshapes(spread->input(0));
  const Value image =
      unblocked.has_rank() && unblocked.shape() == whole ? unblocked : b.reshape(spread->input(0), whole);
  inputs[0] = b.transpose(b.unsqueeze(image, added_axes), to_channels_first(rank));
  const Value y = b.op(Op::kConv, inputs, attrs.with("dilations", concatenated(Ints(added, 1), *static_values(block))));
  return b.reshape(b.squeeze(b.transpose(y, to_channels_last(rank)), added_axes), root.output().shape());
}

// Transposes, and axes of size 1 that come and go.
struct Rearrangement {
  Value source;
  /// For each axis of the value that they give, the one of `source`, or -1 for a new one.
  Ints axes;

  explicit Rearrangement(Value value) : source(value), axes(axis_range(0, value.rank())) {
    constexpr int kMostSteps = 4;
    for (int step = 0; step < kMostSteps && source.producer(); ++step) {
      const auto earlier = axes_of_input(*source.producer());
      if (!earlier) break;
      for (int64_t& axis : axes) axis = axis < 0 ? axis : (*earlier)[axis];
      source = source.producer()->input(0);
    }
  }

  Value applied_to(Builder& b, Value x) const {
    Ints kept, added;
    for (int64_t i = 0; i < std::ssize(axes); ++i) axes[i] < 0 ? added.push_back(i) : kept.push_back(axes[i]);
    const Ints dropped = other_axes(kept, x.rank());
    const Ints order = other_axes(dropped, x.rank());
    for (int64_t& axis : kept) axis = std::ranges::find(order, axis) - order.begin();
    return b.unsqueeze(b.transpose(b.squeeze(x, dropped), kept), added);
  }

 private:
  static std::optional<Ints> axes_of_input(const Node& node) {
    if (node.op == Op::kTranspose) return transpose_permutation(call_of(node));
    if (!is_reshaping(node.op) || !node.input(0).has_rank()) return std::nullopt;
    const Dims& from = node.input(0).shape();
    Ints axes;
    int64_t next = 0;
    for (const Dim& size : node.output().shape()) {
      while (size != 1 && next < std::ssize(from) && from[next] == 1) ++next;
      const bool is_kept = next < std::ssize(from) && from[next] == size;
      if (!is_kept && size != 1) return std::nullopt;
      axes.push_back(is_kept ? next++ : -1);
    }
    return product(sublist(from, next)) == 1 ? std::optional(axes) : std::nullopt;
  }
};

// On images of unknown size, SpaceToBatch pads up to a multiple of the block, and BatchToSpace crops what came of that.
Rewrite drop_cropped_padding(Builder& b, const Node& slice) {
  const Rearrangement after(slice.input(0));
  const Node* conv = after.source.produced_by(Op::kConv);
  if (!conv) return {};
  const Rearrangement before(conv->input(0));
  const Node* pad = before.source.produced_by(Op::kPad);
  auto amounts = pad && !pad->input(1).constant() && !pad->optional_input(3) ? pad->input(1).elements() : std::nullopt;
  const auto cuts = amounts ? sliced_axes(call_of(slice)) : std::nullopt;
  if (!cuts || pad->attrs.text("mode", "constant") != "constant") return {};
  const Ints own_pads = conv->attrs.ints("pads", {});
  if (element_count(conv->attrs.ints("strides", {})) != 1 || own_pads != Ints(own_pads.size(), 0) ||
      conv->attrs.text("auto_pad", "").starts_with("SAME"))
    return decline("the convolution has strides or pads of its own");
  for (const SlicedAxis& cut : *cuts) {
    const int64_t axis = after.axes[cut.axis];
    const Dim dropped = slice.input(0).dim(cut.axis) - slice.output().dim(cut.axis);
    if (cut.step != 1 || cut.start != 0) return {};
    if (dropped == 0) continue;
    if (axis < 2 || before.axes[axis] < 0) return {};
    Dim& amount = (*amounts)[before.source.rank() + before.axes[axis]];
    amount = amount - dropped;
  }
  const auto needed = static_values(*amounts);
  if (!needed || *std::ranges::min_element(*needed) < 0) return decline("the crop does not undo the computed padding");
  const Value padded = b.op(Op::kPad, {pad->input(0), b.ints(*needed), pad->optional_input(2)}, pad->attrs);
  const Values inputs = concatenated({before.applied_to(b, padded)}, sublist(conv->inputs(), 1));
  return after.applied_to(b, b.op(Op::kConv, inputs, conv->attrs));
}

}  // namespace

RewriteRules dilation_rules() {
  return {{Op::kTranspose, "dilated convolution", dilate},
          {Op::kSlice, "padding that is cropped", drop_cropped_padding}};
}

}  // namespace tensorferry
