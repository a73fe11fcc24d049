// The spellings of core.Attention and core.Rotary.
#pragma once

#include "passes/rewrite.h"

namespace tensorferry {

/// As ONNX's operators of opset 23.
Rewrite as_attention_operator(Builder& b, const Node& attention);
Rewrite as_rotary_operator(Builder& b, const Node& rotary);

/// The decompositions, which define the composites.
Rewrite attention_by_products(Builder& b, const Node& attention);
Rewrite rotary_by_products(Builder& b, const Node& rotary);

}  // namespace tensorferry
