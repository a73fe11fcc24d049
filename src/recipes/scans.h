// Running combinations along an axis, for what ONNX has no operator.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// `combine` is associative, with the scalar `neutral` as its neutral element. `attrs` has CumSum's `exclusive` and
/// `reverse`. Takes a number of steps that grows with the logarithm of the axis's size.
Value running_combination(Builder& b, Value x, int64_t axis, const Attributes& attrs, Value neutral,
                          const std::function<Value(Value, Value)>& combine);

/// The class that each of `fractions` [batch, samples], from [0, 1), picks by the `chances` [batch, classes]: the
/// number of their running sums that lie at or below that fraction of their total.
Value picked_classes(Builder& b, Value chances, Value fractions, DType dtype);

/// A Range of floats in which each element is start + i * step. It folds if the three scalars are constants.
Value range_by_multiplying(Builder& b, Value start, Value limit, Value step);

}  // namespace tensorferry
