#include "frontends/tensorflow/import/input_ranks.h"

#include <unordered_map>
#include <unordered_set>

namespace tensorferry::tf {
namespace {

constexpr int kAny = -1;

std::optional<int64_t> demanded_rank(const Node& node, size_t input) {
  static const std::unordered_map<std::string_view, Ints> ranks = {
      {"core.Case", {0}},
      {"tf.AudioSpectrogram", {2}},
      {"tf.AvgPool", {4}},
      {"tf.AvgPool3D", {5}},
      {"tf.Conv2D", {4, 4}},
      {"tf.Conv2DBackpropInput", {1, 4, 4}},
      {"tf.Conv3D", {5, 5}},
      {"tf.CropAndResize", {4, 2, 1, 1}},
      {"tf.DepthToSpace", {4}},
      {"tf.DepthwiseConv2dNative", {4, 4}},
      {"tf.ExtractImagePatches", {4}},
      {"tf.Fill", {1, 0}},
      {"tf.FusedBatchNorm", {4, 1, 1, 1, 1}},
      {"tf.LRN", {4}},
      {"tf.MatMul", {2, 2}},
      {"tf.MaxPool", {4}},
      {"tf.MaxPool3D", {5}},
      {"tf.NonMaxSuppressionV2", {2, 1, 0, 0}},
      {"tf.NonMaxSuppressionV3", {2, 1, 0, 0, 0}},
      {"tf.OneHot", {kAny, 0, 0, 0}},
      {"tf.Range", {0, 0, 0}},
      {"tf.Reshape", {kAny, 1}},
      {"tf.ResizeArea", {4, 1}},
      {"tf.ResizeBicubic", {4, 1}},
      {"tf.ResizeBilinear", {4, 1}},
      {"tf.ResizeNearestNeighbor", {4, 1}},
      {"tf.ReverseSequence", {kAny, 1}},
      {"tf.SoftmaxCrossEntropyWithLogits", {2}},
      {"tf.SpaceToDepth", {4}},
      {"tf.Tile", {kAny, 1}},
      {"tf.TopKV2", {kAny, 0}},
      {"tf.Unique", {1}},
  };
  // These take one entry for each axis as their second input.
  static const std::unordered_set<std::string_view> per_axis = {"tf.MirrorPad", "tf.Pad",  "tf.PadV2",
                                                                "tf.Slice",     "tf.Tile", "tf.Transpose"};
  if (input == 0 && per_axis.contains(node.op.name()) && node.optional_input(1) && node.input(1).constant() &&
      node.input(1).rank() > 0) {
    return node.input(1).dim(0).value();
  }
  if (input == 0 && node.op.name().starts_with("tf.FusedBatchNormV"))
    return node.attrs.text("data_format", "NHWC").size();
  if (node.op == Op::kSourceIf) return 0;
  const auto entry = ranks.find(node.op.name());
  if (entry == ranks.end() || input >= entry->second.size() || entry->second[input] == kAny) return std::nullopt;
  return entry->second[input];
}

// The rank above which the node's output has the rank of this input, if it follows that input at all.
std::optional<int64_t> passes_rank_above(const Node& node, size_t input) {
  static const std::unordered_set<std::string_view> keeping = {
      "Identity",   "tf.Abs",       "tf.BiasAdd", "tf.Cast",   "tf.ClipByValue", "tf.ConcatV2", "tf.Elu",
      "tf.Exp",     "tf.LeakyRelu", "tf.Log",     "tf.Neg",    "tf.Relu",        "tf.Relu6",    "tf.ReverseV2",
      "tf.Sigmoid", "tf.Softmax",   "tf.Sqrt",    "tf.Square", "tf.Tanh"};
  static const std::unordered_set<std::string_view> broadcasting = {
      "tf.Add", "tf.AddV2", "tf.Div", "tf.Maximum", "tf.Minimum", "tf.Mul", "tf.RealDiv", "tf.Sub"};
  if (keeping.contains(node.op.name())) {
    const bool is_data = input == 0 || (node.op.name() == "tf.ConcatV2" && input + 1 < node.inputs().size());
    return is_data ? std::optional<int64_t>(-1) : std::nullopt;
  }
  if (!broadcasting.contains(node.op.name()) || node.inputs().size() != 2) return std::nullopt;
  const Value other = node.input(1 - input);
  return other.constant() ? std::optional(other.rank()) : std::nullopt;
}

}  // namespace

std::optional<int64_t> rank_from_uses(Value input) {
  std::vector<std::pair<Value, int64_t>> pending = {{input, -1}};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const auto [value, floor] = pending.back();
    pending.pop_back();
    for (const Use& use : value.uses()) {
      const Node& node = *use.node;
      // What a branch demands need not hold when it is not taken.
      if (node.graph() != input.graph() || node.outputs().empty()) continue;
      if (node.op.name() == "tf.ToBool" && value.dtype() == DType::kBool) return 0;
      if (const auto rank = demanded_rank(node, use.index); rank && *rank > floor) return rank;
      const auto above = passes_rank_above(node, use.index);
      if (above && seen.insert(&node).second) pending.emplace_back(node.output(), std::max(floor, *above));
    }
  }
  return std::nullopt;
}

}  // namespace tensorferry::tf
