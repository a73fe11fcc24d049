#include "targets/attention.h"

#include "ops/composites.h"
#include "ops/infer.h"
#include "ops/value_facts.h"
#include "passes/axis_factors.h"
#include "passes/matching.h"
#include "passes/optimise/layout.h"
#include "recipes/indices.h"

namespace tensorferry {
namespace {

// Whether the value is 0, 1, ... along the axis that lies this far from its end, and has no other.
bool counts_along(Value value, int64_t from_end) {
  Value plain = before_reshapes(value);
  while (plain.produced_by(Op::kCast) && plain != before_index_casts(plain))
    plain = before_reshapes(before_index_casts(plain));
  return value.rank() >= from_end && counts_up_to(plain) == value.dim(-from_end) &&
         product(value.shape()) == value.dim(-from_end);
}

bool is_lower_triangle(const Tensor& square, int64_t side) {
  bool is_triangle = true;
  for (int64_t row = 0; is_triangle && row < side; ++row) {
    square.with_block(row * side, side, [&](std::string_view flags) {
      const size_t first_hidden = std::min(flags.find('\0'), flags.size());
      is_triangle = first_hidden == row + 1 && flags.find_first_not_of('\0', first_hidden) == std::string_view::npos;
    });
  }
  return is_triangle;
}

// Whether query i sees just the keys up to i.
bool is_causal_mask(Value visible, const Dim& queries, const Dim& keys) {
  if (queries != keys || visible.shape() != Dims{1, 1, queries, keys}) return false;
  const Value plain = before_reshapes(visible);
  if (plain.constant()) return is_lower_triangle(*plain.constant(), keys.value());
  const Node* node = plain.producer();
  if (!node || sublist(plain.shape(), -2) != Dims{queries, keys}) return false;
  if (node->op == Op::kTrilu) {
    return !node->attrs.flag("upper", true) && filling_of(node->input(0)) == 1.0 &&
           (!node->optional_input(1) || node->input(1).uniform() == 0.0);
  }
  if (node->op == Op::kLessOrEqual) return counts_along(node->input(0), 1) && counts_along(node->input(1), 2);
  if (node->op != Op::kGreaterOrEqual) return false;
  if (node->input(1).uniform() == 0.0) node = node->input(0).produced_by(Op::kSub);
  return node && counts_along(node->input(0), 2) && counts_along(node->input(1), 1);
}

class AttentionSpeller {
 public:
  AttentionSpeller(Builder& b, const Node& node)
      : b_(b),
        node_(node),
        queries_(node.input(0)),
        keys_(node.input(1)),
        values_(node.input(2)),
        bias_(node.optional_input(3)),
        visible_(node.optional_input(4)),
        fill_(node.optional_input(5)),
        softmax_type_(
            static_cast<DType>(node.attrs.integer("softmax_precision", static_cast<int64_t>(queries_.dtype())))),
        is_causal_(visible_ && is_causal_mask(visible_, queries_.dim(2), keys_.dim(2))) {}

  Rewrite as_operator() {
    if (visible_ && !fill_can_be_added()) return decline("the scores of hidden keys may still count");
    const Dims& result = node_.output().shape();
    const Dim length = values_.dim(2);
    const auto operand = [&](Value x, const Dim& rows) {
      return b_.cast(b_.broadcast_to(x, {result[0], x.dim(1), rows, x.dim(3)}), softmax_type_);
    };
    Values inputs = {operand(queries_, result[2]), operand(keys_, length), operand(values_, length)};
    Attributes attrs = {{"scale", node_.attrs.real("scale")}};
    if (node_.attrs.has("softcap")) attrs.set("softcap", node_.attrs.real("softcap"));
    if (is_causal_ && !bias_) {
      attrs.set("is_causal", 1);
      return b_.cast(b_.op(Op::kAttention, inputs, attrs), values_.dtype());
    }
    // What a cache holds beyond its end must not reach a sum.
    if (visible_ && !is_causal_ && !facts_.of(keys_).is_finite()) {
      inputs[1] = b_.where(b_.unsqueeze(b_.cast(any_visible({1, 2}, false), DType::kBool), {1, 3}), inputs[1], 0);
    }
    const Value mask = visible_ ? additive_mask() : bias_;
    if (!mask) return b_.cast(b_.op(Op::kAttention, inputs, attrs), values_.dtype());
    const Value ranked = with_four_axes(mask);
    // Attention gives zeros for a row of the lowest float or of -inf, where Softmax gives a mean and NaN.
    const Facts facts = facts_.of(mask);
    const double lowest = -largest_finite(softmax_type_);
    const Value raised = facts.low > lowest
                             ? ranked
                             : b_.where(b_.equal(ranked, lowest), lowest * (1 - epsilon_of(softmax_type_)), ranked);
    inputs.push_back(b_.broadcast_to(raised, {ranked.dim(0), ranked.dim(1), result[2], length}));
    Value y = b_.op(Op::kAttention, inputs, attrs);
    if (facts.minus_infinity && !zeroes_hidden())
      y = b_.add(y, b_.mul(b_.reduce(Op::kReduceMax, ranked, {3}, true), 0));
    return b_.cast(without_blind_rows(y), values_.dtype());
  }

  Value as_products() {
    choose_leading_axes();
    const Value queries = moved(scaled_queries(), false);
    Value scores = b_.cast(b_.matmul(queries, moved(keys_, true)), softmax_type_);
    if (node_.attrs.has("softcap")) scores = b_.mul(b_.op(Op::kTanh, {scores}), node_.attrs.real("softcap"));
    const Value weights = b_.op(Op::kSoftmax, {masked(scores)}, {{"axis", -1}});
    const Value mixed = b_.matmul(b_.cast(weights, values_.dtype()), moved(values_, false));
    return without_blind_rows(reshaped_plainly(b_, mixed, node_.output().shape()));
  }

 private:
  bool zeroes_hidden() const { return node_.attrs.flag("zeroes_hidden"); }
  Value with_four_axes(Value mask) const { return b_.unsqueeze(mask, axis_range(0, 4 - mask.rank())); }

  // Whether a finite score plus the fill gives the same weights as the fill.
  bool fill_can_be_added() const {
    return swallows_scores(fill_) || ((is_causal_ || zeroes_hidden()) && leaves_no_weight(fill_, bias_));
  }
  Value additive_mask() const { return b_.where(visible_, bias_ ? bias_ : b_.scalar(0, softmax_type_), fill_); }

  Value any_visible(const Ints& axes, bool keep_dims) const {
    return b_.reduce(Op::kReduceMax, b_.cast(with_four_axes(visible_), DType::kF32), axes, keep_dims);
  }

  Value without_blind_rows(Value y) const {
    if (!zeroes_hidden() || is_causal_) return y;
    const Value sees = any_visible({3}, true);
    return ValueFacts().of(fill_).minus_infinity ? b_.where(b_.cast(sees, DType::kBool), y, 0)
                                                 : b_.mul(y, b_.cast(sees, y.dtype()));
  }

  // Of [batch, heads of keys, queries' heads for each]. Without a batch of 1, engines read heads in place.
  void choose_leading_axes() {
    const auto is_transposed = [](Value x) {
      const Node* move = x.produced_by(Op::kTranspose);
      return move && !keeps_element_order(move->input(0).shape(), transpose_permutation(call_of(*move)));
    };
    const bool has_heads = queries_.dim(1) != 1;
    const bool gains = !has_heads || std::ranges::any_of(Values{queries_, keys_, values_}, is_transposed);
    if (node_.output().dim(0) != 1 || !gains) leading_.push_back(0);
    if (keys_.dim(1) != 1) leading_.push_back(1);
    if (queries_.dim(1) != keys_.dim(1)) leading_.push_back(2);
  }

  Dims grouped_shape(Value x) const {
    const Dim shared = x.dim(1) == 1 ? 1 : keys_.dim(1);
    return concatenated(pick(Dims{x.dim(0), shared, floor_div(x.dim(1), shared)}, leading_), sublist(x.shape(), 2));
  }

  Value moved(Value x, bool swaps_last_axes) const {
    Ints perm = axis_range(0, std::ssize(leading_) + 2);
    if (swaps_last_axes) std::swap(perm[leading_.size()], perm.back());
    return moved_at_once(b_, x, grouped_shape(x), perm);
  }

  // In front of the moves, where the weights of a layer can take the scale.
  Value scaled_queries() const {
    AxisFactors factors;
    const Layout layout = factors.of_shape(queries_.shape());
    Arranged source = factors.source_of({queries_, layout});
    source.value = b_.mul(source.value, node_.attrs.real("scale") / node_.attrs.real("softcap", 1));
    return factors.arranged(b_, source, layout);
  }

  // Where takes several times as long as arithmetic, but only it hides a score that is not finite.
  Value masked(Value scores) {
    const auto spread = [&](Value mask) {
      const bool broadcasts_as_it_is = mask.rank() == 0 || leading_ == Ints{0, 1};
      return broadcasts_as_it_is ? mask : reshaped_plainly(b_, mask, grouped_shape(with_four_axes(mask)));
    };
    if (!visible_) return bias_ ? b_.add(scores, spread(bias_)) : scores;
    if (!facts_.of(queries_).is_finite() || !facts_.of(keys_).is_finite())
      return b_.where(spread(visible_), bias_ ? b_.add(scores, spread(bias_)) : scores, spread(fill_));
    if (!fill_can_be_added()) scores = b_.mul(scores, spread(b_.cast(visible_, softmax_type_)));
    return b_.add(scores, spread(additive_mask()));
  }

  Builder& b_;
  const Node& node_;
  Value queries_, keys_, values_, bias_, visible_, fill_;
  DType softmax_type_;
  bool is_causal_;
  ValueFacts facts_;
  Ints leading_;
};

}  // namespace

Rewrite as_attention_operator(Builder& b, const Node& attention) {
  return AttentionSpeller(b, attention).as_operator();
}

Rewrite attention_by_products(Builder& b, const Node& attention) {
  return AttentionSpeller(b, attention).as_products();
}

Rewrite as_rotary_operator(Builder& b, const Node& rotary) {
  const Value x = rotary.input(0);
  if (x.rank() < 2 || x.dtype() == DType::kF64) return {};
  const Dims angles = broadcast(broadcast(rotary.input(1).shape(), rotary.input(2).shape()), Dims(x.rank(), 1));
  const auto is_of_heads = [&](int64_t axis) { return angles[axis] == 1 && x.dim(axis).is_static(); };
  const bool heads_are_last = x.rank() > 2 && is_of_heads(x.rank() - 2);
  const bool heads_are_second = !heads_are_last && x.rank() == 4 && is_of_heads(1);
  const Ints heads = heads_are_last ? Ints{x.rank() - 2} : heads_are_second ? Ints{1} : Ints();
  const Dims positions = pick(x.shape(), other_axes(heads, x.rank() - 1));
  const Dims rows = {product(sublist(positions, 0, -1)), positions.back()};
  const auto table = [&](Value given) {
    Dims whole = x.shape();
    whole.back() = angles.back();
    for (const int64_t axis : heads) whole[axis] = 1;
    return reshaped_plainly(b, b.broadcast_to(given, whole), concatenated(rows, {angles.back()}));
  };
  const Dim count = product(pick(x.shape(), heads));
  const Value flat = heads_are_second ? x : reshaped_plainly(b, x, concatenated(rows, {count * x.dim(-1)}));
  const Attributes attrs = heads_are_second ? rotary.attrs : rotary.attrs.with("num_heads", count.value());
  const Value y = b.op(Op::kRotaryEmbedding, {flat, table(rotary.input(1)), table(rotary.input(2))}, attrs);
  return reshaped_plainly(b, b.assume(y, flat.shape()), x.shape());
}

// The tables are doubled once for all layers, and then each use takes two products, not four.
Rewrite rotary_by_products(Builder& b, const Node& rotary) {
  const Value x = rotary.input(0);
  const Dim half = rotary.input(1).dim(-1);
  const bool is_interleaved = rotary.attrs.flag("interleaved");
  const auto paired = [&](Value first, Value second) {
    if (!is_interleaved) return b.concat({first, second}, -1);
    return b.reshape(b.stack({first, second}, -1), concatenated(sublist(first.shape(), 0, -1), {2 * half}));
  };
  const Values parts = is_interleaved
                           ? Values{b.slice(x, {-1}, {0}, {INT64_MAX}, {2}), b.slice(x, {-1}, {1}, {INT64_MAX}, {2})}
                           : b.split(x, -1, {half, half});
  const Value straight = b.mul(x, paired(rotary.input(1), rotary.input(1)));
  const Value sines = paired(b.neg(rotary.input(2)), rotary.input(2));
  return b.add(straight, b.mul(paired(parts[1], parts[0]), sines));
}

}  // namespace tensorferry
