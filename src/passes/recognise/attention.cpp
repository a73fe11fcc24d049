// Two products with a Softmax between them, as core.Attention. Axes are told apart by what they do, not where they are.
#include "ops/composites.h"
#include "ops/value_facts.h"
#include "passes/axis_factors.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

constexpr int kLongestAttention = 20;

/// A node on the way from the first product to the second, and its operand that lies on that way.
struct ScoreStep {
  const Node* node;
  size_t operand;
};

// Those who only ask for the shape can get it elsewhere.
const Node* private_producer(Value value) {
  const auto reads = [](const Use& use) { return use.node->op != Op::kShape; };
  const Node* node = value.producer();
  if (!node || !value.has_rank() || std::ranges::count_if(value.uses(), reads) != 1) return nullptr;
  return std::ranges::find_if(value.uses(), reads)->node->graph() == node->graph() ? node : nullptr;
}

Ints operands_that_carry_scores(const Node& node, bool is_before_softmax) {
  if (reshapes_or_transposes(node) || is_float_cast(node)) return {0};
  if (node.op == Op::kWhere) return {1, 2};
  if (!is_before_softmax) return node.op == Op::kMul ? Ints{0, 1} : node.op == Op::kSoftmax ? Ints{0} : Ints();
  if (node.op == Op::kAdd) return {0, 1};
  const bool scales = node.op.is(Op::kMul, Op::kDiv) && peel_once(node.output()) && !node.input(0).constant();
  return scales || node.op.is(Op::kSub, Op::kTanh) ? Ints{0} : Ints();
}

// Fills `steps` from the first product on.
bool find_steps(Value value, bool is_before_softmax, int depth, std::vector<ScoreStep>& steps) {
  const Node* node = depth > 0 ? private_producer(value) : nullptr;
  if (!node) return false;
  if (node->op == Op::kMatMul && is_before_softmax) {
    steps = {{node, 0}};
    return true;
  }
  for (const size_t i : operands_that_carry_scores(*node, is_before_softmax)) {
    if (!find_steps(node->input(i), is_before_softmax || node->op == Op::kSoftmax, depth - 1, steps)) continue;
    steps.push_back({node, i});
    return true;
  }
  return false;
}

class AttentionReader {
 public:
  AttentionReader(Builder& b, const std::vector<ScoreStep>& steps) : b_(b), steps_(steps) {}

  Rewrite read(const Node& last, size_t weights) {
    Layout scores = read_first_product(*steps_[0].node);
    for (const ScoreStep& step : sublist(steps_, 1)) scores = read_step(step, scores);
    const Layout result = read_second_product(last, weights, scores);
    choose_axes();
    for (const auto& [step, operands] : arithmetic_) apply(step, operands);
    const Value queries = operand(queries_, {batch_, heads_, rows_, depth_}, true);
    const Value keys = operand(keys_, {batch_, shared_heads_, length_, depth_}, true);
    const Value values = operand(values_, {batch_, shared_heads_, length_, features_}, false);
    Attributes attrs = {{"scale", scale_}};
    if (cap_ != 0) attrs.set("softcap", cap_);
    if (softmax_type_ != queries.dtype()) attrs.set("softmax_precision", softmax_type_);
    if (zeroes_hidden_) attrs.set("zeroes_hidden", 1);
    const Value mixed = b_.op(Op::kCoreAttention, {queries, keys, values, bias_, visible_, fill_}, attrs);
    return factors_.arranged(b_, {mixed, {batch_, heads_, rows_, features_}}, result);
  }

 private:
  // A size of another name may be 1 when the model runs, and then broadcasts.
  Arranged noted(const Arranged& x) {
    for (size_t axis = 0; axis < x.layout.size(); ++axis) {
      if (factors_.size(x.layout[axis]) == x.value.shape()[axis]) continue;
      if (x.layout[axis].empty()) decline_because("its scores are broadcast");
      renamed_.push_back(x.layout[axis]);
    }
    return x;
  }

  Arranged matrix(Value x, const Layout& batch, const Axis& rows, const Axis& columns) {
    if (x.rank() < 2 || x.rank() > std::ssize(batch) + 2) decline_because("an operand is no stack of matrices");
    return factors_.source_of(noted(AxisFactors::aligned(x, concatenated(batch, {rows, columns}))));
  }

  Layout read_first_product(const Node& product) {
    if (product.input(0).rank() < 2 || product.input(1).rank() < 2) decline_because("an operand is a vector");
    first_scores_ = factors_.of_shape(product.output().shape());
    depth_ = factors_.of_shape({product.input(0).dim(-1)})[0];
    const Layout batch = sublist(first_scores_, 0, -2);
    queries_ = matrix(product.input(0), batch, first_scores_[batch.size()], depth_);
    keys_ = matrix(product.input(1), batch, depth_, first_scores_.back());
    return first_scores_;
  }

  Layout read_step(const ScoreStep& step, const Layout& scores) {
    const Node& node = *step.node;
    if (reshapes_or_transposes(node)) {
      const auto moved = factors_.after(node, scores);
      if (!moved) decline_because("a reshape mixes the axes of its scores");
      return *moved;
    }
    const Layout layout = concatenated(Layout(node.output().rank() - scores.size()), scores);
    noted({node.output(), layout});
    if (node.op == Op::kSoftmax) {
      softmax_type_ = node.output().dtype();
      at_softmax_ = layout;
      length_ = layout[normalize_axis(node.attrs.integer("axis", -1), node.output().rank())];
    }
    std::vector<Arranged> operands(node.inputs().size());
    for (size_t i = 0; i < operands.size(); ++i) {
      if (i != step.operand) operands[i] = factors_.source_of(noted(AxisFactors::aligned(node.input(i), layout)));
    }
    arithmetic_.emplace_back(step, operands);
    return layout;
  }

  bool are_same(const Axis& x, const Axis& y) const { return factors_.finest(x) == factors_.finest(y); }
  bool has(const Arranged& x, int64_t factor) const { return contains(factors_.flat(x.layout), factor); }

  Layout read_second_product(const Node& product, size_t weights, const Layout& scores) {
    if (scores.size() < 2) decline_because("an operand is a vector");
    const Layout batch = sublist(scores, 0, -2);
    const Axis& summed = scores[batch.size() + 1 - weights];
    const Axis& kept = scores[batch.size() + weights];
    const bool keys_are_rows = !are_same(length_, first_scores_.back());
    if (length_.empty() || !are_same(length_, summed) ||
        (keys_are_rows && !are_same(length_, first_scores_[first_scores_.size() - 2]))) {
      decline_because("its Softmax is not over the keys");
    }
    if (keys_are_rows) std::swap(queries_, keys_);
    const Value values = product.input(1 - weights);
    if (values.rank() < 2) decline_because("an operand is a vector");
    features_ = factors_.of_shape({values.dim(weights == 0 ? -1 : -2)})[0];
    values_ = weights == 0 ? matrix(values, batch, summed, features_) : matrix(values, batch, features_, summed);
    if (keys_.value.constant() || values_.value.constant()) decline_because("its keys or values are weights");
    return concatenated(batch, weights == 0 ? Layout{kept, features_} : Layout{features_, kept});
  }

  // Of the axes along which only the queries vary, one is their positions, and the others are heads that share keys.
  void choose_axes() {
    const Axis length = factors_.finest(length_);
    Axis shared, own;
    int best_rank = 0;
    for (const Axis& given : at_softmax_) {
      const Axis axis = factors_.finest(given);
      const size_t shared_before = shared.size();
      for (const int64_t factor : axis == length ? Axis() : axis)
        (has(keys_, factor) || has(values_, factor) ? shared : own).push_back(factor);
      if (axis.empty() || axis == length || shared.size() > shared_before) continue;
      const int rank = !factors_.size(axis).is_static() ? 3 : is_masked_along(axis) ? 2 : 1;
      if (rank < best_rank) continue;
      best_rank = rank;
      rows_ = axis;
    }
    std::erase_if(own, [&](int64_t factor) { return contains(rows_, factor); });
    if (rows_.empty()) std::swap(rows_, own);
    if (!shared.empty() && factors_.size({shared.back()}).is_static()) shared_heads_ = {shared.back()};
    batch_ = sublist(shared, 0, std::ssize(shared) - std::ssize(shared_heads_));
    heads_ = concatenated(shared_heads_, own);
    if (!factors_.size(heads_).is_static()) decline_because("the number of its heads varies");
    for (const Axis& axis : renamed_) {
      const auto is_it = [&](const Axis& whole) { return are_same(axis, whole); };
      if (std::ranges::none_of(Layout{batch_, rows_, length_, depth_}, is_it))
        decline_because("sizes that may differ meet in part of an axis");
    }
  }

  bool is_masked_along(const Axis& axis) const {
    return std::ranges::any_of(arithmetic_, [&](const auto& entry) {
      return std::ranges::any_of(entry.second, [&](const Arranged& x) { return has(x, axis[0]); });
    });
  }

  // A factor on the queries or the keys joins the scale.
  Value operand(Arranged x, const Layout& layout, bool takes_scale) {
    const auto step = takes_scale && x.value.sole_user() ? peel_once(x.value) : std::nullopt;
    if (step && step->offset == 0 && step->scale > 0) {
      scale_ *= step->scale;
      x.value = step->base;
    }
    return factors_.arranged(b_, x, layout);
  }

  Value mask(const Arranged& x) const {
    const Value typed = x.value.dtype() == DType::kBool ? x.value : b_.cast(x.value, softmax_type_);
    if (x.value.rank() == 0) return typed;
    return factors_.arranged(b_, {typed, x.layout}, {batch_, heads_, rows_, length_}, true);
  }

  void apply(const ScoreStep& step, const std::vector<Arranged>& operands) {
    const Node& node = *step.node;
    if (node.op == Op::kCast) return;
    if (node.op == Op::kSoftmax) {
      is_past_softmax_ = true;
    } else if (is_past_softmax_) {
      zero_hidden(step, operands);
    } else if (node.op == Op::kTanh) {
      if (cap_ != 0 || bias_ || visible_) decline_because("it caps scores that are masked");
      cap_ = 1;
    } else if (node.op == Op::kWhere) {
      const Value condition = mask(operands[0]);
      hide(step.operand == 1 ? condition : b_.logical_not(condition), mask(operands[3 - step.operand]));
    } else if (node.op.is(Op::kAdd, Op::kSub)) {
      const Value term = mask(operands[1 - step.operand]);
      add(node.op == Op::kAdd ? term : b_.neg(term));
    } else {
      multiply(peel_once(node.output())->scale);
    }
  }

  void hide(Value visible, Value fill) {
    fill_ = visible_ ? b_.where(visible, fill_, fill) : fill;
    visible_ = visible_ ? b_.logical_and(visible_, visible) : visible;
  }

  void add(Value term) {
    bias_ = bias_ ? b_.add(bias_, term) : term;
    if (fill_) fill_ = b_.add(fill_, term);
  }

  void multiply(double factor) {
    if (factor < 0) decline_because("its scale is negative");
    scale_ *= factor;
    cap_ *= factor;
    if (bias_) bias_ = b_.mul(bias_, factor);
    if (fill_) fill_ = b_.mul(fill_, factor);
  }

  // Keras sets the weights of hidden keys to 0 once more, which matters for a query that sees none.
  void zero_hidden(const ScoreStep& step, const std::vector<Arranged>& operands) {
    Arranged kept = operands[step.node->op == Op::kWhere ? 0 : 1 - step.operand];
    if (const Node* cast = kept.value.produced_by(Op::kCast); cast && is_float(kept.value.dtype()))
      kept = factors_.source_of({cast->input(0), kept.layout});
    // A product leaves the NaN of a row of -inf.
    const bool zeroes = step.node->op == Op::kMul ? fill_ && !ValueFacts().of(fill_).minus_infinity
                                                  : step.operand == 1 && step.node->input(2).uniform() == 0.0;
    if (!zeroes || kept.value.dtype() != DType::kBool || mask(kept) != visible_ || !leaves_no_weight(fill_, bias_))
      decline_because("its weights are changed after the Softmax");
    zeroes_hidden_ = true;
  }

  Builder& b_;
  const std::vector<ScoreStep>& steps_;
  AxisFactors factors_;
  Arranged queries_, keys_, values_;
  Layout first_scores_, at_softmax_, renamed_;
  /// The steps that compute, with their other operands.
  std::vector<std::pair<ScoreStep, std::vector<Arranged>>> arithmetic_;
  Axis batch_, heads_, shared_heads_, rows_, length_, depth_, features_;

  DType softmax_type_ = DType::kF32;
  double scale_ = 1;
  double cap_ = 0;
  Value bias_, visible_, fill_;
  bool is_past_softmax_ = false;
  bool zeroes_hidden_ = false;
};

Rewrite attention(Builder& b, const Node& product) {
  if (!is_float(product.output().dtype()) || product.output().dtype() == DType::kF64) return {};
  for (const size_t weights : {0, 1}) {
    std::vector<ScoreStep> steps;
    if (find_steps(product.input(weights), false, kLongestAttention, steps))
      return AttentionReader(b, steps).read(product, weights);
  }
  return {};
}

// The source's own moves of the result cancel much of what brings it into the second product's layout.
Rewrite moves_after_attention(Builder& b, const Node& transpose) {
  AxisFactors factors;
  const Layout layout = factors.of_shape(transpose.output().shape());
  const Arranged source = factors.source_of({transpose.output(), layout});
  if (!source.value.produced_by(Op::kCoreAttention) || before_reshapes(transpose.input(0)) == source.value) return {};
  return factors.arranged(b, source, layout);
}

}  // namespace

RewriteRules attention_rules() {
  return {{Op::kMatMul, "Attention", attention}, {Op::kTranspose, "moves after attention", moves_after_attention}};
}

}  // namespace tensorferry
