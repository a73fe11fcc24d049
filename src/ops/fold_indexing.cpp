// Folding of gathers, scatters, searches and running sums. An index out of range is left to the runtime.
#include <cmath>
#include <map>
#include <utility>

#include "ir/tensor_views.h"
#include "ops/exact.h"
#include "ops/folding_rules.h"

namespace tensorferry {
namespace {

// Row-major positions in the first operand.
using Positions = std::optional<Ints>;

std::optional<int64_t> index_below(int64_t size, int64_t index, const Evaluation& e) {
  if (index < 0 && !e.call.attrs.has(kNoNegativeIndex)) index += size;
  return index >= 0 && index < size ? std::optional(index) : std::nullopt;
}

// One for each index of GatherElements or ScatterElements.
Positions element_positions(const Evaluation& e) {
  const Ints& dims = e.input(0).dims();
  const Tensor& indices = e.input(1);
  if (indices.count() > e.most_walked || indices.rank() != std::ssize(dims)) return std::nullopt;
  const int64_t axis = normalize_axis(e.call.attrs.integer("axis", 0), indices.rank());
  const auto exceeds = [&](int64_t other) { return indices.dims()[other] > dims[other]; };
  if (std::ranges::any_of(other_axes({axis}, indices.rank()), exceeds)) return std::nullopt;
  StridedLayout others{indices.dims(), row_major_strides(dims)};
  const int64_t stride = std::exchange(others.strides[axis], 0);
  Ints positions = indices.ints();
  for (int64_t i = 0; i < indices.count(); ++i) {
    const auto index = index_below(dims[axis], positions[i], e);
    if (!index) return std::nullopt;
    positions[i] = others.position_of(i) + *index * stride;
  }
  return positions;
}

// One for each element of the slices that GatherND or ScatterND name.
Positions slice_positions(const Evaluation& e) {
  const Ints& dims = e.input(0).dims();
  const Tensor& indices = e.input(1);
  const int64_t batch_rank = e.call.attrs.integer("batch_dims", 0);
  if (indices.count() == 0 || indices.count() > e.most_walked || batch_rank < 0 || batch_rank >= indices.rank())
    return std::nullopt;
  const int64_t depth = indices.dims().back();
  const Ints batch = sublist(dims, 0, batch_rank);
  if (batch_rank + depth > std::ssize(dims) || batch != sublist(indices.dims(), 0, batch_rank)) return std::nullopt;
  const int64_t slices = indices.count() / depth;
  const int64_t length = element_count(sublist(dims, batch_rank + depth));
  if (length > e.most_walked / slices) return std::nullopt;
  const int64_t slices_in_batch = slices / element_count(batch);
  const Ints numbers = indices.ints();
  Ints positions;
  for (int64_t slice = 0; slice < slices; ++slice) {
    int64_t row = slice / slices_in_batch;
    for (int64_t i = 0; i < depth; ++i) {
      const auto index = index_below(dims[batch_rank + i], numbers[slice * depth + i], e);
      if (!index) return std::nullopt;
      row = row * dims[batch_rank + i] + *index;
    }
    for (int64_t i = 0; i < length; ++i) positions.push_back(row * length + i);
  }
  return positions;
}

Folded gathered_at(const Tensor& x, const Positions& positions, const Ints& dims) {
  // Single elements of an expression are slow to read.
  if (!positions || (x.depth() > 0 && x.count() > kMostEager)) return std::nullopt;
  return gathered(x.loaded(), *positions, dims);
}

// The types whose elements an int64 or a double holds, and which sum as those do.
bool has_plain_arithmetic(DType dtype) {
  return dtype == DType::kF32 || dtype == DType::kF64 || (is_integer(dtype) && dtype != DType::kU64);
}

int64_t combined(std::string_view reduction, int64_t x, int64_t y, DType) {
  if (reduction == "add") return static_cast<int64_t>(static_cast<uint64_t>(x) + static_cast<uint64_t>(y));
  if (reduction == "mul") return static_cast<int64_t>(static_cast<uint64_t>(x) * static_cast<uint64_t>(y));
  return reduction == "max" ? std::max(x, y) : std::min(x, y);
}

double combined(std::string_view reduction, double x, double y, DType dtype) {
  if (reduction == "max") return x > y || std::isnan(x) ? x : y;
  if (reduction == "min") return x < y || std::isnan(x) ? x : y;
  const double result = reduction == "add" ? x + y : x * y;
  return dtype == DType::kF32 ? static_cast<float>(result) : result;
}

// Each step combines the item at its second position into that at its first.
Tensor accumulated(const Tensor& items, std::string_view reduction,
                   const std::vector<std::pair<int64_t, int64_t>>& steps) {
  const auto run = [&](auto numbers) {
    for (const auto& [into, from] : steps)
      numbers[into] = combined(reduction, numbers[into], numbers[from], items.dtype());
    return numbers;
  };
  return is_float(items.dtype()) ? Tensor::from_floats(items.dtype(), items.dims(), run(items.floats()))
                                 : Tensor::from_ints(items.dtype(), items.dims(), run(items.ints()));
}

// `base` with `values` at the ascending `positions`.
Tensor patched(const Tensor& base, const Ints& positions, const Tensor& values) {
  const auto read = [=, width = byte_size(base.dtype())](int64_t first, int64_t count, char* out) {
    base.read(first, count, out);
    for (auto at = std::ranges::lower_bound(positions, first); at != positions.end() && *at < first + count; ++at)
      values.read(at - positions.begin(), 1, out + (*at - first) * width);
  };
  return Tensor::deferred(base.dtype(), base.dims(), read, {base});
}

Folded scattered_at(const Evaluation& e, const Positions& positions) {
  if (!positions || std::ssize(*positions) != e.input(2).count() || !is_computable(e.dtype)) return std::nullopt;
  const Tensor updates = e.input(2).loaded().reshaped({e.input(2).count()});
  std::map<int64_t, int64_t> last_updates;
  for (int64_t i = 0; i < updates.count(); ++i) last_updates[(*positions)[i]] = i;
  Ints places, winners;
  for (const auto& [place, update] : last_updates) {
    places.push_back(place);
    winners.push_back(update);
  }
  const int64_t count = std::ssize(places);
  const std::string reduction = e.call.attrs.text("reduction", "none");
  if (reduction == "none") return patched(e.input(0), places, gathered(updates, winners, {count}));

  if (!has_plain_arithmetic(e.dtype) || !contains(Strings{"add", "mul", "max", "min"}, reduction)) return std::nullopt;
  const Folded old = gathered_at(e.input(0), places, {count});
  if (!old) return std::nullopt;
  std::vector<std::pair<int64_t, int64_t>> steps;
  steps.reserve(positions->size());
  for (int64_t i = 0; i < updates.count(); ++i)
    steps.emplace_back(std::ranges::lower_bound(places, (*positions)[i]) - places.begin(), count + i);
  return patched(e.input(0), places,
                 sliced(accumulated(concatenated({*old, updates}, 0), reduction, steps), 0, 0, count));
}

// The lines of a tensor along one axis.
struct AxisLines {
  AxisLines(const Ints& dims, int64_t axis)
      : length(dims[normalize_axis(axis, std::ssize(dims))]),
        stride(row_major_strides(dims)[normalize_axis(axis, std::ssize(dims))]),
        count(length == 0 ? 0 : element_count(dims) / length) {}
  int64_t position(int64_t line, int64_t index) const {
    return (line / stride * length + index) * stride + line % stride;
  }

  int64_t length, stride, count;
};

// For each element of the result, which has the best few of each line, the index of that one in its line.
Positions ranked_indices(const Evaluation& e, int64_t axis, int64_t kept, bool largest, bool last_wins) {
  const Tensor& x = e.input(0);
  if (x.count() == 0 || x.count() > e.most_walked || !is_computable(x.dtype())) return std::nullopt;
  const Floats numbers = x.floats();
  // Sources differ on where NaN and -0 rank, and a double blurs large integers.
  const auto is_unclear = [&](double number) {
    return std::isnan(number) || (number == 0 && std::signbit(number)) ||
           (is_integer(x.dtype()) && std::abs(number) >= 0x1p53);
  };
  if (std::ranges::any_of(numbers, is_unclear)) return std::nullopt;
  const AxisLines lines(x.dims(), axis);
  AxisLines result = lines;
  result.length = kept;
  Ints indices(lines.count * kept);
  for (int64_t line = 0; line < lines.count; ++line) {
    Ints order = axis_range(0, lines.length);
    std::ranges::partial_sort(order, order.begin() + kept, [&](int64_t i, int64_t j) {
      const double a = numbers[lines.position(line, i)], b = numbers[lines.position(line, j)];
      return a == b ? (last_wins ? i > j : i < j) : (a > b) == largest;
    });
    for (int64_t i = 0; i < kept; ++i) indices[result.position(line, i)] = order[i];
  }
  return indices;
}

}  // namespace

namespace folds {

Folded gather_elements(const Evaluation& e) { return gathered_at(e.input(0), element_positions(e), e.dims); }
Folded gather_nd(const Evaluation& e) { return gathered_at(e.input(0), slice_positions(e), e.dims); }
Folded scatter_elements(const Evaluation& e) { return scattered_at(e, element_positions(e)); }
Folded scatter_nd(const Evaluation& e) { return scattered_at(e, slice_positions(e)); }

Folded arg_extremum(const Evaluation& e) {
  const Attributes& attrs = e.call.attrs;
  const Positions indices =
      ranked_indices(e, attrs.integer("axis", 0), 1, e.call.op == Op::kArgMax, attrs.flag("select_last_index"));
  return indices ? Folded(Tensor::from_ints(e.dtype, e.dims, *indices)) : std::nullopt;
}

Folded top_k(const Evaluation& e) {
  const int64_t axis = e.call.attrs.integer("axis", -1);
  const AxisLines result(e.dims, axis);
  const Positions indices = ranked_indices(e, axis, result.length, e.call.attrs.flag("largest", true), false);
  if (!indices) return std::nullopt;
  if (e.output == 1) return Tensor::from_ints(e.dtype, e.dims, *indices);
  const AxisLines lines(e.input(0).dims(), axis);
  Ints positions = *indices;
  for (int64_t line = 0; line < result.count; ++line) {
    for (int64_t i = 0; i < result.length; ++i) {
      int64_t& entry = positions[result.position(line, i)];
      entry = lines.position(line, entry);
    }
  }
  return gathered_at(e.input(0), positions, e.dims);
}

Folded cumulative_sum(const Evaluation& e) {
  const Tensor& x = e.input(0);
  if (x.count() > e.most_walked || e.input(1).count() != 1 || !has_plain_arithmetic(e.dtype)) return std::nullopt;
  const int64_t axis = normalize_axis(e.input(1).ints()[0], x.rank());
  const AxisLines lines(x.dims(), axis);
  const bool reverse = e.call.attrs.flag("reverse");
  std::vector<std::pair<int64_t, int64_t>> steps;
  for (int64_t line = 0; line < lines.count; ++line) {
    const auto at = [&](int64_t i) { return lines.position(line, reverse ? lines.length - 1 - i : i); };
    for (int64_t i = 1; i < lines.length; ++i) steps.emplace_back(at(i), at(i - 1));
  }
  const Tensor sums = accumulated(x, "add", steps);
  if (!e.call.attrs.flag("exclusive")) return sums;
  Ints one_row = x.dims();
  one_row[axis] = 1;
  const Tensor zeros = Tensor::zeros(e.dtype, one_row);
  const Tensor others = sliced(sums, axis, reverse ? 1 : 0, lines.length - 1);
  return concatenated(reverse ? std::vector{others, zeros} : std::vector{zeros, others}, axis);
}

}  // namespace folds
}  // namespace tensorferry
