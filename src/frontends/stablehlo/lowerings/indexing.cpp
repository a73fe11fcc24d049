// gather, scatter and dynamic slices.
//
// The axes of the operand that indices reach into are merged into one, so that a single Gather or Scatter serves. To
// keep track of the other axes each has a label: an operand's axis its own number, and a batch axis of the indices
// the operand's rank plus its position.
#include "frontends/stablehlo/lowerings/common.h"
#include "frontends/stablehlo/lowerings/scalar_function.h"
#include "frontends/stablehlo/lowerings/tables.h"
#include "ops/exact.h"
#include "ops/simplify.h"

namespace tensorferry::hlo {
namespace {

// The same for gather and scatter, under different names.
struct DimensionNumbers {
  /// The axes of the result, or of the updates, that run through a window.
  Ints window_axes;
  /// The operand's axes that windows lack.
  Ints collapsed, operand_batching;
  Ints index_batching;
  /// The operand's axis for each component of an index.
  Ints indexed;
  int64_t vector_axis;

  Ints operand_window_axes(int64_t rank) const {
    return of_length(remaining_axes(concatenated(collapsed, operand_batching), rank), std::ssize(window_axes),
                     "window axes");
  }

  Ints labels(int64_t rank, int64_t batch_rank) const {
    const Ints own = concatenated(window_axes, remaining_axes(window_axes, batch_rank + std::ssize(window_axes)));
    return pick(concatenated(operand_window_axes(rank), axis_range(rank, rank + batch_rank)), inverse_permutation(own));
  }
};

// Axes that only one side has are of size 1.
Value relabelled(Builder& b, Value x, const Ints& from, const Ints& to) {
  Ints dropped, places;
  for (int64_t axis = 0; axis < std::ssize(of_length(from, x.rank(), "axes")); ++axis) {
    const auto place = std::find(to.begin(), to.end(), from[axis]);
    place == to.end() ? dropped.push_back(axis) : places.push_back(place - to.begin());
  }
  return placed_at(b, b.squeeze(x, dropped), places, std::ssize(to));
}

Value as_index(Builder& b, Value x) {
  if (x.dtype() == DType::kU64) x = b.min(x, INT64_MAX);
  return b.cast(x, DType::kI64);
}

// Where windows start.
struct Starts {
  Dims batch;
  /// For each axis of the operand, a tensor that broadcasts to `batch`, or null for 0.
  Values along;
};

Starts starts_of(Builder& b, Value indices, const DimensionNumbers& numbers, int64_t rank) {
  const int64_t vector_axis = normalize_axis(numbers.vector_axis, indices.rank() + 1);
  const bool has_vector = vector_axis < indices.rank();
  if (provably_differ(has_vector ? indices.dim(vector_axis) : 1, std::ssize(numbers.indexed))) {
    refuse("its indices {} do not have {} components", to_string(indices.type()), numbers.indexed.size());
  }
  checked_axes(concatenated(numbers.indexed, numbers.operand_batching), rank);
  Starts starts{has_vector ? pick(indices.shape(), other_axes({vector_axis}, indices.rank())) : indices.shape(),
                Values(rank)};
  for (size_t i = 0; i < numbers.indexed.size(); ++i) {
    const Value component = !has_vector                   ? indices
                            : numbers.indexed.size() == 1 ? b.squeeze(indices, {vector_axis})
                                                          : b.gather(indices, i, vector_axis);
    starts.along[numbers.indexed[i]] = as_index(b, component);
  }
  of_length(checked_axes(numbers.index_batching, indices.rank()), std::ssize(numbers.operand_batching),
            "batching axes");
  for (size_t i = 0; i < numbers.index_batching.size(); ++i) {
    const int64_t axis =
        normalize_axis(numbers.index_batching[i] - (numbers.index_batching[i] > vector_axis), std::ssize(starts.batch));
    starts.along[numbers.operand_batching[i]] = iota_along(b, starts.batch[axis], axis, std::ssize(starts.batch));
  }
  return starts;
}

// Moves a start so that its window lies inside the axis. Null for 0.
Value clamped(Builder& b, Value start, const Dim& size, const Dim& window) {
  if (provably_less_equal(size + 1, window))
    refuse("its window of {} exceeds an axis of {}", to_string(window), to_string(size));
  if (size == window || start.uniform() == 0.0) return {};
  return b.clip(start, 0, b.dim(size - window));
}

// The elements that some windows cover, as positions along one axis of a view of the operand.
class Addressing {
 public:
  /// Axes that are not in `merged` are taken whole.
  Addressing(Builder& b, Dims shape, Ints merged) : b_(b), shape_(std::move(shape)), merged_(std::move(merged)) {
    const bool adjacent = !merged_.empty() && merged_.back() - merged_.front() + 1 == std::ssize(merged_);
    const Ints others = other_axes(merged_, std::ssize(shape_));
    before_ = sublist(others, 0, adjacent ? merged_.front() : 0);
    after_ = sublist(others, std::ssize(before_));
  }

  int64_t axis() const { return std::ssize(before_); }
  Dim length() const { return product(pick(shape_, merged_)); }
  /// The shape of the view, with other sizes in place of the merged axis.
  Dims around(const Dims& middle) const {
    return concatenated(concatenated(pick(shape_, before_), middle), pick(shape_, after_));
  }

  Value view(Value x) const { return b_.reshape(b_.transpose(x, order()), around({length()})); }
  Value restore(Value view) const {
    return b_.transpose(b_.reshape(view, pick(shape_, order())), inverse_permutation(order()));
  }

  /// Has the batch axes, then one for each merged axis on which windows are not of size 1.
  Value positions(const Starts& starts, const Dims& window) const {
    const Ints spanned = spanned_axes(window);
    const int64_t batch_rank = std::ssize(starts.batch);
    const int64_t rank = batch_rank + std::ssize(spanned);
    Value first = b_.dim(0);
    Value offsets = b_.dim(0);
    for (int64_t i = 0, next = batch_rank; i < std::ssize(merged_); ++i) {
      const Value stride = b_.dim(product(pick(shape_, sublist(merged_, i + 1))));
      if (const Value start = starts.along[merged_[i]]) first = b_.add(first, b_.mul(start, stride));
      if (contains(spanned, merged_[i]))
        offsets = b_.add(offsets, b_.mul(iota_along(b_, window[merged_[i]], next++, rank), stride));
    }
    if (first.rank() > 0) first = b_.unsqueeze(first, axis_range(batch_rank, rank));
    return b_.broadcast_to(b_.add(first, offsets), concatenated(starts.batch, pick(window, spanned)));
  }

  /// Of what the positions pick from the view.
  Ints labels(const Starts& starts, const Dims& window) const {
    const Ints batch = axis_range(std::ssize(shape_), std::ssize(shape_) + std::ssize(starts.batch));
    return concatenated(concatenated(concatenated(before_, batch), spanned_axes(window)), after_);
  }

 private:
  Ints order() const { return concatenated(concatenated(before_, merged_), after_); }
  Ints spanned_axes(const Dims& window) const {
    Ints axes = merged_;
    std::erase_if(axes, [&](int64_t axis) { return window[axis] == 1; });
    return axes;
  }

  Builder& b_;
  Dims shape_;
  Ints merged_, before_, after_;
};

// One window; `starts` are clamped scalars.
Value window_at(Builder& b, Value x, const Values& starts, const Dims& window) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Value start = starts[axis] ? starts[axis] : b.dim(0);
    Dims shape = x.shape();
    shape[axis] = window[axis];
    if (const auto known = start.constant_ints()) {
      x = b.slice_axis(x, axis, known->front(), known->front() + window[axis]);
    } else if (window[axis] == 1) {
      x = b.unsqueeze(b.gather(x, start, axis), {axis});
    } else {
      const Value first = b.unsqueeze(start, {0});
      x = b.op(Op::kSlice, {x, first, b.add(first, b.dims({window[axis]})), b.ints({axis})});
    }
    x = b.assume(x, shape);
  }
  return x;
}

Value gathered(Builder& b, const SourceOp& op, const Dims& window) {
  Value x = op.input(0);
  const int64_t rank = x.rank();
  of_length(window, rank, "slice sizes");
  const DimensionNumbers numbers{
      op.attrs.ints("offset_dims", {}),           op.attrs.ints("collapsed_slice_dims", {}),
      op.attrs.ints("operand_batching_dims", {}), op.attrs.ints("start_indices_batching_dims", {}),
      op.attrs.ints("start_index_map", {}),       op.attrs.integer("index_vector_dim", 0)};
  Starts starts = starts_of(b, op.input(1), numbers, rank);
  const Ints labels = numbers.labels(rank, std::ssize(starts.batch));
  const Dims shape = pick(concatenated(window, starts.batch), labels);
  if (contains(shape, 0) || contains(window, 0)) return b.full(shape, 0, x.dtype());
  for (const int64_t axis : numbers.indexed)
    starts.along[axis] = clamped(b, starts.along[axis], x.dim(axis), window[axis]);
  if (starts.batch.empty()) return relabelled(b, window_at(b, x, starts.along, window), axis_range(0, rank), labels);

  Ints merged;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (starts.along[axis]) {
      merged.push_back(axis);
    } else if (window[axis] != x.dim(axis)) {
      x = b.slice_axis(x, axis, 0, window[axis]);
    }
  }
  const Addressing addressing(b, x.shape(), merged);
  const Value picked = b.gather(addressing.view(x), addressing.positions(starts, window), addressing.axis());
  return b.assume(relabelled(b, picked, addressing.labels(starts, window), labels), shape);
}

Values gather(Builder& b, const SourceOp& op) { return {gathered(b, op, to_dims(op.attrs.ints("slice_sizes")))}; }
Values dynamic_gather(Builder& b, const SourceOp& op) { return {gathered(b, op, b.sizes(op.input(2)))}; }

Values clamped_starts(Builder& b, Value x, const Values& given, const Dims& window) {
  Values starts = of_length(given, x.rank(), "start indices");
  of_length(window, x.rank(), "slice sizes");
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    starts[axis] = clamped(b, as_index(b, b.assume_rank(starts[axis], 0)), x.dim(axis), window[axis]);
  }
  return starts;
}

// XlaDynamicSlice may give the sizes as a last input.
Values dynamic_slice(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Dims window =
      op.attrs.has("slice_sizes") ? to_dims(op.attrs.ints("slice_sizes")) : b.sizes(op.input(x.rank() + 1));
  if (contains(window, 0)) return {b.full(window, 0, x.dtype())};
  return {window_at(b, x, clamped_starts(b, x, sublist(op.inputs, 1, x.rank() + 1), window), window)};
}

// Writes slices of `updates` to a vector of `positions` along `axis`.
Value written(Builder& b, Value x, Value positions, Value updates, int64_t axis, Combiner combiner, bool distinct) {
  // ONNX forbids repeated positions in a ScatterND that replaces.
  if (combiner == Combiner::kReplace && distinct && axis == 0) {
    return b.assume(b.op(Op::kScatterND, {x, b.unsqueeze(positions, {1}), updates}), x.shape());
  }
  Attributes attrs = {{"axis", axis}};
  if (combiner != Combiner::kReplace) {
    attrs.set("reduction", combiner == Combiner::kAdd   ? "add"
                           : combiner == Combiner::kMul ? "mul"
                           : combiner == Combiner::kMax ? "max"
                                                        : "min");
    if (combiner == Combiner::kMax || combiner == Combiner::kMin) attrs = exact(attrs);
  }
  const Value spread = b.broadcast_to(placed_at(b, positions, {axis}, x.rank()), updates.shape());
  return b.assume(b.op(Op::kScatterElements, {x, spread, updates}, attrs), x.shape());
}

Values written_one_by_one(Builder& b, const ScalarFunction& function, const Values& views, Value positions,
                          const Values& updates, int64_t axis) {
  return b.loop(b.dim(positions.dim(0)), {}, views, [&](Value trip, const Values& current) {
    const Value which = b.unsqueeze(trip, {0});
    const Value position = b.gather(positions, which);
    Values arguments;
    for (const Value x : current) arguments.push_back(b.gather(x, position, axis));
    for (const Value x : updates) arguments.push_back(b.gather(x, which, axis));
    Values next = function(arguments);
    for (size_t i = 0; i < next.size(); ++i)
      next[i] = written(b, current[i], position, next[i], axis, Combiner::kReplace, true);
    return LoopStep{{}, next};
  });
}

// The axes on which windows are not all of the operand, and those between them, so that it need not be transposed.
Ints partial_axes(const Starts& starts, const Dims& shape, const Dims& window) {
  Ints axes = axis_range(0, std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return !starts.along[axis] && window[axis] == shape[axis]; });
  return axes.empty() ? axes : axis_range(axes.front(), axes.back() + 1);
}

// The layer, if the write goes into part of one of a stack of caches. It then copies only that.
std::optional<int64_t> only_layer_written(const Starts& starts, const Dims& shape, const Dims& window) {
  constexpr size_t kFewestAxesOfCaches = 4;
  const bool is_stack = shape.size() >= kFewestAxesOfCaches && shape[0].is_static() && shape[0].value() > 1 &&
                        shape[0].value() <= kMostLayers && window[0] == 1;
  const auto is_computed = [](Value start) { return start && !start.constant(); };
  const auto layer = starts.along.empty() || !starts.along[0] ? 0 : starts.along[0].uniform();
  if (!is_stack || !layer || std::ranges::none_of(starts.along, is_computed)) return std::nullopt;
  return static_cast<int64_t>(*layer);
}

Value with_window(Builder& b, Value x, Value update, Starts starts) {
  if (const auto layer = only_layer_written(starts, x.shape(), update.shape())) {
    starts.along[0] = {};
    return with_layer(b, x, *layer, with_window(b, b.slice_axis(x, 0, *layer, *layer + 1), update, starts));
  }
  const Ints axes = partial_axes(starts, x.shape(), update.shape());
  if (axes.empty()) return update;
  const Addressing addressing(b, x.shape(), axes);
  const Dim count = product(pick(update.shape(), axes));
  const Value positions = b.reshape(addressing.positions(starts, update.shape()), {count});
  const Value rows = Addressing(b, update.shape(), axes).view(update);
  return addressing.restore(
      written(b, addressing.view(x), positions, rows, addressing.axis(), Combiner::kReplace, true));
}

Values dynamic_update_slice(Builder& b, const SourceOp& op) {
  const auto [x, update] = op.first<2>();
  if (contains(update.shape(), 0)) return {x};
  return {with_window(b, x, update, {{}, clamped_starts(b, x, sublist(op.inputs, 2), update.shape())})};
}

// Clamps the starts, and tells for each window whether it lay inside the operand already.
Value clamp_and_check(Builder& b, Starts& starts, const Ints& indexed, const Dims& shape, const Dims& window) {
  Value inside = b.scalar(1, DType::kBool);
  for (const int64_t axis : indexed) {
    const Value given = starts.along[axis];
    const Value start = starts.along[axis] = clamped(b, given, shape[axis], window[axis]);
    inside = b.logical_and(inside, b.equal(given, start ? start : b.dim(0)));
  }
  return inside;
}

Values combined_at(Builder& b, const SourceOp& op, const Values& views, Value positions, const Values& updates,
                   int64_t axis) {
  const ScalarFunction function(b, op, 0, concatenated(views, views), views.size());
  const bool distinct = op.attrs.flag("unique_indices") || positions.dim(0) == 1;
  Values results;
  for (size_t i = 0; i < views.size(); ++i) {
    if (function.combiner(i) == Combiner::kOther)
      return written_one_by_one(b, function, views, positions, updates, axis);
    results.push_back(written(b, views[i], positions, updates[i], axis, function.combiner(i), distinct));
  }
  return results;
}

// Whether no two windows meet, wherever their starts are clamped to.
bool windows_stay_apart(const Starts& starts, const DimensionNumbers& numbers, const Dims& window) {
  if (product(starts.batch) == 1 || std::ssize(numbers.index_batching) == std::ssize(starts.batch)) return true;
  return std::ranges::any_of(numbers.indexed, [&](int64_t axis) {
    const auto known = starts.along[axis] && window[axis] == 1 ? starts.along[axis].constant_ints() : std::nullopt;
    return known && product(starts.batch) == std::ssize(*known) && *known == axis_range(0, std::ssize(*known));
  });
}

// As XLA does, it skips the whole of a window that sticks out. Such a window writes back what is there, or if that
// could undo another's write, it goes to a spare position behind the operand, which costs two copies of that.
Values scatter(Builder& b, const SourceOp& op) {
  const auto count = static_cast<int64_t>(op.outputs);
  Values operands = sublist(of_length(op.inputs, 2 * count + 1, "inputs"), 0, count);
  Values updates = sublist(op.inputs, count + 1);
  Dims shape = op.input(0).shape();
  const int64_t rank = std::ssize(shape);
  if (contains(shape, 0) || contains(op.input(count + 1).shape(), 0)) return operands;
  const DimensionNumbers numbers{
      op.attrs.ints("update_window_dims", {}),           op.attrs.ints("inserted_window_dims", {}),
      op.attrs.ints("input_batching_dims", {}),          op.attrs.ints("scatter_indices_batching_dims", {}),
      op.attrs.ints("scatter_dims_to_operand_dims", {}), op.attrs.integer("index_vector_dim", 0)};
  Starts starts = starts_of(b, op.input(count), numbers, rank);
  const Ints labels = numbers.labels(rank, std::ssize(starts.batch));
  Dims window(rank, 1);
  const Ints window_axes = numbers.operand_window_axes(rank);
  for (size_t i = 0; i < window_axes.size(); ++i) window[window_axes[i]] = updates[0].dim(numbers.window_axes[i]);
  const Value inside = clamp_and_check(b, starts, numbers.indexed, shape, window);
  const bool may_skip = inside.uniform() != 1.0;
  const bool writes_back = may_skip && count == 1 && windows_stay_apart(starts, numbers, window) &&
                           ScalarFunction(b, op, 0, {operands[0], operands[0]}, 1).combiner(0) == Combiner::kReplace;
  const int64_t layer = count == 1 ? only_layer_written(starts, shape, window).value_or(-1) : -1;
  if (layer >= 0) {
    starts.along[0] = {};
    operands[0] = b.slice_axis(operands[0], 0, layer, layer + 1);
    shape[0] = 1;
  }

  const Addressing addressing(b, shape, partial_axes(starts, shape, window));
  const int64_t axis = addressing.axis();
  Value positions = addressing.positions(starts, window);
  const Value counts = b.unsqueeze(inside, axis_range(inside.rank(), may_skip ? positions.rank() : 0));
  const Dims covered = positions.shape();
  if (may_skip && !writes_back) positions = b.where(counts, positions, b.dim(addressing.length()));
  positions = b.reshape(positions, {product(covered)});
  for (int64_t i = 0; i < count; ++i) {
    operands[i] = addressing.view(operands[i]);
    Dims spare(operands[i].rank(), 0);
    spare[axis] = may_skip && !writes_back;
    operands[i] = b.pad(operands[i], Dims(spare.size(), 0), spare);
    updates[i] = b.reshape(relabelled(b, updates[i], labels, addressing.labels(starts, window)),
                           addressing.around(positions.shape()));
  }
  if (writes_back) {
    const Value flags = b.reshape(b.broadcast_to(counts, covered), positions.shape());
    updates[0] =
        b.where(placed_at(b, flags, {axis}, updates[0].rank()), updates[0], b.gather(operands[0], positions, axis));
  }
  Values results = combined_at(b, op, operands, positions, updates, axis);
  for (Value& x : results) x = addressing.restore(b.slice_axis(x, axis, 0, addressing.length()));
  return layer >= 0 ? Values{with_layer(b, op.input(0), layer, results[0])} : results;
}

}  // namespace

LoweringTable indexing_lowerings() {
  return {
      {"dynamic_gather", dynamic_gather},
      {"dynamic_slice", dynamic_slice},
      {"dynamic_update_slice", dynamic_update_slice},
      {"gather", gather},
      {"scatter", scatter},
  };
}

}  // namespace tensorferry::hlo
