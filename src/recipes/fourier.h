// Discrete Fourier transforms along the last axis.
#pragma once

#include "ops/complex.h"

namespace tensorferry {

enum class Transform : uint8_t {
  kForward,
  /// Only the first n / 2 + 1 frequencies of a real signal.
  kOneSided,
  /// Divides by n.
  kInverse,
};

/// `x` is real or complex; the result is complex.
Value fourier_transform(Builder& b, Value x, Transform kind);
/// The same without ONNX's DFT, in time that grows with the square of the length.
Value fourier_transform_by_matrix(Builder& b, Value x, Transform kind);
/// The real signal of `length` samples that has this one-sided spectrum.
Value inverse_real_transform(Builder& b, Value spectrum, const Dim& length);
/// Cuts the end off an axis, or adds zeros to it.
Value with_length(Builder& b, Value x, int64_t axis, const Dim& length);

}  // namespace tensorferry
