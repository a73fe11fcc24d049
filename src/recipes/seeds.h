#pragma once

#include <array>
#include <cstdint>
#include <random>

namespace tensorferry {

/// The `seed` of an ONNX random operator, which is a float32, for a pair of numbers. It is scrambled, since
/// generators start alike from seeds that lie close.
inline double scrambled_seed(int64_t first, int64_t second) {
  constexpr uint32_t kExactInFloat = 1 << 24;
  std::array<uint32_t, 1> word = {};
  std::seed_seq({first, first >> 32, second, second >> 32}).generate(word.begin(), word.end());
  return word[0] % kExactInFloat;
}

}  // namespace tensorferry
