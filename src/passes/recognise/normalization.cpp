// Layer, group, instance and RMS normalization, from their arithmetic.
#include "ops/infer.h"
#include "passes/matching.h"
#include "passes/rules.h"
#include "recipes/indices.h"

namespace tensorferry {
namespace {

struct Mean {
  Value of;
  Ints axes;
  /// `of` has its last axis split into groups, and the mean is repeated for the axis as it was.
  bool is_repeated = false;
  bool operator==(const Mean&) const = default;

  Dims kept_shape() const {
    Dims kept = of.shape();
    for (const int64_t axis : axes) kept[axis] = 1;
    return kept;
  }

  Dims whole_shape() const {
    return is_repeated ? concatenated(sublist(of.shape(), 0, -2), {of.dim(-2) * of.dim(-1)}) : of.shape();
  }

  bool is_of(Value x) const {
    if (is_repeated) return x.shape() == whole_shape() && before_reshapes(x) == before_reshapes(of);
    return x == of || (x == before_float_casts(of) && holds_exactly(of.dtype(), x.dtype()));
  }

  /// With `aligned` a statistic must broadcast against what it was taken of, and otherwise it may lack its axes.
  bool fits(const Dims& shape, bool aligned) const {
    const Dims kept = kept_shape();
    const Dims ranked = concatenated(Dims(std::max<int64_t>(std::ssize(kept) - std::ssize(shape), 0), 1), shape);
    return ranked == kept || (!aligned && shape == pick(kept, other_axes(axes, std::ssize(kept))));
  }

  /// Whether `repeated` spreads this statistic over the channels of each group, as Flax does.
  bool is_spread_by(Value repeated) const {
    const Node& expand = *before_reshapes(repeated).producer();
    const int64_t rank = of.rank();
    if (rank < 3 || !contains(axes, rank - 1) || contains(axes, rank - 2) || expand.input(0).rank() == 0) return false;
    const Dims lead = sublist(kept_shape(), 0, -2);
    return repeated.shape() == concatenated(lead, {of.dim(-2) * of.dim(-1)}) && expand.input(0).dim(-1) == 1 &&
           expand.output().shape() == concatenated(sublist(expand.input(0).shape(), 0, -1), {of.dim(-1)});
  }
};

Value before_repeating(Value value) {
  const Node* expand = before_reshapes(value).produced_by(Op::kExpand);
  return expand ? before_reshapes(expand->input(0)) : Value();
}

// A ReduceMean, or a sum that is divided by a count that varies.
const Node* averaging_node(Value value) {
  const Node* quotient = value.produced_by(Op::kDiv);
  const Node* sum = quotient ? before_reshapes(quotient->input(0)).produced_by(Op::kReduceSum) : nullptr;
  if (!sum) return value.produced_by(Op::kReduceMean);
  const Node* count = before_reshapes(quotient->input(1)).produced_by(Op::kCast);
  const auto axes = reduced_axes(call_of(*sum));
  const bool divides = count && axes && value.shape() == quotient->input(0).shape() &&
                       count->input(0).elements() == Dims{product(pick(sum->input(0).shape(), *axes))};
  return divides ? sum : nullptr;
}

std::optional<Mean> as_mean(Value value, bool aligned = true) {
  const Value statistic = aligned ? before_repeating(value) : Value();
  const Node* node = averaging_node(statistic ? statistic : before_reshapes(value));
  const auto axes = node ? reduced_axes(call_of(*node)) : std::nullopt;
  if (!axes || !value.has_rank()) return std::nullopt;
  const Mean mean{node->input(0), *axes, !!statistic};
  return (statistic ? mean.is_spread_by(value) : mean.fits(value.shape(), aligned)) ? std::optional(mean)
                                                                                    : std::nullopt;
}

Value root_of_square(Value value) {
  if (const Node* product = value.produced_by(Op::kMul); product && product->input(0) == product->input(1))
    return product->input(0);
  const Node* power = value.produced_by(Op::kPow);
  return power && scalar_of(power->input(1)) == 2.0 && power->input(0).rank() == value.rank() ? power->input(0)
                                                                                              : Value();
}

// x - mean(x)
std::optional<Mean> as_centred(Value value) {
  const Node* difference = value ? value.produced_by(Op::kSub) : nullptr;
  const auto mean = difference ? as_mean(difference->input(1)) : std::nullopt;
  return mean && mean->is_of(difference->input(0)) ? mean : std::nullopt;
}

// The mean of squares: of `over.of` itself, or about its mean.
struct Spread {
  Mean over;
  bool centred;
  double epsilon = 0;
};

std::optional<Spread> as_spread(Value value, bool aligned = true) {
  if (const Value statistic = aligned ? before_repeating(value) : Value()) {
    auto spread = as_spread(statistic, false);
    if (!spread || !spread->over.is_spread_by(value)) return std::nullopt;
    spread->over.is_repeated = true;
    return spread;
  }
  if (const auto mean = as_mean(value, aligned)) {
    const Value root = root_of_square(mean->of);
    if (!root) return std::nullopt;
    const auto centre = as_centred(root);
    return centre && centre->axes == mean->axes ? Spread{*centre, true} : Spread{{root, mean->axes}, false};
  }
  // mean(x * x) - mean(x) * mean(x), which may be kept from going below 0, and may get its axes back only then.
  Value plain = before_reshapes(value);
  if (const Node* relu = plain.produced_by(Op::kRelu)) plain = relu->input(0);
  const Node* difference = plain.produced_by(Op::kSub);
  const auto squares = difference ? as_mean(difference->input(0), false) : std::nullopt;
  const Value root = squares ? root_of_square(difference->input(1)) : Value();
  const auto mean = root ? as_mean(root, false) : std::nullopt;
  if (!mean || mean->of != root_of_square(squares->of) || mean->axes != squares->axes ||
      root.shape() != difference->input(0).shape())
    return std::nullopt;
  if (!mean->fits(value.shape(), aligned)) return std::nullopt;
  // Centring first changes no variance.
  const auto centre = as_centred(mean->of);
  return Spread{centre && centre->axes == mean->axes ? *centre : *mean, true};
}

// sqrt(spread + epsilon)
std::optional<Spread> as_deviation(Value value) {
  const Node* root = value.produced_by(Op::kSqrt);
  const auto sum = root ? peel_once(root->input(0)) : std::nullopt;
  auto spread = sum && sum->scale == 1 && sum->offset > 0 ? as_spread(sum->base) : std::nullopt;
  if (spread) spread->epsilon = sum->offset;
  return spread;
}

// A product, with the one factor that divides by a deviation set apart.
struct Factors {
  std::optional<Spread> spread;
  Values others;
  double sign = 1;

  // What `leaf` is taken of is not taken apart.
  void add(Value value, const Mean* leaf, int depth = 4) {
    const Node* node = (leaf && leaf->is_of(value)) || depth == 0 ? nullptr : value.producer();
    const Op op = node ? node->op : Op();
    if (op == Op::kMul && !root_of_square(value)) {
      for (const Value input : node->inputs()) add(input, leaf, depth - 1);
    } else if (op == Op::kNeg) {
      sign = -sign;
      add(node->input(0), leaf, depth - 1);
    } else if (!spread && (op == Op::kDiv || op == Op::kReciprocal) && as_deviation(node->inputs().back())) {
      spread = as_deviation(node->inputs().back());
      if (op == Op::kDiv) add(node->input(0), leaf, depth - 1);
    } else if (op == Op::kCast && !spread && is_float_cast(*node) && node->input(0).produced_by(Op::kReciprocal) &&
               as_deviation(node->input(0).producer()->input(0))) {
      add(node->input(0), leaf, 1);
    } else {
      others.push_back(value);
    }
  }

  // Once the spread says what is normalized, that value must be kept whole.
  static Factors of(Value value) {
    Factors first;
    first.add(value, nullptr);
    if (!first.spread) return first;
    Factors second;
    second.add(value, &first.spread->over);
    return second;
  }

  template <typename Predicate>
  bool take(const Predicate& matches) {
    const auto found = std::find_if(others.begin(), others.end(), matches);
    if (found == others.end()) return false;
    others.erase(found);
    return true;
  }
};

Rewrite normalized(Builder& b, const Spread& spread, DType dtype) {
  const Value x = b.cast(spread.over.of, dtype);
  const Ints& axes = spread.over.axes;
  if (x.dtype() == DType::kF64 || !is_float(x.dtype())) return {};
  // No engine has an operator for other axes, so taking those apart again would gain nothing.
  const Ints kept = other_axes(axes, x.rank());
  const bool are_last = axes == axis_range(std::ssize(kept), x.rank()) && static_values(pick(x.shape(), axes));
  const bool are_of_group = spread.centred && kept.size() == 2 && x.dim(kept[1]).is_static();
  if (!are_last && !are_of_group) return decline("the axes are neither the last ones nor those of a group");
  const Attributes attrs = {{"axes", axes}, {"centred", spread.centred}, {"epsilon", spread.epsilon}};
  return reshaped_plainly(b, b.op(Op::kCoreNormalization, {x}, attrs), spread.over.whole_shape());
}

Rewrite normalized_and_scaled(Builder& b, const Factors& factors, DType dtype) {
  Rewrite normal = normalized(b, *factors.spread, dtype);
  if (normal.replacement.empty()) return normal;
  Value y = b.mul(normal.replacement[0], factors.sign);
  for (const Value factor : factors.others) y = b.mul(y, factor);
  return y;
}

// (x - mean) / deviation * ..., or x / deviation * ... for RMS.
Rewrite from_product(Builder& b, const Node& root) {
  Factors factors = Factors::of(root.output());
  if (!factors.spread) return {};
  const Spread spread = *factors.spread;
  const auto is_normalized = [&](Value factor) {
    return spread.centred ? as_centred(factor) == spread.over : spread.over.is_of(factor);
  };
  return factors.take(is_normalized) ? normalized_and_scaled(b, factors, root.output().dtype()) : Rewrite();
}

void add_summands(Value value, double sign, int depth, std::vector<std::pair<Value, double>>& summands) {
  const Node* node = depth > 0 ? value.producer() : nullptr;
  if (!node || (node->op != Op::kAdd && node->op != Op::kSub)) {
    summands.emplace_back(value, sign);
    return;
  }
  add_summands(node->input(0), sign, depth - 1, summands);
  add_summands(node->input(1), node->op == Op::kSub ? -sign : sign, depth - 1, summands);
}

// x * scale - mean * scale + ..., where scale holds 1 / deviation.
Rewrite from_sum(Builder& b, const Node& root) {
  std::vector<std::pair<Value, double>> summands;
  add_summands(root.output(), 1, 2, summands);
  for (size_t i = 0; i < summands.size(); ++i) {
    Factors direct = Factors::of(summands[i].first);
    if (!direct.spread || !direct.spread->centred ||
        !direct.take([&](Value factor) { return direct.spread->over.is_of(factor); }))
      continue;
    direct.sign *= summands[i].second;
    for (size_t j = 0; j < summands.size(); ++j) {
      Factors centre = Factors::of(summands[j].first);
      if (!centre.spread || centre.spread->over != direct.spread->over || !centre.spread->centred ||
          centre.spread->epsilon != direct.spread->epsilon)
        continue;
      if (!centre.take([&](Value factor) { return as_mean(factor) == direct.spread->over; })) continue;
      if (centre.sign * summands[j].second != -direct.sign || centre.others != direct.others) continue;
      Rewrite result = normalized_and_scaled(b, direct, root.output().dtype());
      for (size_t k = 0; k < summands.size() && !result.replacement.empty(); ++k) {
        if (k != i && k != j)
          result = b.op(summands[k].second > 0 ? Op::kAdd : Op::kSub, {result.replacement[0], summands[k].first});
      }
      return result;
    }
  }
  return {};
}

// Keras 2 normalizes the rows of [1, rows, size, 1] with a batch normalization in training mode.
Rewrite from_batch_norm(Builder& b, const Node& norm) {
  const Value x = norm.input(0);
  const auto spread = as_spread(norm.input(4), false);
  if (norm.outputs().size() != 1 || !spread || !spread->centred || spread->over.of != x ||
      as_mean(norm.input(3), false) != spread->over)
    return {};
  if (x.rank() != 4 || x.dim(0) != 1 || x.dim(3) != 1 || spread->over.axes != Ints{0, 2, 3} ||
      filling_of(norm.input(1)) != 1.0 || filling_of(norm.input(2)) != 0.0)
    return {};
  const Value source = before_reshapes(x);
  const Value rows =
      source.has_rank() && source.rank() > 0 && source.dim(-1) == x.dim(2) ? source : b.squeeze(x, {0, 3});
  const Rewrite normal =
      normalized(b, {{rows, {rows.rank() - 1}}, true, norm.attrs.real("epsilon", 1e-5)}, rows.dtype());
  return normal.replacement.empty() ? normal : b.reshape(normal.replacement[0], x.shape());
}

}  // namespace

RewriteRules normalization_rules() {
  return {
      {Op::kAdd, "normalization as a sum", from_sum},
      {Op::kBatchNormalization, "normalization as a batch normalization", from_batch_norm},
      {Op::kDiv, "normalization as a product", from_product},
      {Op::kMul, "normalization as a product", from_product},
      {Op::kSub, "normalization as a sum", from_sum},
  };
}

}  // namespace tensorferry
