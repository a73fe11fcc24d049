// Folds scales, biases and batch normalization into the weights of the layer before them.
#include <cmath>

#include "ops/operators.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

// y * scale + shift, as vectors with one element a channel, or one for all. Either may be null.
struct ChannelAffine {
  Value scale;
  Value shift;
};

bool is_finite(Value constant) {
  const Floats values = constant.constant()->floats();
  return std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); });
}

// The constant as a vector, if it varies only along `axis` of `y` and leaves the shape of `y` as it is.
Value channel_vector(Builder& b, Value constant, Value y, int64_t axis) {
  if (!constant.constant() || !y.has_rank() || constant.rank() > y.rank()) return {};
  const int64_t from_end = normalize_axis(axis, y.rank()) - y.rank();
  const int64_t count = constant.constant()->count();
  if (count != 1 && (constant.rank() < -from_end || constant.dim(from_end) != count || y.dim(axis) != count)) return {};
  return b.reshape(constant, {count});
}

// Scaling a large shared weight would store it twice, and scaling one of 16 bits would round it again.
bool can_scale(Value weights) {
  if (!weights.constant() || (weights.dtype() != DType::kF32 && weights.dtype() != DType::kF64)) return false;
  return weights.uses().size() == 1 || weights.constant()->count() <= kSmallTensor;
}

Value shifted_bias(Builder& b, Value bias, const ChannelAffine& affine) {
  if (bias && affine.scale) bias = b.mul(bias, affine.scale);
  return bias && affine.shift ? b.add(bias, affine.shift) : bias ? bias : affine.shift;
}

Rewrite into_convolution(Builder& b, const Node& conv, const ChannelAffine& affine) {
  Value weights = conv.input(1);
  const Dim channels = conv.output().dim(1);
  if (!channels.is_static() || (conv.optional_input(2) && !conv.input(2).constant())) return {};
  if (affine.scale) {
    if (!can_scale(weights)) return decline("the convolution's weights are shared, computed or not float32");
    const Value scale = b.broadcast_to(affine.scale, {channels});
    if (conv.op == Op::kConv) {
      weights = b.mul(weights, b.unsqueeze(scale, axis_range(1, weights.rank())));
    } else {
      // [inputs, outputs of a group, ...], where the inputs run through the groups.
      const int64_t groups = conv.attrs.integer("group", 1);
      const Value grouped = b.reshape(weights, {groups, floor_div(weights.dim(0), groups), weights.dim(1), -1});
      weights = b.reshape(b.mul(grouped, b.reshape(scale, {groups, 1, -1, 1})), weights.shape());
    }
    if (!weights.constant()) return decline("the weights are too large to scale");
  }
  const Value bias = shifted_bias(b, conv.optional_input(2), affine);
  return b.op(conv.op, {conv.input(0), weights, bias ? b.broadcast_to(bias, {channels}) : bias}, conv.attrs);
}

Rewrite into_batch_norm(Builder& b, const Node& norm, const ChannelAffine& affine) {
  if (!norm.input(1).constant() || !norm.input(2).constant() || norm.input(1).dtype() != norm.output().dtype())
    return {};
  Values inputs = norm.inputs();
  if (affine.scale) inputs[1] = b.mul(inputs[1], affine.scale);
  inputs[2] = shifted_bias(b, inputs[2], affine);
  return b.op(norm.op, inputs, norm.attrs);
}

// For MatMul, and for MatMul with a bias.
Rewrite into_matmul(Builder& b, const Node& last, const ChannelAffine& affine) {
  const Node* product = last.op == Op::kAdd ? inner_node(last.input(0), Op::kMatMul) : &last;
  if (!product || !product->input(1).has_rank() || product->input(1).rank() != 2) return {};
  const Value bias = product == &last ? Value() : channel_vector(b, last.input(1), product->output(), -1);
  if (product == &last ? !affine.scale : !bias) return {};
  if (affine.scale && !can_scale(product->input(1))) return {};
  const Value weights = affine.scale ? b.mul(product->input(1), affine.scale) : product->input(1);
  if (affine.scale && !weights.constant()) return decline("the weights are too large to scale");
  const Value y = b.matmul(product->input(0), weights);
  const Value new_bias = shifted_bias(b, bias, affine);
  return new_bias ? b.add(y, new_bias) : y;
}

Rewrite fold_into(Builder& b, const Node& layer, const ChannelAffine& affine) {
  if (affine.scale && !is_finite(affine.scale)) return decline("the scale is not finite");
  if (layer.op == Op::kConv || layer.op == Op::kConvTranspose) return into_convolution(b, layer, affine);
  if (layer.op == Op::kBatchNormalization || layer.op == Op::kInstanceNormalization)
    return into_batch_norm(b, layer, affine);
  return into_matmul(b, layer, affine);
}

// The layer that only `y`'s one user reads, and the axis of its channels.
std::optional<std::pair<const Node*, int64_t>> layer_before(Value y) {
  for (const Op::Id op :
       {Op::kConv, Op::kConvTranspose, Op::kBatchNormalization, Op::kInstanceNormalization, Op::kMatMul, Op::kAdd}) {
    const Node* layer = inner_node(y, op);
    if (!layer || layer->outputs().size() != 1 || !y.has_rank() || y.rank() == 0 || !is_float(y.dtype())) continue;
    return std::pair(layer, op == Op::kMatMul || op == Op::kAdd ? y.rank() - 1 : 1);
  }
  return std::nullopt;
}

Rewrite fold_arithmetic(Builder& b, const Node& root) {
  const auto layer = layer_before(root.input(0));
  const Value vector = layer ? channel_vector(b, root.input(1), root.input(0), layer->second) : Value();
  if (!vector) return {};
  if (root.op == Op::kMul || root.op == Op::kDiv)
    return fold_into(b, *layer->first, {root.op == Op::kMul ? vector : b.div(1, vector), {}});
  return fold_into(b, *layer->first, {{}, root.op == Op::kAdd ? vector : b.neg(vector)});
}

Rewrite fold_batch_norm(Builder& b, const Node& norm) {
  const auto layer = layer_before(norm.input(0));
  if (!layer || layer->second != 1 || norm.outputs().size() != 1) return {};
  for (size_t i = 1; i < 5; ++i) {
    if (!norm.input(i).constant() || norm.input(i).dtype() != norm.output().dtype())
      return decline("its statistics are computed");
  }
  const Value scale = b.div(norm.input(1), b.sqrt(b.add(norm.input(4), norm.attrs.real("epsilon", 1e-5))));
  return fold_into(b, *layer->first, {scale, b.sub(norm.input(2), b.mul(norm.input(3), scale))});
}

// Reshape(layer) + c => Reshape(layer + c), where the reshape splits the last axis and c follows it.
Rewrite move_before_reshape(Builder& b, const Node& root) {
  const Value y = root.input(0);
  const Value constant = root.input(1);
  const Node* reshape = y.producer();
  if (!constant.constant() || !reshape || !is_reshaping(reshape->op) || !inner_node(y, reshape->op) || !y.has_rank())
    return {};
  const Value flat = reshape->input(0);
  const auto layer = layer_before(flat);
  if (!layer || layer->second != flat.rank() - 1 || root.output().shape() != y.shape()) return {};
  if (layer->first->op == Op::kAdd && !layer->first->input(0).produced_by(Op::kMatMul)) return {};
  for (int64_t first = y.rank() - 1; first >= 0; --first) {
    const Dims tail = sublist(y.shape(), first);
    if (product(tail) != flat.dim(-1) || !flat.dim(-1).is_static()) continue;
    if (product(sublist(constant.shape(), 0, -std::ssize(tail))) != 1) return {};
    const Value plain = b.reshape(constant, sublist(constant.shape(), -std::ssize(tail)));
    const Value row = b.reshape(plain.constant()->count() == 1 ? plain : b.broadcast_to(plain, tail), {-1});
    Values inputs = reshape->inputs();
    inputs[0] = b.op(root.op, {flat, row});
    return b.assume(b.op(reshape->op, inputs, reshape->attrs), y.shape());
  }
  return {};
}

// `value` times `factor`, applied where a dense layer's weights can take it; null if only a new node could.
Value scaled_at_layer(Builder& b, Value value, double factor, int depth) {
  const Node* node = value.producer();
  if (!node || !inner_node(value, node->op)) return {};
  if (node->op == Op::kMatMul || node->op == Op::kAdd) {
    const Value scale = b.reshape(b.scalar(factor, value.dtype()), {1});
    const Values folded = into_matmul(b, *node, {scale, {}}).replacement;
    return folded.empty() ? Value() : folded[0];
  }
  if (depth == 0 || (node->op != Op::kTranspose && !is_reshaping(node->op))) return {};
  const Value inner = scaled_at_layer(b, node->input(0), factor, depth - 1);
  return inner ? b.assume(b.op(node->op, concatenated({inner}, sublist(node->inputs(), 1)), node->attrs), value.shape())
               : Value();
}

// The scale of attention scores goes into the layer that makes the queries or the keys.
Rewrite fold_through_product(Builder& b, const Node& root) {
  constexpr int kLongestChain = 3;
  const auto step = peel_once(root.output());
  const Node* product = step ? inner_node(step->base, Op::kMatMul) : nullptr;
  if (!product || product->input(0) == product->input(1)) return {};
  for (const size_t i : {0, 1}) {
    Values operands = product->inputs();
    operands[i] = scaled_at_layer(b, operands[i], step->scale, kLongestChain);
    if (operands[i]) return b.op(Op::kMatMul, operands);
  }
  return {};
}

// Flattening a transposed tensor for a dense layer: the rows of the weights can be reordered instead.
Rewrite reorder_dense_rows(Builder& b, const Node& product_node) {
  const Value flat = product_node.input(0);
  const Value weights = product_node.input(1);
  const Node* reshape = inner_node(flat, Op::kReshape);
  const Node* transpose = reshape ? inner_node(reshape->input(0), Op::kTranspose) : nullptr;
  if (!transpose || !weights.constant() || weights.uses().size() != 1 || weights.rank() != 2 || flat.rank() != 2)
    return {};
  const Ints& perm = transpose->attrs.ints("perm");
  const Dims features = sublist(transpose->output().shape(), 1);
  if (perm[0] != 0 || product(features) != weights.dim(0)) return {};
  Ints order = sublist(inverse_permutation(perm), 1);
  for (int64_t& axis : order) --axis;
  order.push_back(std::ssize(order));
  const Value reordered =
      b.reshape(b.transpose(b.reshape(weights, concatenated(features, {-1})), order), weights.shape());
  if (!reordered.constant()) return decline("the weights are too large to reorder");
  return b.matmul(b.reshape(transpose->input(0), {transpose->input(0).dim(0), weights.dim(0)}), reordered);
}

Rewrite absorb_affine(Builder& b, const Node& root) {
  const Node* norm = inner_node(root.input(0), Op::kLayerNormalization);
  if (!norm && root.op == Op::kMul) norm = inner_node(root.input(0), Op::kRMSNormalization);
  const Value constant = root.input(1);
  if (!norm || norm->outputs().size() != 1 || !constant.constant() || !norm->input(1).constant()) return {};
  const Dims& sizes = norm->input(1).shape();
  const Value bias = norm->optional_input(2);
  if (sizes.empty() || root.output().shape() != norm->output().shape() ||
      product(sublist(constant.shape(), 0, -std::ssize(sizes))) != 1 || (bias && !bias.constant()))
    return {};
  if (root.op == Op::kMul && !is_finite(constant)) return decline("the scale is not finite");
  const Value operand = b.broadcast_to(b.reshape(constant, sublist(constant.shape(), -std::ssize(sizes))), sizes);
  if (root.op == Op::kAdd)
    return b.op(norm->op, {norm->input(0), norm->input(1), bias ? b.add(bias, operand) : operand}, norm->attrs);
  return b.op(norm->op, {norm->input(0), b.mul(norm->input(1), operand), bias ? b.mul(bias, operand) : bias},
              norm->attrs);
}

}  // namespace

RewriteRules normalization_folding_rules() {
  return {{Op::kAdd, "folding into a normalization", absorb_affine},
          {Op::kMul, "folding into a normalization", absorb_affine}};
}

RewriteRules weight_folding_rules() {
  RewriteRules rules = {{Op::kBatchNormalization, "folding batch normalization", fold_batch_norm},
                        {Op::kMatMul, "folding a transpose into weights", reorder_dense_rows}};
  for (const Op::Id op : {Op::kMul, Op::kDiv}) rules.push_back({op, "folding a scale", fold_through_product});
  for (const Op::Id op : {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv}) {
    rules.push_back({op, "folding into weights", fold_arithmetic});
    rules.push_back({op, "moving a bias before a reshape", move_before_reshape});
  }
  return rules;
}

}  // namespace tensorferry
