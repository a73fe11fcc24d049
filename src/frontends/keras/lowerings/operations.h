// What the calls of keras.ops and of TensorFlow's functions share.
//
// Both are looked up by one name: Keras's class in snake case, or TensorFlow's function without its module.
#pragma once

#include "frontends/keras/lowerings/layer_call.h"

namespace tensorferry::keras {

/// The position of an argument that Keras keeps in the operation's config, and TensorFlow passes by name.
inline constexpr size_t kByName = 99;

inline bool is_tensorflow(const LayerCall& call) { return call.class_name.starts_with("tf."); }

/// A tensor, a constant, or a list of both. Python's numbers take the type `hint` if they can.
Value as_tensor(Builder& b, const LayerCall& call, const Json& argument, DType hint = DType::kUndefined);
/// The arguments in one type, by the rules of NumPy as Keras has them.
Values promoted(Builder& b, const LayerCall& call, const Json::Items& arguments);
Value first_operand(Builder& b, const LayerCall& call);
/// A list of tensors in one type. Keras 2 writes a list of one as that tensor.
Values operand_list(Builder& b, const LayerCall& call, std::initializer_list<std::string_view> names);
Value operand(Builder& b, const LayerCall& call, size_t position, std::initializer_list<std::string_view> names);
/// Null if there is none.
const Json& axis_of(const LayerCall& call);
/// All axes if there is none.
Ints axes_or_all(const LayerCall& call, Value x);
DType requested_dtype(const LayerCall& call, std::initializer_list<std::string_view> names, DType fallback);
/// Integers become float32, or from Keras 3.16 on float64 if they have 64 bits.
Value as_float(Builder& b, const LayerCall& call, Value x);

}  // namespace tensorferry::keras
