#pragma once

#include "ops/call.h"

namespace tensorferry {

/// The result of an elementwise ONNX operator on constants, deferred if it is large. Unset if there is no kernel
/// for the operator and type, or if an integer would be divided by zero.
std::optional<Tensor> evaluate_elementwise(Op op, const Attributes& attrs, std::vector<Tensor> operands, DType dtype,
                                           const Ints& dims);

}  // namespace tensorferry
