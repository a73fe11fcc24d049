#include "passes/control_flow/loops.h"

#include "ops/dead_code.h"
#include "ops/lists.h"
#include "ops/operators.h"
#include "ops/rebuild.h"
#include "passes/control_flow/row_writes.h"
#include "passes/matching.h"
#include "recipes/indices.h"

namespace tensorferry {
namespace {

// A loop may make no trip, so only what cannot fail may move in front of it.
bool cannot_fail(const Node& node) {
  const Op op = node.op;
  if (op == Op::kDiv || op == Op::kMod)
    return is_float(node.output().dtype()) ? node.input(1).has_rank() && node.input(1).rank() == 0
                                           : scalar_of(node.input(1)) > 0.0;
  if (is_unary_elementwise(op)) return node.input(0).dtype() != DType::kString;
  if (op == Op::kTranspose || op == Op::kShape || op == Op::kUnsqueeze || op == Op::kDequantizeLinear) return true;
  if (node.outputs().size() == 1 && node.output().elements() && !any_unknown(*node.output().elements())) return true;
  if (op == Op::kConstantOfShape) {
    const Dims dims = node.input(0).elements().value_or(Dims{-1});
    return std::all_of(dims.begin(), dims.end(), [](const Dim& dim) { return dim.is_nonnegative(); });
  }
  const auto is_static = [](Value x) { return !x || (x.has_rank() && static_values(x.shape())); };
  const bool checked_by_shapes = is_broadcasting(op) || is_reshaping(op) || op == Op::kSlice || op == Op::kSplit ||
                                 op == Op::kConcat || op == Op::kMatMul;
  const bool others_are_scalars =
      is_broadcasting(op) && node.inputs().size() == 2 && node.input(1).has_rank() && node.input(1).rank() == 0;
  return others_are_scalars ||
         (checked_by_shapes && std::all_of(node.inputs().begin(), node.inputs().end(), is_static) &&
          std::all_of(node.outputs().begin(), node.outputs().end(), is_static));
}

void hoist_invariants(Graph& graph) {
  for (Node* loop : graph.nodes()) {
    for (Graph* region : loop->regions()) hoist_invariants(*region);
    if (loop->op != Op::kLoop) continue;
    const Graph& body = loop->region(0);
    for (Node* node : body.nodes()) {
      const auto varies = [&](Value input) { return input && input.graph() == &body; };
      if (std::none_of(node->inputs().begin(), node->inputs().end(), varies) && cannot_fail(*node))
        graph.move_before(*node, *loop);
    }
  }
}

// JAX wraps and clamps every index, which does nothing to a trip number that is in range.
void drop_index_guards(const Node& loop) {
  const auto is_trip = [&](Value x) { return before_index_casts(x) == loop.region(0).arguments()[0]; };
  const auto trips = loop.optional_input(0) ? loop.input(0).elements() : std::nullopt;
  for (const Node* node : loop.region(0).nodes()) {
    if (node->op == Op::kWhere && is_trip(node->input(2)) && node->output().has_rank() && node->output().rank() == 0) {
      const Node* test = node->input(0).produced_by(Op::kLess);
      if (test && is_trip(test->input(0)) && test->input(1).uniform() == 0.0)
        node->output().replace_all_uses_with(node->input(2));
    } else if (node->op == Op::kClip && trips && is_trip(node->input(0)) && node->optional_input(1) &&
               node->input(1).uniform() == 0.0 && node->optional_input(2)) {
      const auto last = node->input(2).elements();
      if (last && provably_less_equal(product(*trips) - 1, product(*last)))
        node->output().replace_all_uses_with(node->input(0));
    }
  }
}

void add_conjuncts(Value condition, Values& conjuncts) {
  constexpr size_t kMostConjuncts = 16;
  Values pending = {condition};
  while (!pending.empty()) {
    const Value next = before_reshapes(pending.back());
    pending.pop_back();
    if (const Node* both = next.produced_by(Op::kAnd); both && pending.size() + conjuncts.size() < kMostConjuncts) {
      pending.insert(pending.end(), {both->input(1), both->input(0)});
    } else if (next.uniform() != 1.0) {
      conjuncts.push_back(next);
    }
  }
}

Value all_of(Builder& b, const Values& conjuncts) {
  Value all;
  for (const Value conjunct : conjuncts) all = all ? b.logical_and(all, conjunct) : conjunct;
  return all;
}

class LoopRebuilder {
 public:
  LoopRebuilder(Rebuilder& rebuilder, const Node& loop, const Values& inputs)
      : rebuilder_(rebuilder),
        b_(rebuilder.builder()),
        loop_(loop),
        body_(loop.region(0)),
        trips_(inputs[0]),
        initial_(sublist(inputs, 2)) {
    if (trips_) trips_ = b_.reshape(trips_, {});
    if (inputs[1]) add_conjuncts(inputs[1], entry_conditions_);
    if (inputs[1] && body_.results()[0] != body_.arguments()[1]) add_conjuncts(body_.results()[0], conditions_);
    for (size_t i = 0; i < initial_.size(); ++i) steps_.push_back(step_of(i));
    count_trips();
    for (size_t i = 0; i < initial_.size(); ++i) writes_.push_back(write_of(i));
  }

  Values build() {
    Values start = initial_;
    for (size_t i = 0; i < start.size(); ++i) {
      if (writes_[i] && writes_[i]->keeps_last)
        start[i] = b_.full(*loop_.output(i).type().item->shape, 0, writes_[i]->item.dtype());
    }
    Values results = b_.loop(trips_, all_of(b_, entry_conditions_), start,
                             [this](Value trip, const Values& carried) { return step(trip, carried); });
    size_t scan = loop_.outputs().size();
    for (size_t i = 0; i < initial_.size(); ++i) {
      if (steps_[i] && is_counted()) results[i] = last_count(i);
      if (!writes_[i]) continue;
      const Value rows = writes_[i]->keeps_last ? b_.unsqueeze(results[i], {0}) : written_rows(i, results[scan++]);
      results[i] = argument(i).type().is_tensor() ? rows : lists::from_tensor(b_, rows);
    }
    for (size_t i = 0; i < loop_.outputs().size(); ++i) {
      const Type known = forget_dims(loop_.output(i).type(), [](const Dim& dim) { return dim.is_global(); });
      if (known.shape) results[i] = b_.assume(results[i], *known.shape);
    }
    return results;
  }

 private:
  struct Write {
    Value item;
    /// Every trip writes the only item of the list.
    bool keeps_last = false;
    bool grows = false;
    /// Of a tensor.
    int64_t axis = 0;
    /// Of the first item that is written, if that may not be 0.
    Value first_index = {};
  };

  Value argument(size_t i) const { return body_.arguments()[i + 2]; }
  Value next(size_t i) const { return body_.results()[i + 1]; }
  bool is_counted() const { return trips_ && entry_conditions_.empty() && conditions_.empty(); }

  std::optional<int64_t> step_of(size_t i) const {
    const Node* sum = next(i).producer();
    if (!sum || (sum->op != Op::kAdd && sum->op != Op::kSub) || sum->input(0) != argument(i)) return std::nullopt;
    const bool is_index = next(i).dtype() == DType::kI32 || next(i).dtype() == DType::kI64;
    const auto step = is_index && next(i).has_rank() && next(i).rank() == 0 ? scalar_of(sum->input(1)) : std::nullopt;
    return step && *step != 0 ? std::optional(static_cast<int64_t>(sum->op == Op::kAdd ? *step : -*step))
                              : std::nullopt;
  }

  Value counter(size_t i, Value trip) const {
    return b_.add(b_.mul(b_.cast(trip, initial_[i].dtype()), *steps_[i]), initial_[i]);
  }

  // A counter that ends the loop one step at a time stops on its bound.
  Value last_count(size_t i) const {
    const auto stop = stops_.find(i);
    if (stop == stops_.end() || stop->second.trips != trips_ || initial_[i].constant())
      return counter(i, b_.max(trips_, 0));
    return b_.op(*steps_[i] > 0 ? Op::kMax : Op::kMin, {initial_[i], stop->second.bound});
  }

  // One that is carried anyway is not worth deriving from the trip number.
  bool is_derived(size_t i) const {
    return steps_[i] && (is_counted() || initial_[i].constant() || loop_.output(i).uses().empty());
  }

  // The trips that a comparison of counter i with an outer value allows, if the entry makes the same comparison.
  Value trips_allowed_by(const Node& comparison, size_t i, Values& settled) {
    const size_t side = comparison.input(0) == next(i) ? 0 : 1;
    const Value old_bound = comparison.input(1 - side);
    const bool counts_up = comparison.op.is(Op::kLess, Op::kLessOrEqual) == (side == 0);
    if (comparison.input(side) != next(i) || body_.defines(old_bound) || comparison.op == Op::kEqual) return {};
    const Value bound = rebuilder_.mapped(old_bound);
    const Value entry = b_.op(comparison.op, side == 0 ? Values{initial_[i], bound} : Values{bound, initial_[i]});
    if (entry.uniform() != 1.0 && !contains(entry_conditions_, entry)) return {};
    if (counts_up != (*steps_[i] > 0)) {
      lasting_.emplace_back(comparison.output(), i);
      return {};
    }
    settled.push_back(entry);
    // The largest int64 is how models say "no limit", and the count must not overflow on it.
    constexpr int64_t kFar = int64_t{1} << 62;
    const bool may_be_far = bound.dtype() == DType::kI64 && (bound.constant() || !bound.elements());
    const Value last = b_.reshape(b_.cast(may_be_far ? b_.clip(bound, -kFar, kFar) : bound, DType::kI64), {});
    const Value first = b_.cast(initial_[i], DType::kI64);
    const int64_t stride = std::abs(*steps_[i]);
    const int64_t rounding = stride - (comparison.op.is(Op::kLessOrEqual, Op::kGreaterOrEqual) ? 0 : 1);
    const Value allowed = b_.div(b_.add(counts_up ? b_.sub(last, first) : b_.sub(first, last), rounding), stride);
    stops_[i] = {rounding == 0 && stride == 1 && bound.rank() == 0 ? allowed : Value(), bound};
    return allowed;
  }

  void count_trips() {
    Values settled;
    std::erase_if(conditions_, [&](Value condition) {
      const Node* comparison = condition.producer();
      for (size_t i = 0; comparison && is_comparison(comparison->op) && i < steps_.size(); ++i) {
        const Value allowed = steps_[i] ? trips_allowed_by(*comparison, i, settled) : Value();
        if (!allowed) continue;
        trips_ = trips_ && trips_ != allowed ? b_.min(trips_, allowed) : allowed;
        return true;
      }
      return false;
    });
    for (const auto& [condition, i] : lasting_) {
      if (stops_.contains(i)) std::erase(conditions_, condition);
    }
    std::erase_if(entry_conditions_, [&](Value condition) { return contains(settled, condition); });
  }

  bool is_trip_number(Value index) const { return before_index_casts(before_reshapes(index)) == body_.arguments()[0]; }

  std::optional<Write> write_of(size_t i) const {
    if (argument(i).type().is_tensor()) return row_write_of(i);
    const Node* writer = next(i).producer();
    const Node* made = initial_[i].produced_by(Op::kListNew);
    if (!writer || !made || argument(i).uses().size() != 1 || argument(i).sole_user() != writer ||
        next(i).uses().size() != 1)
      return std::nullopt;
    const Value item = writer->inputs().back();
    if ((writer->op != Op::kListSet && writer->op != Op::kListPush) || !item.has_rank()) return std::nullopt;
    const auto& shape = loop_.output(i).type().item->shape;
    const bool has_one_shape = shape && !any_unknown(*shape);
    if (writer->op == Op::kListSet && writer->input(1).uniform() == 0.0 && made->input(0).uniform() == 1.0) {
      const bool is_known_here =
          has_one_shape && std::all_of(shape->begin(), shape->end(), [](const Dim& dim) { return dim.is_global(); });
      return is_known_here && b_.can_compute(*shape) ? std::optional(Write{item, true}) : std::nullopt;
    }
    // Stacking demands items of one shape, so it need not be proven.
    const auto stacks = [](const Use& use) {
      return use.node->op == Op::kListStack || use.node->op == Op::kListLength;
    };
    if (!has_one_shape && !std::all_of(loop_.output(i).uses().begin(), loop_.output(i).uses().end(), stacks))
      return std::nullopt;
    for (size_t j = 0; writer->op == Op::kListSet && item.dtype() != DType::kString && j < steps_.size(); ++j) {
      if (steps_[j] != 1 || initial_[j].uniform() == 0.0 || before_index_casts(writer->input(1)) != argument(j))
        continue;
      return Write{.item = item, .grows = writer->attrs.flag("grows"), .first_index = initial_[j]};
    }
    const bool fills_in_order =
        writer->op == Op::kListPush ? made->input(0).uniform() == 0.0 : is_trip_number(writer->input(1));
    return fills_in_order
               ? std::optional(Write{item, false, writer->op == Op::kListPush || writer->attrs.flag("grows")})
               : std::nullopt;
  }

  // A tensor of which each trip replaces its own row, until all are.
  std::optional<Write> row_write_of(size_t i) const {
    const auto trips = is_counted() ? trips_.elements() : std::nullopt;
    const auto write =
        trips && next(i).uses().size() == 1 ? find_row_write(argument(i), next(i), body_.arguments()[0]) : std::nullopt;
    if (!write || !initial_[i].has_rank() || initial_[i].dim(write->axis) != trips->front()) return std::nullopt;
    return Write{.item = write->row, .axis = write->axis};
  }

  LoopStep step(Value trip, const Values& carried) {
    Values arguments = {trip, b_.scalar(1, DType::kBool)};
    for (size_t i = 0; i < carried.size(); ++i)
      arguments.push_back(is_derived(i) ? counter(i, trip) : writes_[i] ? initial_[i] : carried[i]);
    const Values results = rebuilder_.inline_region(body_, arguments);
    const int64_t end = std::ssize(carried) + 1;
    Values conditions;
    for (const Value condition : conditions_) conditions.push_back(rebuilder_.mapped(condition));
    LoopStep yielded{all_of(b_, conditions), sublist(results, 1, end), sublist(results, end)};
    for (size_t i = 0; i < carried.size(); ++i) {
      if (!writes_[i]) continue;
      Value item = rebuilder_.mapped(writes_[i]->item);
      if (initial_[i].type().is_tensor()) {
        const Dims row = pick(initial_[i].shape(), other_axes({writes_[i]->axis}, initial_[i].rank()));
        item = item.rank() == std::ssize(row) ? item : b_.squeeze(item, {writes_[i]->axis});
      }
      yielded.carried[i] = writes_[i]->keeps_last ? item : carried[i];
      if (!writes_[i]->keeps_last) yielded.scans.push_back(item);
      item_shapes_[i] = item.shape();
    }
    return yielded;
  }

  // The scan output as the whole list or tensor: with the sizes of its items even after no trip, and with zeros for
  // the items that an early end left unwritten.
  Value written_rows(size_t i, Value scan) {
    const Write& write = *writes_[i];
    if (initial_[i].type().is_tensor()) {
      Ints perm = axis_range(1, scan.rank());
      perm.insert(perm.begin() + write.axis, 0);
      return b_.reshape(b_.transpose(scan, perm), initial_[i].shape());
    }
    Dims shape = scan.shape();
    for (size_t axis = 1; axis < shape.size(); ++axis) {
      if (b_.can_compute({item_shapes_[i][axis - 1]})) shape[axis] = item_shapes_[i][axis - 1];
    }
    scan = b_.reshape(scan, shape);
    if (write.first_index) {
      Ints front(2 * shape.size(), 0);
      front[0] = 1;
      const Value pads = b_.mul(b_.cast(write.first_index, DType::kI64), b_.ints(front));
      scan = b_.op(Op::kPad, {scan, b_.mul(pads, b_.dims({min(shape[0], 1)}))});
      shape[0] = scan.dim(0);
      scan = b_.assume(scan, shape);
    }
    const Value length = lists::length(b_, initial_[i]);
    const bool fills_all =
        !write.first_index && is_counted() && before_index_casts(length) == before_index_casts(trips_);
    if (fills_all || (write.grows && length.uniform() == 0.0)) return scan;
    const Dim wanted = b_.sizes(length)[0];
    const Dim missing = write.grows ? max(wanted - shape[0], 0) : wanted - shape[0];
    Dims after(shape.size(), 0);
    after[0] = missing;
    const Value whole = scan.dtype() == DType::kString
                            ? b_.concat({scan, b_.full(concatenated({missing}, sublist(shape, 1)), 0, scan.dtype())}, 0)
                            : b_.pad(scan, Dims(shape.size(), 0), after);
    return b_.assume(whole, concatenated({shape[0] + missing}, sublist(shape, 1)));
  }

  Rebuilder& rebuilder_;
  Builder& b_;
  const Node& loop_;
  const Graph& body_;
  Value trips_;
  Values initial_;
  /// What must hold for the first trip, in the new model, and for the next one, in the old.
  Values entry_conditions_;
  Values conditions_;
  /// For each carried value.
  std::vector<std::optional<int64_t>> steps_;
  std::vector<std::optional<Write>> writes_;
  std::map<size_t, Dims> item_shapes_;
  /// For each counter that a condition bounds. `trips` is null unless it ends exactly on the bound.
  struct Stop {
    Value trips, bound;
  };
  std::map<size_t, Stop> stops_;
  /// Conditions that hold on entry, and whose counter moves away from their bound. They last unless it overflows.
  std::vector<std::pair<Value, size_t>> lasting_;
};

}  // namespace

Model restructure_loops(Model model) {
  // Counting comes first, then the writes that use the counters, then the loops that read what those wrote.
  constexpr int kRounds = 3;
  for (int round = 0; round < kRounds && count_nodes(model.main(), Op::kLoop) > 0; ++round) {
    forward_invariants(model.main());
    hoist_invariants(model.main());
    walk(model.main(), [](const Node& node) {
      if (node.op == Op::kLoop) drop_index_guards(node);
    });
    model = rebuild(model, [](Rebuilder& rebuilder, const Node& node, const Values& inputs) -> std::optional<Values> {
      if (node.op != Op::kLoop || node.output().is_blocked()) return std::nullopt;
      return LoopRebuilder(rebuilder, node, inputs).build();
    });
  }
  return model;
}

}  // namespace tensorferry
