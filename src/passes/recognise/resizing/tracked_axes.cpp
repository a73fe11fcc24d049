#include "passes/recognise/resizing/tracked_axes.h"

namespace tensorferry {

TrackedAxes::TrackedAxes(const Dims& shape) {
  for (const Dim& size : shape) axes_.push_back(size == 1 ? Ints() : Ints{add_factor(size)});
  source_order_ = axis_range(0, std::ssize(factors_));
}

int64_t TrackedAxes::add_factor(const Dim& size) {
  factors_.push_back({size, size});
  return std::ssize(factors_) - 1;
}

std::optional<int64_t> TrackedAxes::split(int64_t factor, const Dim& outer) {
  const auto inner = exact_div(factors_[factor].size, outer);
  if (!inner || factors_[factor].filters.any() || is_copies(factor)) return std::nullopt;
  factors_[factor] = {outer, outer};
  const int64_t rest = add_factor(*inner);
  source_order_.insert(std::ranges::find(source_order_, factor) + 1, rest);
  return rest;
}

void TrackedAxes::merge_copies(Ints& axis) {
  for (int64_t i = 1; i < std::ssize(axis); ++i) {
    AxisFactor& before = factors_[axis[i - 1]];
    const bool only_repeats = before.filters.none() || (before.filters == nearest_filters() &&
                                                        exact_div(before.size, before.old_size).has_value());
    if (!is_copies(axis[i]) || is_copies(axis[i - 1]) || !only_repeats) continue;
    before.size = before.size * factors_[axis[i]].size;
    before.filters = nearest_filters();
    axis.erase(axis.begin() + i--);
  }
}

bool TrackedAxes::reshape(const Dims& shape) {
  Ints pending;
  for (const Ints& axis : axes_) pending = concatenated(std::move(pending), axis);
  std::ranges::reverse(pending);
  axes_.clear();
  for (Dim missing : shape) {
    Ints& axis = axes_.emplace_back();
    while (missing != 1) {
      if (pending.empty()) return false;
      axis.push_back(pending.back());
      pending.pop_back();
      if (const auto quotient = exact_div(missing, factors_[axis.back()].size)) {
        missing = *quotient;
        continue;
      }
      const auto rest = split(axis.back(), std::exchange(missing, 1));
      if (!rest) return false;
      pending.push_back(*rest);
    }
    merge_copies(axis);
  }
  return pending.empty();
}

bool TrackedAxes::tile(int64_t axis, const Dim& copies) {
  if (!copies.is_static() || copies.value() < 1 || copies.value() > kSmallTensor) return false;
  if (copies != 1) axes_[axis].insert(axes_[axis].begin(), add_factor(copies));
  return true;
}

bool TrackedAxes::expand(const Dims& shape) {
  axes_.insert(axes_.begin(), shape.size() - axes_.size(), Ints());
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    Dim size = 1;
    for (const int64_t factor : axes_[axis]) size = size * factors_[factor].size;
    if (size != shape[axis] && (size != 1 || !tile(axis, shape[axis]))) return false;
  }
  return true;
}

bool TrackedAxes::resample(int64_t axis, const Dim& size, Filters filters) {
  if (axes_[axis].size() != 1 || is_copies(axes_[axis][0])) return false;
  AxisFactor& factor = factors_[axes_[axis][0]];
  if (factor.filters.any()) return false;
  factor.size = size;
  factor.filters = filters;
  return true;
}

std::optional<Ints> TrackedAxes::permutation() const {
  Ints perm;
  for (const Ints& axis : axes_) {
    for (const int64_t factor : axis) {
      if (is_copies(factor)) return std::nullopt;
      perm.push_back(std::ranges::find(source_order_, factor) - source_order_.begin());
    }
  }
  return perm;
}

}  // namespace tensorferry
