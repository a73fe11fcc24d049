#include <cmath>

#include "frontends/keras/lowerings/operations.h"

namespace tensorferry::keras {
namespace {

Value both(Builder& b, Value first, Value second) {
  return first && second ? b.logical_and(first, second) : first ? first : second;
}

// [queries, keys]: how far each key lies before each query.
Value distances(Builder& b, const Dim& queries, const Dim& keys) {
  return b.sub(tf::positions(b, queries, 1), b.iota(keys));
}

// A query that may see nothing is spread evenly, where Keras 3's Softmax layer gives zeros.
Value spreading_softmax(Builder& b, Value scores, Value mask, const Ints& axes) {
  return softmax(b, mask ? b.where(mask, scores, -0.7 * largest_finite(scores.dtype())) : scores, axes);
}

class MultiHead {
 public:
  MultiHead(Builder& b, LayerCall& call) : b_(b), call_(call) {}

  Values lower() {
    const Value query = input(query_);
    const Value q = project(query, "query");
    const Value k = project(input(key_), "key");
    const Value v = project(input(value_), "value");
    axes_ = attention_axes(query.rank());
    batch_ = other_axes(concatenated(axes_, {query.rank()}), q.rank());
    const Dims leading = pick(q.shape(), batch_);
    const int64_t repeats = floor_div(q.dim(-2), k.dim(-2)).value();
    const auto rows = [&](Value x, int64_t copies) { return as_rows(repeat_elements(b_, x, x.rank() - 2, copies)); };
    const Value scaled = b_.mul(rows(q, 1), 1 / std::sqrt(static_cast<double>(q.dim(-1).value())));
    const Value products =
        b_.matmul(scaled, tf::swap_axes(b_, rows(k, repeats), std::ssize(batch_), std::ssize(batch_) + 1));
    const Dims queries = concatenated(leading, pick(q.shape(), axes_));
    const Value scores = weigh(b_.reshape(products, concatenated(queries, pick(k.shape(), axes_))));
    const Value mixed = b_.matmul(b_.reshape(scores, products.shape()), rows(v, repeats));
    Value y = b_.transpose(b_.reshape(mixed, concatenated(queries, {v.dim(-1)})), inverse_permutation(row_order()));
    if (call_.stored_weight("gate/kernel")) y = b_.mul(y, b_.op(Op::kSigmoid, {project(query, "gate")}));
    call_.output_masks = {call_.mask_of(query_)};
    return {project(y, "output", 2), scores};
  }

 private:
  Value input(const Json& argument) const { return b_.cast(call_.cast_tensor(argument), dtype()); }
  DType dtype() const { return call_.cast_tensor(query_).dtype(); }

  // Keras 3's fused attention, which runs over the steps whatever the axes are.
  bool is_fused() const {
    constexpr Version kFirstThatFuses = 307;
    return call_.version >= kFirstThatFuses && input(query_).rank() == 3 && call_.config["dropout"].real(0) == 0 &&
           !call_.argument(kByName, {"return_attention_scores"}).flag();
  }

  // Before Keras 3.12 a negative axis counts on the projected tensor, which has one more for the heads.
  Ints attention_axes(int64_t rank) const {
    constexpr Version kFirstThatCountsOnInput = 312;
    const Json& given = call_.config["attention_axes"];
    if (given.is_null() || is_fused()) return axis_range(1, rank - 1);
    Ints axes = normalize_axes(given.ints(), call_.version < kFirstThatCountsOnInput ? rank + 1 : rank);
    if (contains(axes, rank)) refuse("it attends over the features of its heads");
    return axes;
  }

  // Contracts the last `inner` axes with the first ones of the kernel.
  Value project(Value x, const std::string& part, int64_t inner = 1) const {
    const Value kernel = b_.cast(call_.stored_weight(part + "/kernel"), dtype());
    const Dims outer = sublist(x.shape(), 0, -inner);
    const Dims features = sublist(kernel.shape(), inner);
    const Dim size = product(sublist(kernel.shape(), 0, inner));
    Value y = b_.matmul(b_.reshape(x, concatenated(outer, {size})), b_.reshape(kernel, {size, product(features)}));
    if (const Value bias = call_.stored_weight(part + "/bias")) y = b_.add(y, tf::flatten(b_, b_.cast(bias, dtype())));
    return b_.reshape(y, concatenated(outer, features));
  }

  Ints row_order() const { return concatenated(concatenated(batch_, axes_), {std::ssize(batch_) + std::ssize(axes_)}); }

  // [batch axes..., heads, positions, features]
  Value as_rows(Value x) const {
    return b_.reshape(b_.transpose(x, row_order()),
                      concatenated(pick(x.shape(), batch_), {product(pick(x.shape(), axes_)), x.dim(-1)}));
  }

  Value mask_for(const Json& argument, size_t position, std::string_view name, int64_t axis) const {
    const Value given = call_.version >= kKeras3 ? call_.tensor(call_.argument(position, {name})) : Value();
    const Value mask = given ? b_.cast(given, DType::kBool) : call_.mask_of(argument);
    return mask ? b_.unsqueeze(mask, {axis}) : mask;
  }

  Value attention_mask() const {
    Value mask = both(b_, both(b_, mask_for(query_, 3, "query_mask", -1), mask_for(value_, 4, "value_mask", -2)),
                      call_.version >= kKeras3 && &key_ == &value_ && !call_.argument(5, {"key_mask"}).has("tensor")
                          ? Value()
                          : mask_for(key_, 5, "key_mask", -2));
    const auto offsets = [&] { return b_.unsqueeze(distances(b_, input(query_).dim(1), input(value_).dim(1)), {0}); };
    if (call_.argument(kByName, {"use_causal_mask"}).flag()) mask = both(b_, mask, b_.greater_equal(offsets(), 0));
    if (const Json& window = call_.config["sliding_window"]; !window.is_null())
      mask = both(b_, mask, b_.less(b_.abs(offsets()), window.integer()));
    const Json& given = call_.argument(call_.version >= kKeras3 ? 6 : 3, {"attention_mask"});
    return given.is_null() ? mask : both(b_, mask, b_.cast(call_.cast_tensor(given), DType::kBool));
  }

  Value weigh(Value scores) const {
    const int64_t count = std::ssize(axes_);
    const Ints key_axes = axis_range(-count, 0);
    Value mask = attention_mask();
    while (mask && mask.rank() < scores.rank()) mask = b_.unsqueeze(mask, {std::max(-2 * count - 1, -mask.rank() - 1)});
    if (is_fused() || call_.config["softmax_robust_masking"].flag())
      return spreading_softmax(b_, scores, mask, key_axes);
    return masked_softmax(b_, scores, mask, key_axes, call_.version);
  }

  Builder& b_;
  LayerCall& call_;
  const Json& query_ = call_.argument(0, {"query"});
  const Json& value_ = call_.argument(1, {"value"});
  const Json& key_ = call_.argument(2, {"key"}).or_else(value_);
  /// Of the projected tensors: the axes that attention runs over, and the others but for the features.
  Ints axes_, batch_;
};

Values multi_head(Builder& b, LayerCall& call) { return MultiHead(b, call).lower(); }

Value pair_scores(Builder& b, const LayerCall& call, Value query, Value key) {
  const Value scale = call.optional_weight("scale");
  const auto scaled = [&](Value x) { return scale ? b.mul(x, scale) : x; };
  const bool is_additive = call.class_name == "AdditiveAttention";
  if (!is_additive && !call.config["score_mode"].is("concat"))
    return scaled(b.matmul(query, tf::swap_axes(b, key, key.rank() - 2, key.rank() - 1)));
  const Value sums = b.add(b.unsqueeze(query, {-2}), b.unsqueeze(key, {-3}));
  if (is_additive) return b.reduce(Op::kReduceSum, scaled(b.op(Op::kTanh, {sums})), {-1});
  return b.mul(b.reduce(Op::kReduceSum, b.op(Op::kTanh, {scaled(sums)}), {-1}), call.weight("concat_score_weight"));
}

Values single_head(Builder& b, LayerCall& call) {
  constexpr Version kFirstWithZeros = 316;
  const Values inputs = call.inputs();
  if (inputs.size() < 2) refuse("it does not have a query and a value");
  const Value scores = pair_scores(b, call, inputs[0], inputs.back());
  Value mask = call.masks()[1] ? b.unsqueeze(call.masks()[1], {-2}) : Value();
  if (call.argument(kByName, {"use_causal_mask", "causal"}).flag())
    mask = both(b, mask, b.greater_equal(distances(b, scores.dim(-2), scores.dim(-1)), 0));
  const Value weights = masked_softmax(b, scores, mask, {-1}, call.version < kFirstWithZeros ? 0 : call.version);
  const Value y = b.matmul(weights, inputs[1]);
  call.keep_mask();
  return {call.mask() ? b.where(b.unsqueeze(call.mask(), {-1}), y, 0) : y, weights};
}

// The operands are [batch, steps, heads, features]. Keras's TensorFlow backend has no use for the soft cap.
Values dot_product_attention(Builder& b, LayerCall& call) {
  constexpr Version kFirstThatScales = 307;
  if (call.version < kFirstThatScales) refuse("Keras 3.6 squares its scores by mistake");
  call.argument(kByName, {"attn_logits_soft_cap", "flash_attention"});
  Values operands =
      promoted(b, call, {call.argument(0, {"query"}), call.argument(1, {"key"}), call.argument(2, {"value"})});
  for (Value& x : operands) x = b.transpose(b.assume_rank(x, 4), {0, 2, 1, 3});
  Value scores = tf::widened(b, b.matmul(operands[0], tf::swap_axes(b, operands[1], 2, 3)));
  const auto given = [&](size_t position, std::string_view name, DType dtype) {
    const Json& argument = call.argument(position, {name});
    return argument.is_null() ? Value() : b.cast(as_tensor(b, call, argument, dtype), dtype);
  };
  const Value scale = given(5, "scale", scores.dtype());
  scores = b.mul(scores, scale ? scale : b.div(1, b.sqrt(tf::number(b, operands[1].dim(3), scores.dtype()))));
  if (const Value bias = given(3, "bias", scores.dtype())) scores = b.add(scores, bias);
  Value mask = given(4, "mask", DType::kBool);
  if (call.argument(kByName, {"is_causal"}).flag())
    mask = both(b, mask, b.greater_equal(distances(b, scores.dim(2), scores.dim(3)), 0));
  const Value weights = b.cast(spreading_softmax(b, scores, mask, {-1}), operands[2].dtype());
  return {b.transpose(b.matmul(weights, operands[2]), {0, 2, 1, 3})};
}

}  // namespace

LayerTable attention_operations() { return {{"dot_product_attention", dot_product_attention}}; }

LayerTable attention_layers() {
  return {{"AdditiveAttention", single_head},
          {"Attention", single_head},
          {"GroupQueryAttention", multi_head},
          {"GroupedQueryAttention", multi_head},
          {"MultiHeadAttention", multi_head}};
}

}  // namespace tensorferry::keras
