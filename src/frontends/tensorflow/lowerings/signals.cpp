// Complex numbers, Fourier transforms and audio features.
#include <bit>
#include <cmath>
#include <numbers>

#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "recipes/fourier.h"

namespace tensorferry::tf {
namespace {

Value real_part(Builder& b, Value x) { return parts_of(b, x).real; }
Value imaginary_part(Builder& b, Value x) { return parts_of(b, x).imaginary; }
Value angle(Builder& b, Value x) { return arc_tangent(b, imaginary_part(b, x), real_part(b, x)); }

Value transform_axis(Builder& b, Value x, int64_t axis, Transform kind) {
  if (x.dim(axis) == 1) return x;
  return swap_axes(b, fourier_transform(b, swap_axes(b, x, axis, -1), kind), axis, -1);
}

Value transform_outer_axes(Builder& b, Value x, const Dims& lengths, Transform kind) {
  const int64_t count = std::ssize(lengths);
  for (int64_t i = 0; i + 1 < count; ++i)
    x = transform_axis(b, with_length(b, x, i - count, lengths[i]), i - count, kind);
  return x;
}

template <int64_t Axes, Transform Kind>
Values complex_transform(Builder& b, const SourceOp& op) {
  Value x = op.input(0);
  for (int64_t axis = -Axes; axis < 0; ++axis) x = transform_axis(b, x, axis, Kind);
  return {x};
}

template <int64_t Axes>
Values real_transform(Builder& b, const SourceOp& op) {
  const Dims lengths = sizes_from(b, op.input(1), Axes);
  const Value half = fourier_transform(b, with_length(b, op.input(0), -1, lengths.back()), Transform::kOneSided);
  return {transform_outer_axes(b, half, lengths, Transform::kForward)};
}

template <int64_t Axes>
Values inverse_of_real_transform(Builder& b, const SourceOp& op) {
  const Dims lengths = sizes_from(b, op.input(1), Axes);
  return {
      inverse_real_transform(b, transform_outer_axes(b, op.input(0), lengths, Transform::kInverse), lengths.back())};
}

// Frames under a periodic Hann window, padded to a power of two. TensorFlow computes this in float64, and the
// logarithm that usually follows would show the difference in quiet bands.
Values audio_spectrogram(Builder& b, const SourceOp& op) {
  const int64_t size = op.attrs.integer("window_size");
  const int64_t stride = op.attrs.integer("stride");
  if (size < 2 || size > INT32_MAX || stride < 1) refuse("its window has {} samples and a stride of {}", size, stride);
  const Value channels = b.transpose(b.cast(b.assume_rank(op.input(0), 2), DType::kF64), {1, 0});
  const Dim count = max(floor_div(channels.dim(1) - size, stride) + 1, 0);
  const Value frames = b.gather(channels, b.add(b.mul(positions(b, count, 1), stride), b.iota(size)), 1);
  const Value sine = b.op(Op::kSin, {b.mul(b.iota(size, DType::kF64), std::numbers::pi / static_cast<double>(size))});
  const auto padded_size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  const Value padded = with_length(b, b.mul(frames, b.mul(sine, sine)), -1, padded_size);
  const auto [real, imaginary] = parts_of(b, fourier_transform(b, padded, Transform::kOneSided));
  const Value power = b.cast(b.add(b.mul(real, real), b.mul(imaginary, imaginary)), DType::kF32);
  return {op.attrs.flag("magnitude_squared") ? power : b.sqrt(power)};
}

Value to_mel(Builder& b, Value hertz) { return b.mul(b.log(b.add(b.div(hertz, 700), 1)), 1127); }

// [bins, bands]: triangles whose corners are evenly spaced on the mel scale.
Value mel_filters(Builder& b, const SourceOp& op, const Dim& bins, int64_t bands) {
  const Value low = b.scalar(op.attrs.real("lower_frequency_limit"), DType::kF64);
  const Value high = b.scalar(op.attrs.real("upper_frequency_limit"), DType::kF64);
  const Value rate = b.cast(as_scalar(b, op.input(1)), DType::kF64);
  const Value bin_width = b.div(b.mul(rate, 0.5), number(b, bins - 1, DType::kF64));
  const Value bin = positions(b, bins, 1, DType::kF64);
  const Value is_used = b.logical_and(b.greater_equal(bin, b.floor(b.add(b.div(low, bin_width), 1.5))),
                                      b.less_equal(bin, b.div(high, bin_width)));
  const Value spacing = b.div(b.sub(to_mel(b, high), to_mel(b, low)), bands + 1);
  const Value place = b.where(is_used, b.div(b.sub(to_mel(b, b.mul(bin, bin_width)), to_mel(b, low)), spacing), 0);
  const Value distance = b.abs(b.sub(b.cast(b.sub(place, 1), DType::kF32), b.iota(bands, DType::kF32)));
  return b.op(Op::kRelu, {b.sub(1, distance)});
}

Values mfcc(Builder& b, const SourceOp& op) {
  constexpr double kQuietest = 1e-12;
  const Value power = b.assume_rank(op.input(0), 3);
  const int64_t bands = op.attrs.integer("filterbank_channel_count");
  const int64_t coefficients = op.attrs.integer("dct_coefficient_count");
  if (coefficients < 1 || bands < coefficients || bands > INT32_MAX)
    refuse("it takes {} coefficients of {} bands", coefficients, bands);
  const Value energies = b.log(b.max(b.matmul(b.sqrt(power), mel_filters(b, op, power.dim(2), bands)), kQuietest));
  const Value turns = b.mul(b.add(positions(b, bands, 1, DType::kF64), 0.5), b.iota(coefficients, DType::kF64));
  const auto count = static_cast<double>(bands);
  const Value cosines = b.mul(b.op(Op::kCos, {b.mul(turns, std::numbers::pi / count)}), std::sqrt(2 / count));
  return {b.matmul(energies, b.cast(cosines, DType::kF32))};
}

}  // namespace

LoweringTable signal_lowerings() {
  return {
      {"Angle", unary<angle>},
      {"AudioSpectrogram", audio_spectrogram},
      {"Complex", binary<make_complex>},
      {"ComplexAbs", direct<"Abs">},
      {"Conj", unary<conjugate>},
      {"FFT", complex_transform<1, Transform::kForward>},
      {"FFT2D", complex_transform<2, Transform::kForward>},
      {"FFT3D", complex_transform<3, Transform::kForward>},
      {"IFFT", complex_transform<1, Transform::kInverse>},
      {"IFFT2D", complex_transform<2, Transform::kInverse>},
      {"IFFT3D", complex_transform<3, Transform::kInverse>},
      {"IRFFT", inverse_of_real_transform<1>},
      {"IRFFT2D", inverse_of_real_transform<2>},
      {"IRFFT3D", inverse_of_real_transform<3>},
      {"Imag", unary<imaginary_part>},
      {"Mfcc", mfcc},
      {"RFFT", real_transform<1>},
      {"RFFT2D", real_transform<2>},
      {"RFFT3D", real_transform<3>},
      {"Real", unary<real_part>},
  };
}

}  // namespace tensorferry::tf
