// Follows the axes of a value through reshapes and transposes, and notes which of them are resampled on the way.
#pragma once

#include "passes/recognise/resizing/filters.h"

namespace tensorferry {

/// An axis of the first value, or a factor of one that a reshape splits off.
struct AxisFactor {
  Dim old_size;
  Dim size;
  /// Those that fit how it was resampled; none if it was not.
  Filters filters = {};
};

/// Each method follows one operator. After one that returns false, the object says nothing.
class TrackedAxes {
 public:
  explicit TrackedAxes(const Dims& shape);

  void transpose(const Ints& perm) { axes_ = pick(axes_, perm); }
  bool reshape(const Dims& shape);
  /// As Tile does. A later reshape may merge the copies into the axis before them, whose pixels they then repeat.
  bool tile(int64_t axis, const Dim& copies);
  /// As Expand does.
  bool expand(const Dims& shape);
  bool resample(int64_t axis, const Dim& size, Filters filters);

  /// The first value has these axes, once those of size 1 are left out and some are split.
  std::vector<AxisFactor> factors() const { return pick(factors_, source_order_); }
  /// How `factors()` are transposed in the present value. Unset while there are copies that repeat no pixels.
  std::optional<Ints> permutation() const;

 private:
  int64_t add_factor(const Dim& size);
  bool is_copies(int64_t factor) const { return !contains(source_order_, factor); }
  /// Cuts `factor` down to `outer`, and returns the rest as a new one.
  std::optional<int64_t> split(int64_t factor, const Dim& outer);
  void merge_copies(Ints& axis);

  std::vector<AxisFactor> factors_;
  /// These two hold positions in `factors_`.
  Ints source_order_;
  std::vector<Ints> axes_;
};

}  // namespace tensorferry
