#include "passes/recognise/resizing/filters.h"

#include <cfloat>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "ops/fold.h"
#include "ops/infer.h"
#include "ops/operators.h"

namespace tensorferry {
namespace {

constexpr int64_t kLargestResizingMatrix = 1 << 22;
constexpr double kKeysCoefficient = -0.5;

bool is_cubic(Filter filter) { return filter == Filter::kCubicAntialiased; }
bool is_antialiased(Filter filter) {
  return filter == Filter::kLinearAntialiased || filter == Filter::kCubicAntialiased;
}

// The builder leaves such a table unfolded, as it would make the file larger.
bool is_table_of_small_constants(Value table, std::unordered_set<Value, ValueHash>& seen) {
  constexpr size_t kMostValues = 96;
  if (!table || !seen.insert(table).second) return true;
  if (table.constant()) return table.constant()->count() <= 64 * kSmallTensor;
  const Node* node = table.producer();
  const auto dims = node && table.has_rank() ? static_values(table.shape()) : std::nullopt;
  if (!dims || element_count(*dims) > kLargestResizingMatrix || seen.size() > kMostValues) return false;
  const bool is_simple = has_trait(node->op, kUnary | kBroadcasts | kReshapes) ||
                         node->op.is(Op::kTranspose, Op::kExpand, Op::kClip, Op::kReduceSum);
  return is_simple &&
         std::ranges::all_of(node->inputs(), [&](Value x) { return is_table_of_small_constants(x, seen); });
}

std::optional<Tensor> sums_of_table(const Node& sum, const Tensor& table) {
  const auto axes = reduced_axes(call_of(sum));
  if (table.rank() != 2 || table.dtype() != DType::kF32 || !axes || axes->size() != 1) return std::nullopt;
  const int64_t columns = table.dims()[1];
  const Floats elements = table.floats();
  Floats sums(table.dims()[1 - axes->front()]);
  for (int64_t i = 0; i < table.count(); ++i) sums[axes->front() == 0 ? i % columns : i / columns] += elements[i];
  return Tensor::from_floats(DType::kF32, *static_values(sum.output().shape()), sums);
}

std::optional<Tensor> evaluated_table(Value table, std::unordered_map<Value, Tensor, ValueHash>& shared) {
  if (table.constant()) return *table.constant();
  if (const auto known = shared.find(table); known != shared.end()) return known->second;
  const Node& node = *table.producer();
  std::vector<std::optional<Tensor>> inputs;
  for (const Value input : node.inputs()) {
    inputs.push_back(input ? evaluated_table(input, shared) : std::nullopt);
    if (input && !inputs.back()) return std::nullopt;
  }
  std::optional<Tensor> result;
  if (node.op == Op::kReduceSum) {
    if (inputs[0]) result = sums_of_table(node, *inputs[0]);
  } else if (const auto tensors = evaluate(call_of(node), inputs, {table.type()})) {
    result = tensors->front().loaded();
  }
  if (result && table.uses().size() > 1) shared.emplace(table, *result);
  return result;
}

// Tells a layer's weights from a filter's without reading them.
bool is_zero_far_from_diagonal(const Tensor& matrix) {
  const int64_t columns = matrix.dims()[1];
  if (std::min(matrix.dims()[0], columns) < 8) return matrix.count() <= 64 * kSmallTensor;
  const auto is_zero = [&](int64_t position) { return matrix.element(position).floats()[0] == 0; };
  const bool is_banded = is_zero(columns - 1) && is_zero(matrix.count() - columns);
  matrix.evict();
  return is_banded;
}

std::optional<Tensor> candidate_matrix(Value matrix) {
  if (const Tensor* stored = matrix.constant())
    return is_zero_far_from_diagonal(*stored) ? std::optional(*stored) : std::nullopt;
  std::unordered_set<Value, ValueHash> seen;
  std::unordered_map<Value, Tensor, ValueHash> shared;
  return is_table_of_small_constants(matrix, seen) ? evaluated_table(matrix, shared) : std::nullopt;
}

double weight_at_distance(Filter filter, double d) {
  constexpr double a = kKeysCoefficient;
  if (!is_cubic(filter)) return std::max(1 - d, 0.0);
  if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

// What each old pixel gives to a new one. Those beyond the edge are left out, and the rest sum to 1.
Floats weights_of_pixel(Filter filter, int64_t pixel, int64_t old_size, int64_t new_size) {
  const auto i = static_cast<double>(pixel);
  const auto from = static_cast<double>(old_size);
  const auto to = static_cast<double>(new_size);
  const double centre = filter == Filter::kLinearCorners      ? i * (from - 1) / (to - 1)
                        : filter == Filter::kLinearAsymmetric ? i * from / to
                                                              : (i + 0.5) * from / to - 0.5;
  const double width = is_antialiased(filter) ? std::max(from / to, 1.0) : 1;
  Floats weights(old_size);
  double total = 0;
  for (int64_t j = 0; j < old_size; ++j) {
    weights[j] = weight_at_distance(filter, std::abs(static_cast<double>(j) - centre) / width);
    total += weights[j];
  }
  for (double& weight : weights) weight /= total;
  return weights;
}

}  // namespace

Filters filters_of(std::initializer_list<Filter> list) {
  Filters filters;
  for (const Filter filter : list) filters.set(static_cast<size_t>(filter));
  return filters;
}

Filters nearest_filters() { return filters_of({Filter::kNearestFloor, Filter::kNearestCentre}); }
Filters wide_filters() { return filters_of({Filter::kLinearAntialiased, Filter::kCubicAntialiased}); }

Attributes resize_attributes(Filter filter) {
  constexpr std::string_view kCoordinates = "coordinate_transformation_mode";
  if (filter == Filter::kNearestCentre) return {{"mode", "nearest"}, {"nearest_mode", "round_prefer_ceil"}};
  Attributes attrs = {{"mode", is_cubic(filter) ? "cubic" : "linear"}};
  if (filter == Filter::kNearestFloor) attrs = {{"mode", "nearest"}, {"nearest_mode", "floor"}};
  if (filter == Filter::kNearestFloor || filter == Filter::kLinearAsymmetric) attrs.set(kCoordinates, "asymmetric");
  if (filter == Filter::kLinearCorners) attrs.set(kCoordinates, "align_corners");
  if (is_cubic(filter)) attrs.set("cubic_coeff_a", kKeysCoefficient);
  if (is_antialiased(filter)) attrs.set("antialias", 1).set("exclude_outside", 1);
  return attrs;
}

// A position on the border of two pixels must fall to the same side however an engine arranges its arithmetic.
Filters filters_that_pick(const Ints& indices, int64_t size) {
  if (indices.size() < 2 || size < 2 || std::ssize(indices) == size) return {};
  const auto from = static_cast<float>(size);
  const auto to = static_cast<float>(indices.size());
  Filters filters = nearest_filters();
  for (size_t i = 0; i < indices.size() && filters.any(); ++i) {
    for (const Filter filter : {Filter::kNearestFloor, Filter::kNearestCentre}) {
      const float position = static_cast<float>(i) + (filter == Filter::kNearestCentre ? 0.5F : 0.0F);
      const auto picks = [&](float place) { return static_cast<int64_t>(place) == indices[i]; };
      if (!picks(position / (to / from)) || !picks(position * from / to) || !picks(position * (from / to)))
        filters &= ~filters_of({filter});
    }
  }
  return filters;
}

Filters filters_that_weigh(Value matrix, int64_t old_axis) {
  const auto dims = matrix.has_rank() && matrix.rank() == 2 ? static_values(matrix.shape()) : std::nullopt;
  if (!dims || matrix.dtype() != DType::kF32 || element_count(*dims) > kLargestResizingMatrix) return {};
  const int64_t from = (*dims)[old_axis];
  const int64_t to = (*dims)[1 - old_axis];
  const auto tensor = from != to && std::min(from, to) > 1 ? candidate_matrix(matrix) : std::nullopt;
  if (!tensor) return {};

  const Floats given = tensor->floats();
  Filters filters = ~nearest_filters();
  for (int64_t i = 0; i < to && filters.any(); ++i) {
    for (size_t filter = 0; filter < kFilterCount; ++filter) {
      const Floats weights = filters[filter] ? weights_of_pixel(static_cast<Filter>(filter), i, from, to) : Floats();
      for (int64_t j = 0; j < std::ssize(weights); ++j) {
        // A position near pixel j was rounded a few times, and a weight changes about as much as it does.
        const double tolerance = 3 * double{FLT_EPSILON} * static_cast<double>(j + 2);
        const double weight = given[old_axis == 0 ? j * to + i : i * from + j];
        const bool is_far = weights[std::max<int64_t>(j - 1, 0)] == 0 && weights[j] == 0 &&
                            weights[std::min(j + 1, from - 1)] == 0 && !is_cubic(static_cast<Filter>(filter));
        if (!(std::abs(weight - weights[j]) <= (is_far ? 0 : tolerance))) filters.reset(filter);
      }
    }
  }
  return filters;
}

}  // namespace tensorferry
