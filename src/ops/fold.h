// Evaluates ONNX operators on constants.
#pragma once

#include "ops/call.h"

namespace tensorferry {

/// The bytes by which a result may exceed its operands.
inline constexpr int64_t kFreeGrowth = 16 * kSmallTensor;

int64_t size_in_file(const Tensor& tensor);

/// The results of a call whose inputs are all constant, unless they would make the file notably larger. Weights
/// are not touched: a large result is deferred.
std::optional<std::vector<Tensor>> fold(const Call& call, const Types& results);

/// The results of `call` with `inputs` in place of its own, whatever their size. Unset if there is no evaluator.
std::optional<std::vector<Tensor>> evaluate(const Call& call, const std::vector<std::optional<Tensor>>& inputs,
                                            const Types& results);

}  // namespace tensorferry
