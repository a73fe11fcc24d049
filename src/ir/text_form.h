// The text form of a model, for tests and dumps:
//
//   graph(%x: f32[n,3], %c: bool[]) {
//     %y = Add(%x, f32[3]{1, 2, 3}) : f32[n,3]
//     %z = If(%c) : f32[n,3] region() { return %y } region() { %s = Softmax(%y) {axis=1}  return %s }
//     return %z
//   }
//
// Types after the colon are optional, `_` is an omitted input, and `f32[100]{0}` repeats one value. As an attribute,
// a bare element type (`to=i32`) is its number.
#pragma once

#include <string>
#include <string_view>

#include "ir/model.h"

namespace tensorferry {

/// Large constants are shown as `{...}#N`, where the number tells them apart. All else is read back by `parse_model`.
std::string to_string(const Model& model);
std::string to_string(const Tensor& tensor);
std::string to_string(const Attribute& attribute);

/// Inputs and outputs are named after their values.
Model parse_model(std::string_view text);
Type parse_type(std::string_view text);
Tensor parse_tensor(std::string_view text);
/// `axis=1, mode="edge"`
Attributes parse_attributes(std::string_view text);

}  // namespace tensorferry
