// ONNX as an input.
#pragma once

#include "containers/source.h"
#include "ops/lowering.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry::onnx_input {

std::optional<Member> locate_model(const Member& given, const Bytes& content);
Model read_model(const Member& file, const Options& options);

/// Raises each operator from its own opset to the meaning that it has in the IR.
extern const Dialect kDialect;

/// Replaces the nodes that `wanted` picks by the bodies that the standard defines them by, where there are such.
Model expand_standard_functions(Model model, const std::function<bool(const Node&)>& wanted);

}  // namespace tensorferry::onnx_input
