#include "passes/control_flow/selection.h"

#include "ops/operators.h"
#include "ops/rebuild.h"
#include "ops/value_facts.h"

namespace tensorferry {
namespace {

constexpr int64_t kMostSelectedTrips = 1024;
constexpr int64_t kMostSpeculatedNodes = 200'000;

bool tests_a_size(Value x, int depth = 8) {
  const Node* node = x ? x.producer() : nullptr;
  if (!node || depth == 0 || !x.has_rank() || product(x.shape()) != 1) return node && node->op == Op::kShape;
  return node->op.is(Op::kShape, Op::kSize) ||
         std::ranges::any_of(node->inputs(), [&](Value operand) { return tests_a_size(operand, depth - 1); });
}

bool are_alike(Value x, Value y) { return x.type().is_tensor() && x.has_rank() && identical(x.type(), y.type()); }

bool takes_indices(Op op) { return op.is(Op::kGather, Op::kGatherElements, Op::kGatherND) || has_trait(op, kScatters); }

bool has_global_shape(Value x) { return x.has_rank() && std::ranges::all_of(x.shape(), &Dim::is_global); }

// What a failed attempt has built must go, or the builder would use it inside the branch that guards it.
void erase_from(Node& start) {
  Graph& graph = *start.graph();
  while (start.graph()) graph.erase(*graph.terminator().previous());
}

class Speculator {
 public:
  explicit Speculator(bool keeps_loops) : keeps_loops_(keeps_loops) {}

  std::optional<Values> operator()(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
    if (node.op == Op::kLoop && keeps_loops_) return with_first_trip(rebuilder, node, inputs);
    if (node.op.is(Op::kIf, Op::kLoop)) {
      const bool was_safe = std::exchange(is_safe_, true);
      Node& start = *rebuilder.builder().refused(Refusal("it marks a place")).producer();
      auto results = node.op == Op::kIf ? branches(rebuilder, node, inputs[0]) : trips(rebuilder, node, inputs);
      const bool is_replaced = results && is_safe_;
      is_safe_ = was_safe && (is_replaced || !counts_);
      if (is_replaced) return results;
      erase_from(start);
      return std::nullopt;
    }
    if (!counts_) return std::nullopt;
    const Values results = rebuilder.copy(node, harmless(rebuilder.builder(), node.op, inputs));
    for (const Value y : results) is_safe_ = is_safe_ && runs_regardless(node.op, inputs, y);
    return results;
  }

 private:
  // A size that is read from the data may be any where the data is not meant to be used, and a tensor that the data
  // has filled may have no element 0. Where the condition is about sizes, none that varies can be trusted.
  bool runs_regardless(Op op, const Values& inputs, Value result) const {
    if (!result.type().is_tensor() || !result.has_rank()) return false;
    const auto is_static = [](Value x) { return !x || (x.has_rank() && static_values(x.shape())); };
    if (guards_sizes_ && !(is_static(result) && std::ranges::all_of(inputs, is_static))) return false;
    if (takes_indices(op))
      return inputs[0].has_rank() && !contains(inputs[0].shape(), 0) &&
             (has_global_shape(inputs[0]) || !has_global_shape(inputs[1]));
    if (!op.is(Op::kConstantOfShape, Op::kExpand, Op::kPad, Op::kRange, Op::kReshape, Op::kSplit, Op::kTile, Op::kTopK))
      return true;
    const auto holds_sizes = [](Value x) { return !x || x.constant() || x.elements(); };
    return has_global_shape(result) ||
           std::ranges::all_of(sublist(inputs, op.is(Op::kConstantOfShape, Op::kRange) ? 0 : 1), holds_sizes);
  }

  Values harmless(Builder& b, Op op, Values inputs) const {
    const bool divides = op.is(Op::kDiv, Op::kMod) && is_integer(inputs[1].dtype());
    if ((takes_indices(op) || divides) && !inputs[1].constant())
      inputs[1] = b.where(counts_, inputs[1], divides ? 1 : 0);
    return inputs;
  }

  Values speculate(Rebuilder& rebuilder, const Graph& region, const Values& arguments, Value condition) {
    nodes_ += count_nodes(region) + 1;
    const std::pair outer(counts_, guards_sizes_);
    if (!condition.constant()) {
      counts_ = counts_ ? rebuilder.builder().logical_and(counts_, condition) : condition;
      guards_sizes_ = guards_sizes_ || tests_a_size(condition);
    }
    const std::shared_ptr<void> restore(nullptr, [&](void*) { std::tie(counts_, guards_sizes_) = outer; });
    return rebuilder.inline_region(region, arguments);
  }

  // Tensors of one rank and of different sizes are picked from the elements of both.
  static Value either(Builder& b, Value condition, Value yes, Value no) {
    if (are_alike(yes, no)) return b.where(condition, yes, no);
    if (!yes.type().is_tensor() || !yes.has_rank() || !no.has_rank() || yes.rank() != no.rank()) return {};
    const Dim first = product(yes.shape());
    const Value both = b.concat({b.reshape(yes, {first}), b.reshape(no, {product(no.shape())})}, 0);
    const auto bound = [&](const Dim& a, const Dim& c) { return b.where(condition, b.dims({a}), b.dims({c})); };
    const Value elements = b.op(Op::kSlice, {both, bound(0, first), bound(first, both.dim(0))});
    Dims shape = yes.shape();
    for (int64_t i = 0; i < yes.rank(); ++i) {
      if (shape[i] != no.dim(i)) shape[i] = b.sizes(bound(shape[i], no.dim(i)))[0];
    }
    return b.reshape(elements, shape);
  }

  std::optional<Values> branches(Rebuilder& rebuilder, const Node& node, Value condition) {
    if (const auto known = condition.uniform()) return rebuilder.inline_region(node.region(*known != 0 ? 0 : 1), {});
    if (nodes_ > kMostSpeculatedNodes) return std::nullopt;
    Builder& b = rebuilder.builder();
    condition = b.reshape(condition, {});
    Values results = speculate(rebuilder, node.region(0), {}, condition);
    const Values others = speculate(rebuilder, node.region(1), {}, b.logical_not(condition));
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = results[i] == others[i] ? results[i] : either(b, condition, results[i], others[i]);
      if (!results[i]) return std::nullopt;
    }
    return results;
  }

  // Each trip goes on from the one before as if that had been made, so counters stay constant, and the bound shows as
  // a condition that folds to false.
  std::optional<Values> trips(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
    Builder& b = rebuilder.builder();
    const Graph& body = node.region(0);
    const Value count = inputs[0] ? b.reshape(inputs[0], {}) : Value();
    const double most = count ? ValueFacts().of(count).high : INFINITY;
    const bool may_break = inputs[1] && body.results()[0] != body.arguments()[1] && !body.results()[0].constant();
    if (!may_break && most > kMostSelectedTrips) return std::nullopt;

    const Value yes = b.scalar(1, DType::kBool);
    Value goes_on = inputs[1] ? b.reshape(inputs[1], {}) : yes;
    Values carried = sublist(inputs, 2);
    Values results = carried;
    std::vector<Values> rows(node.outputs().size() - carried.size());
    Value made = b.dim(0);
    for (int64_t trip = 0; static_cast<double>(trip) < most; ++trip) {
      if (count) goes_on = b.logical_and(goes_on, b.less(b.dim(trip), count));
      if (goes_on.uniform() == 0.0) break;
      if (trip == kMostSelectedTrips || nodes_ > kMostSpeculatedNodes || !is_safe_) return std::nullopt;
      const Values step = speculate(rebuilder, body, concatenated({b.dim(trip), yes}, carried), goes_on);
      carried = sublist(step, 1, std::ssize(carried) + 1);
      for (size_t i = 0; i < carried.size(); ++i) {
        if (!node.output(i).uses().empty() && !goes_on.constant() && !are_alike(carried[i], results[i]))
          return std::nullopt;
        const bool is_selected = !goes_on.constant() && are_alike(carried[i], results[i]);
        results[i] = is_selected ? b.where(goes_on, carried[i], results[i]) : carried[i];
      }
      for (size_t i = 0; i < rows.size(); ++i) {
        rows[i].push_back(step[1 + carried.size() + i]);
        if (!goes_on.constant() && !are_alike(rows[i].front(), rows[i].back())) return std::nullopt;
      }
      made = b.add(made, b.cast(goes_on, DType::kI64));
      if (inputs[1]) goes_on = b.logical_and(goes_on, b.reshape(step[0], {}));
    }
    for (const Values& scanned : rows) {
      if (scanned.empty()) return std::nullopt;
      results.push_back(b.slice_axis(b.stack(scanned, 0), 0, 0, b.sizes(made)[0]));
    }
    return results;
  }

  // Where the source makes no trip, this makes one and drops what it gave.
  std::optional<Values> with_first_trip(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
    Builder& b = rebuilder.builder();
    const Value yes = b.scalar(1, DType::kBool);
    const Value count = inputs[0] ? b.reshape(inputs[0], {}) : b.dim(INT32_MAX);
    Value runs = inputs[1] ? b.reshape(inputs[1], {}) : yes;
    runs = b.logical_and(runs, b.greater(count, 0));
    if (runs.uniform() == 1.0 && !counts_) return std::nullopt;

    const Value outer = std::exchange(counts_, counts_ ? b.logical_and(counts_, runs) : runs);
    const bool was_safe = is_safe_;
    const std::shared_ptr<void> restore(nullptr, [&](void*) {
      counts_ = outer;
      if (!outer) is_safe_ = was_safe;
    });
    Values started = inputs;
    const bool is_short = runs.uniform() == 1.0 && count.uniform() <= static_cast<double>(kMostSelectedTrips);
    if (!is_short) started[0] = b.where(counts_, count, 1);
    if (inputs[1]) started[1] = yes;
    Values results = rebuilder.copy_loop(node, started, std::identity(), std::identity());
    for (size_t i = 0; i < results.size() && runs.uniform() != 1.0; ++i) {
      if (i + 2 < inputs.size()) {
        results[i] = either(b, runs, results[i], inputs[i + 2]);
        if (!results[i]) refuse("it may make no trip, and a value that it carries has no fixed rank");
      } else {
        results[i] = b.op(Op::kSlice, {results[i], b.ints({0}), b.where(runs, b.ints({INT32_MAX}), 0), b.ints({0})});
      }
      const Type known = forget_dims(node.output(i).type(), [](const Dim& size) { return size.is_global(); });
      if (known.shape && !outer) results[i] = b.assume(results[i], *known.shape);
    }
    return results;
  }

  bool keeps_loops_;
  // Whether what is being built would have run in the source. Null where it always would.
  Value counts_;
  bool guards_sizes_ = false;
  bool is_safe_ = true;
  int64_t nodes_ = 0;
};

}  // namespace

Model select_in_place_of_control_flow(Model model) {
  if (count_nodes(model.main(), Op::kIf) + count_nodes(model.main(), Op::kLoop) == 0) return model;
  return rebuild(model, Speculator(false));
}

Model select_in_place_of_skipping(Model model) {
  if (count_nodes(model.main(), Op::kIf) + count_nodes(model.main(), Op::kLoop) == 0) return model;
  return rebuild(model, Speculator(true));
}

}  // namespace tensorferry
