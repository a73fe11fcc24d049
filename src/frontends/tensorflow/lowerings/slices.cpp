// Operators that take parts of a tensor.
#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/ragged_rows.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/lists.h"

namespace tensorferry::tf {
namespace {

// Beyond any size, and small enough to compute with.
constexpr int64_t kFar = int64_t{1} << 48;

struct Ranges {
  Ints axes;
  Dims starts, ends, steps;

  void add(int64_t axis, const Dim& start, const Dim& end, const Dim& step = 1) {
    axes.push_back(axis);
    starts.push_back(start);
    ends.push_back(end);
    steps.push_back(step);
  }

  Value take(Builder& b, Value x) const {
    if (const auto known = static_values(steps)) return b.slice(x, axes, starts, ends, *known);
    return b.op(Op::kSlice, {x, b.dims(starts), b.dims(ends), b.ints(axes), b.dims(steps)});
  }
};

Value slice_by_vectors(Builder& b, Value x, Value starts, Value sizes) {
  const Value part = b.op(Op::kSlice, {x, starts, b.add(starts, b.where(b.less(sizes, 0), kFar, sizes))});
  auto known = sizes.elements();
  for (size_t i = 0; known && i < known->size(); ++i) {
    if (!(*known)[i].is_nonnegative()) (*known)[i] = Dim::unknown();
  }
  return known ? b.assume(part, *known) : part;
}

// A size of -1 means "to the end".
Values slice(Builder& b, const SourceOp& op) {
  auto [x, begin, size] = op.first<3>();
  const auto count = x.has_rank() ? x.rank() : static_length(begin) ? static_length(begin) : static_length(size);
  if (count) x = b.assume_rank(x, *count);
  if (!count || (*count > 0 && (!begin.elements() || !size.elements())))
    return {slice_by_vectors(b, x, as_int64(b, begin), as_int64(b, size))};
  const Dims starts = sizes_from(b, begin, *count);
  Dims sizes = integers_from(b, size, *count);
  Ranges ranges;
  for (int64_t i = 0; i < *count; ++i) {
    const bool to_end = sizes[i] == -1;
    const Dim end = to_end ? Dim(INT64_MAX) : starts[i] + sizes[i] + max(-sizes[i], 0) * kFar;
    if (starts[i] != 0 || (!to_end && sizes[i] != x.dim(i))) ranges.add(i, starts[i], end);
    sizes[i] = to_end ? x.dim(i) - starts[i] : sizes[i].is_nonnegative() ? sizes[i] : Dim::unknown();
  }
  return {b.assume(ranges.take(b, x), sizes)};
}

void add_strided_range(Builder& b, Value x, int64_t axis, std::optional<Dim> begin, std::optional<Dim> end,
                       const Dim& step, Ranges& ranges) {
  if (!begin && !end && step == 1) return;
  const bool is_forward = step.is_nonnegative();
  const bool is_backward = provably_less_equal(step, -1);
  const auto is_negative = [&](const Dim& number) { return b.less(b.dims({number}), 0); };
  const auto choose = [&](Value condition, const Dim& yes, const Dim& no) {
    return b.integers(b.where(condition, b.dims({yes}), b.dims({no})))[0];
  };
  const bool ends_behind_last = end && provably_less_equal(INT32_MAX, *end);
  // Going back from before the first element gives nothing in TensorFlow, and that element in ONNX.
  Dim backward_end = end.value_or(-INT64_MAX);
  if (begin && !is_forward && !ends_behind_last && !provably_less_equal(-1, *begin)) {
    backward_end = choose(b.less(b.dims({*begin}), b.dims({-size_along(b, x, axis)})), 0, backward_end);
  }
  const auto by_direction = [&](const Dim& backward, const Dim& forward) {
    return is_forward || backward == forward ? forward
           : is_backward                     ? backward
                                             : choose(is_negative(step), backward, forward);
  };
  ranges.add(axis, begin ? *begin : by_direction(-1, 0), by_direction(backward_end, end.value_or(INT64_MAX)), step);
}

// Axes after the ellipsis count from the end, so that the rank need not be known.
Values strided_slice(Builder& b, const SourceOp& op) {
  Value x = op.input(0);
  std::optional<int64_t> length;
  for (size_t i = 1; i < 4 && !length; ++i) length = static_length(op.input(i));
  if (!length || *length > 63) refuse("the number of its bounds must be known before the model runs");
  const Dims begins = integers_from(b, op.input(1), *length);
  const Dims ends = integers_from(b, op.input(2), *length);
  const Dims steps = integers_from(b, op.input(3), *length);
  const auto has = [&](std::string_view mask, int64_t i) { return ((op.attrs.integer(mask) >> i) & 1) != 0; };
  const auto bound = [&](std::string_view mask, const Dims& given, int64_t i) {
    return has(mask, i) ? std::nullopt : std::optional(given[i]);
  };

  Ranges ranges;
  std::vector<std::pair<int64_t, Dim>> indexed;
  Ints new_axes;
  int64_t ellipsis = 0;
  while (ellipsis < *length && !has("ellipsis_mask", ellipsis)) ++ellipsis;
  const auto read = [&](int64_t first, int64_t last, int64_t direction) {
    int64_t axis = direction > 0 ? 0 : -1;
    int64_t result_axis = axis;
    for (int64_t i = first; i != last; i += direction) {
      if (has("new_axis_mask", i)) {
        new_axes.push_back(std::exchange(result_axis, result_axis + direction));
        continue;
      }
      if (has("shrink_axis_mask", i)) {
        indexed.emplace_back(axis, begins[i]);
      } else {
        add_strided_range(b, x, axis, bound("begin_mask", begins, i), bound("end_mask", ends, i), steps[i], ranges);
        result_axis += direction;
      }
      axis += direction;
    }
  };
  read(0, ellipsis, 1);
  if (ellipsis < *length) read(*length - 1, ellipsis, -1);

  const bool is_gathered = (indexed.size() == 1 && ranges.axes.empty()) ||
                           std::any_of(indexed.begin(), indexed.end(), [](auto& at) { return !at.second.is_static(); });
  Ints removed;
  for (const auto& [axis, index] : indexed) {
    if (is_gathered) break;
    ranges.add(axis, index, index == -1 ? Dim(INT64_MAX) : index + 1);
    removed.push_back(axis);
  }
  x = b.squeeze(ranges.take(b, x), removed);
  // From the inside out, so that the axes still to come keep their numbers.
  for (auto at = indexed.rbegin(); is_gathered && at != indexed.rend(); ++at) {
    x = b.gather(x, b.dim(at->second), x.has_rank() ? normalize_axis(at->first, x.rank()) : at->first);
  }
  return {b.unsqueeze(x, new_axes)};
}

Values split_evenly(Builder& b, const SourceOp& op) {
  const Value x = op.input(1);
  const int64_t count = op.attrs.integer("num_split");
  if (count < 1 || count != static_cast<int64_t>(op.outputs)) refuse("it splits into {} parts", count);
  return for_axis(b, op.input(0), x, [&](int64_t axis) {
    const Dim size = size_along(b, x, axis);
    if (size.is_static()) return b.split(x, axis, Dims(count, floor_div(size, count)));
    return b.split(x, axis, Dims(count, exact_div(size, count).value_or(floor_div(size, count))));
  });
}

// One size may be -1, for the rest.
Values split_by_sizes(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Dims given = integers_from(b, op.input(1), op.attrs.integer("num_split"));
  return for_axis(b, op.input(2), x, [&](int64_t axis) {
    if (!op.input(1).elements()) {
      const Value sizes = b.reshape(as_int64(b, op.input(1)), {std::ssize(given)});
      const Value rest = b.sub(b.dim(size_along(b, x, axis) - 1), b.reduce(Op::kReduceSum, sizes, {0}));
      return b.op_with_outputs(Op::kSplit, given.size(), {x, b.where(b.less(sizes, 0), rest, sizes)}, {{"axis", axis}});
    }
    Dim rest = size_along(b, x, axis);
    for (const Dim& size : given) rest = rest - max(size, 0);
    Dims sizes;
    for (const Dim& size : given) sizes.push_back(max(size, 0) + max(-size, 0) * rest);
    return b.split(x, axis, sizes);
  });
}

Values unpack(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const int64_t axis = op.attrs.integer("axis");
  Values parts = op.outputs == 0 ? Values() : b.split(x, axis, Dims(op.outputs, 1));
  for (Value& part : parts) part = b.squeeze(part, {axis});
  return parts;
}

// The batch axes fold into the gathered one, with an offset for each batch.
Value gather_batches(Builder& b, Value x, Value indices, int64_t axis, int64_t batch_axes) {
  if (batch_axes > axis || batch_axes > indices.rank()) refuse("it has {} batch axes", batch_axes);
  if (axis == x.rank() - 1 && batch_axes == axis && indices.rank() == x.rank()) {
    return b.op(Op::kGatherElements, {x, as_int64(b, indices)}, {{"axis", axis}});
  }
  const Dims batch = sublist(x.shape(), 0, batch_axes);
  const Dims others = concatenated(sublist(x.shape(), batch_axes, axis), sublist(x.shape(), axis + 1));
  const Value rows = b.reshape(move_axis(b, x, axis, batch_axes), concatenated({product(batch) * x.dim(axis)}, others));
  const DType dtype =
      indices.dtype() == DType::kI32 && provably_less_equal(rows.dim(0), INT32_MAX) ? DType::kI32 : DType::kI64;
  const Value offsets = b.reshape(b.cast(b.mul(b.iota(product(batch)), b.dim(x.dim(axis))), dtype),
                                  concatenated(batch, Dims(indices.rank() - batch_axes, 1)));
  const Value taken = b.gather(rows, b.add(b.cast(indices, dtype), offsets));
  const int64_t between = indices.rank() + axis - batch_axes;
  const Ints head = concatenated(axis_range(0, batch_axes), axis_range(indices.rank(), between));
  return b.transpose(taken, concatenated(head, other_axes(head, taken.rank())));
}

Values gather(Builder& b, const SourceOp& op) {
  const auto [x, indices] = op.first<2>();
  // TFLite's converter turns a list that is only read into its tensor, and reading an item into this.
  if (const Value rows = unwrap_rows(x); rows && indices.rank() == 0) return {lists::get(b, rows, indices, {})};
  int64_t batch_axes = op.attrs.integer("batch_dims", 0);
  if (batch_axes < 0) batch_axes += indices.rank();
  if (batch_axes < 0) refuse("its batch axes are out of range");
  return for_axis(b, op.optional_input(2) ? op.input(2) : b.dim(0), x, [&, x = x, indices = indices](int64_t axis) {
    if (x.has_rank()) axis = normalize_axis(axis, x.rank());
    if (batch_axes == 0) return Values{b.gather(x, indices, axis)};
    return Values{gather_batches(b, x, indices, axis == 0 ? batch_axes : normalize_axis(axis, x.rank()), batch_axes)};
  });
}

Values gather_nd(Builder& b, const SourceOp& op) {
  const auto [x, indices] = op.first<2>();
  if (op.attrs.text("bad_indices_policy", "") == "IGNORE") refuse("it ignores indices that are out of range");
  if (!x.has_rank() || !indices.has_rank() || !indices.dim(-1).is_static()) {
    return {b.op(Op::kGatherND, {x, as_int64(b, indices)})};
  }
  const Dims shape = concatenated(sublist(indices.shape(), 0, -1), sublist(x.shape(), indices.dim(-1).value()));
  if (indices.dim(-1) == 0) return {b.broadcast_to(x, shape)};
  return {b.assume(b.op(Op::kGatherND, {x, as_int64(b, indices)}), shape)};
}

}  // namespace

LoweringTable slice_lowerings() {
  return {
      {"Gather", gather},
      {"GatherNd", gather_nd},
      {"GatherV2", gather},
      {"Slice", slice},
      {"Split", split_evenly},
      {"SplitV", split_by_sizes},
      {"StridedSlice", strided_slice},
      {"Unpack", unpack},
  };
}

}  // namespace tensorferry::tf
