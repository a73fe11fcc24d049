// What the lowerings share for reading operands that may be known only at run time.
#pragma once

#include <limits>

#include "frontends/tensorflow/lowerings.h"

namespace tensorferry::tf {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A string literal as a template argument.
template <size_t N>
struct Name {
  constexpr Name(const char (&literal)[N]) { std::copy_n(literal, N, text); }
  constexpr operator std::string_view() const { return {text, N - 1}; }
  char text[N] = {};
};

/// For an operator whose ONNX counterpart takes the same inputs.
template <Name OpName>
Values direct(Builder& b, const SourceOp& op) {
  return {b.op(OpName.text, op.inputs)};
}

/// For a function of one value, or of two.
template <Value (*Function)(Builder&, Value)>
Values unary(Builder& b, const SourceOp& op) {
  return {Function(b, op.input(0))};
}
template <Value (*Function)(Builder&, Value, Value)>
Values binary(Builder& b, const SourceOp& op) {
  return {Function(b, op.input(0), op.input(1))};
}

/// All elements as a vector.
Value flatten(Builder& b, Value x);
/// A tensor of one element as a scalar.
Value as_scalar(Builder& b, Value x);
Value as_int64(Builder& b, Value x);
/// The one element of an integer tensor; `size_from` is for one that cannot be negative.
Dim integer_from(Builder& b, Value x);
Dim size_from(Builder& b, Value x);
/// An input that must be a constant of one element.
int64_t constant_integer(const SourceOp& op, size_t index, std::string_view what);
/// The elements of a vector whose length the operator's definition gives.
Dims integers_from(Builder& b, Value x, int64_t count);
Dims sizes_from(Builder& b, Value x, int64_t count);
/// The length of a vector, if it is static.
std::optional<int64_t> static_length(Value vector);
/// Works for any rank, known or not.
Dim size_along(Builder& b, Value x, int64_t axis);
/// 1 if `x` is above 0, and else 0.
Dim one_if_positive(const Dim& x);
/// A size as a scalar of any type.
Value number(Builder& b, const Dim& size, DType dtype);

/// Calls `build` with the value of `axis`. One that varies gives a branch for each axis of `x`, and for the
/// `added_axes` that the operator inserts. Only a constant axis can be negative.
Values for_axis(Builder& b, Value axis, Value x, const std::function<Values(int64_t)>& build, int64_t added_axes = 0);

/// The numbers 0, 1, ... along one axis, with `trailing` axes of size 1 after it.
Value positions(Builder& b, const Dim& count, int64_t trailing, DType dtype = DType::kI64);
/// For each axis below `rank`, the sum of the `amounts` whose entry in `axes` names it.
Value amounts_by_axis(Builder& b, Value axes, Value amounts, int64_t rank);
/// Exchanges two axes.
Value swap_axes(Builder& b, Value x, int64_t first, int64_t second);
/// Moves one axis, and keeps the order of the others.
Value move_axis(Builder& b, Value x, int64_t from, int64_t to);

/// The ends of a type's range; infinite for floats.
Value lowest(Builder& b, DType dtype);
Value highest(Builder& b, DType dtype);
/// Floats of 16 bits as float32, in which TensorFlow does their compound arithmetic.
Value widened(Builder& b, Value x);
Value round_half_away(Builder& b, Value x);

/// The type in which TensorFlow computes the coordinates of images.
inline constexpr DType kReal = DType::kF32;

}  // namespace tensorferry::tf
