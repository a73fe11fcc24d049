#include "recipes/fourier.h"
#include "ops/exact.h"

#include <numbers>

namespace tensorferry {
namespace {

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
  const ComplexParts parts = parts_of(b, x);
  const Value signal = is_complex(x.dtype()) ? b.stack({parts.real, parts.imaginary}, -1) : b.unsqueeze(x, {-1});
  const Attributes attrs = {{"inverse", kind == Transform::kInverse}, {"onesided", kind == Transform::kOneSided}};
  const Dims shape = concatenated(sublist(x.shape(), 0, -1), {frequencies(x.dim(-1), kind), 2});
  const Value spectrum = b.assume(b.op(Op::kDFT, {signal}, exact(attrs)), shape);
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
