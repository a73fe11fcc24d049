#include <bit>

#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

// It needs an axis for the batch, and its method for lengths that are no power of two loses half the digits of a
// float32. A matrix product is faster than that method up to a length of 1024, and than any below 8.
Values transform_with_all_digits(Builder& b, const Call& call) {
  constexpr int64_t kShortestTransform = 8;
  constexpr int64_t kLongestMatrix = 1024;
  const Value x = call.input(0);
  const Dim& length = x.dim(-2);
  const bool is_power_of_two = length.is_static() && std::has_single_bit(static_cast<uint64_t>(length.value()));
  if (length.is_static() && length.value() <= (is_power_of_two ? kShortestTransform - 1 : kLongestMatrix)) {
    return fourier_by_matrix(b, call);
  }
  const Ints batch = x.rank() == 2 ? Ints{0} : Ints{};
  const Value signal = b.cast(b.unsqueeze(x, batch), is_power_of_two ? x.dtype() : DType::kF64);
  return {b.cast(b.squeeze(b.op(call.op, {signal}, call.attrs), batch), x.dtype())};
}

}  // namespace

Faults fourier_faults() {
  return {
      {"digits of DFT", kShown, {Op::kDFT}, BeforeOptimising{is_marked_exact, transform_with_all_digits}},
  };
}

}  // namespace tensorferry::onnxruntime
