// The column "folding" of ir/operators.inc.
#pragma once

#include "ops/operators.h"

namespace tensorferry {

struct Evaluation {
  const Call& call;
  const std::vector<std::optional<Tensor>>& inputs;
  DType dtype;
  Ints dims;
  /// Which of the results is wanted.
  size_t output;
  /// How many elements a rule may take one at a time.
  int64_t most_walked;

  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  const Tensor& input(size_t index) const {
    if (!has(index)) refuse("it lacks input {}", index);
    return *inputs[index];
  }
  std::vector<Tensor> all_inputs() const {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < inputs.size(); ++i) tensors.push_back(input(i));
    return tensors;
  }
};

using Folded = std::optional<Tensor>;

/// Operators that are evaluated at once, and not in blocks, take at most this many elements.
inline constexpr int64_t kMostEager = 64 * kSmallTensor;

namespace folds {

/// Returns nothing if it cannot evaluate the call.
using Rule = Folded(const Evaluation&);

Rule never, elementwise, reshape, transpose, expand, concat, constant_of_shape, slice, tile, gather, pad, range, clip,
    reduce, matmul;
// In fold_indexing.cpp.
Rule gather_elements, gather_nd, scatter_elements, scatter_nd, arg_extremum, top_k, cumulative_sum;

}  // namespace folds
}  // namespace tensorferry
