#include "recipes/fourier.h"

#include <bit>
#include <numbers>

namespace tensorferry {
namespace {

// Up to this length a matrix product beats ONNX Runtime's transform for lengths that are no power of two.
constexpr int64_t kLongestMatrix = 1024;

Dim frequencies(const Dim& length, Transform kind) {
  return kind == Transform::kOneSided ? floor_div(length, 2) + 1 : length;
}

}  // namespace

Value fourier_transform_by_matrix(Builder& b, Value x, Transform kind) {
  const Dim length = x.dim(-1);
  const Value count = b.cast(b.dim(length), DType::kF64);
  const Value angles = b.mul(b.div(b.iota(length, DType::kF64), count), 2 * std::numbers::pi);
  const Value turns = b.mod(b.mul(b.unsqueeze(b.iota(length), {1}), b.iota(frequencies(length, kind))), b.dim(length));
  const auto matrix = [&](Value values) {
    return b.gather(b.cast(kind == Transform::kInverse ? b.div(values, count) : values, part_type(x.dtype())), turns);
  };
  const Value cosines = matrix(b.op(Op::kCos, {angles}));
  const Value sines = matrix(b.op(Op::kSin, {kind == Transform::kInverse ? angles : b.neg(angles)}));
  if (is_complex(x.dtype())) return b.matmul(x, make_complex(b, cosines, sines));
  return make_complex(b, b.matmul(x, cosines), b.matmul(x, sines));
}

Value fourier_transform(Builder& b, Value x, Transform kind) {
  const Dim& length = x.dim(-1);
  const bool is_power_of_two = length.is_static() && std::has_single_bit(static_cast<uint64_t>(length.value()));
  if (length.is_static() && (length.value() < 8 || (!is_power_of_two && length.value() <= kLongestMatrix))) {
    return fourier_transform_by_matrix(b, x, kind);
  }
  const ComplexParts parts = parts_of(b, x);
  Value signal = is_complex(x.dtype()) ? b.stack({parts.real, parts.imaginary}, -1) : b.unsqueeze(x, {-1});
  if (x.rank() == 1) signal = b.unsqueeze(signal, {0});
  // ONNX Runtime's method for other lengths loses half the digits of a float32.
  if (!is_power_of_two) signal = b.cast(signal, DType::kF64);
  Value spectrum =
      b.op(Op::kDFT, {signal}, {{"inverse", kind == Transform::kInverse}, {"onesided", kind == Transform::kOneSided}});
  spectrum = b.assume(spectrum, concatenated(sublist(signal.shape(), 0, -2), {frequencies(length, kind), 2}));
  spectrum = b.cast(x.rank() == 1 ? b.squeeze(spectrum, {0}) : spectrum, part_type(x.dtype()));
  return make_complex(b, b.gather(spectrum, 0, -1), b.gather(spectrum, 1, -1));
}

// The upper half of the spectrum mirrors the lower one, conjugated.
Value inverse_real_transform(Builder& b, Value spectrum, const Dim& length) {
  const ComplexParts half = parts_of(b, with_length(b, spectrum, -1, floor_div(length, 2) + 1));
  const Value index = b.iota(length);
  const Value mirror = b.sub(b.dim(length), index);
  const Value source = b.min(index, mirror);
  const Value sign = b.cast(b.op(Op::kSign, {b.sub(mirror, index)}), half.real.dtype());
  const Value whole =
      make_complex(b, b.gather(half.real, source, -1), b.mul(b.gather(half.imaginary, source, -1), sign));
  return parts_of(b, fourier_transform(b, whole, Transform::kInverse)).real;
}

Value with_length(Builder& b, Value x, int64_t axis, const Dim& length) {
  axis = normalize_axis(axis, x.rank());
  Dims shape = x.shape();
  Dims after(shape.size(), 0);
  after[axis] = max(length - shape[axis], 0);
  const bool may_be_longer = !provably_less_equal(shape[axis], length);
  shape[axis] = length;
  x = b.pad(x, Dims(shape.size(), 0), after);
  return b.assume(may_be_longer ? b.slice_axis(x, axis, 0, length) : x, shape);
}

}  // namespace tensorferry
