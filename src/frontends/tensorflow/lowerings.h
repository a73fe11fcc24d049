// TensorFlow's operators, which TFLite, TF.js and Keras share.
//
// A node "tf.NAME" has TensorFlow's inputs and attributes, defaults included. A `type` attribute is a DType's number,
// a `shape` is a Type, and a `bool` is an integer.
#pragma once

#include "ops/lowering.h"

namespace tensorferry::tf {

/// Null if the operator is not supported.
Lowering find_lowering(std::string_view op);
/// Sorted.
Strings supported_operators();

/// Lowers one TensorFlow operator on the spot; attributes that are left out take their default.
Values emit_all(Builder& b, std::string_view op, Values inputs, Attributes attrs = {});
/// Its first output.
Value emit(Builder& b, std::string_view op, Values inputs, Attributes attrs = {});

}  // namespace tensorferry::tf
