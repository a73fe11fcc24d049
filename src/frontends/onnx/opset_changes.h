// How the operators of earlier opsets are said at kIrOpset.
#pragma once

#include "ops/builder.h"

namespace tensorferry::onnx_input {

/// Builds what `call` computes at `opset`, in the spelling that the passes expect.
Values emit_raised(Builder& b, Call call, int opset);

/// Whether the operator is read although the opset lacks it.
bool is_tolerated(std::string_view op, int opset);

}  // namespace tensorferry::onnx_input
