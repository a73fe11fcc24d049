// What the rewrite rules share for reading patterns.
#pragma once

#include <array>

#include "passes/rewrite.h"

namespace tensorferry {

/// The number in a constant of one element.
std::optional<double> scalar_of(Value value);
/// Equal but for the rounding of a float32 constant, or of a float16 one if `dtype` is that short.
bool is_near(double value, double expected, DType dtype = DType::kF32);

/// The two inputs of a node in both orders.
std::array<std::pair<Value, Value>, 2> both_orders(const Node& node);

/// value = scale * base + offset
struct ScalarAffine {
  Value base;
  double scale = 1;
  double offset = 0;
};
/// Takes one Add, Sub, Mul, Div or Neg with a scalar constant off a float value.
std::optional<ScalarAffine> peel_once(Value value);
/// Takes all of them off.
ScalarAffine peel(Value value);

/// Whether the value soon goes into a floor, a cast to integers or an equality, where its last bit can decide.
bool meets_a_step(Value value);
inline constexpr char kRoundingShows[] = "it would round otherwise in front of a floor or an equality";

/// The only node that reads the elements of `value`, if it stands in the same graph. A Shape does not count.
const Node* sole_reader(Value value);

bool is_float_cast(const Node& node);
/// The value before a cast from one float type to another, as around the sums of a 16-bit model.
Value before_float_casts(Value value);
/// The value before any operators that only reshape it.
Value before_reshapes(Value value);
/// The axes of size 1 that `longer` has and `shorter` lacks, if that is all they differ in.
std::optional<Ints> extra_unit_axes(const Dims& longer, const Dims& shorter);
/// Reshapes with Squeeze or Unsqueeze where one does, since those need no sizes.
Value reshaped_plainly(Builder& b, Value x, const Dims& shape);

}  // namespace tensorferry
