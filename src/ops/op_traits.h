// Families of ONNX operators that passes treat alike.
#pragma once

#include <string_view>

namespace tensorferry {

/// Maps each element of its only input to one element, whatever the shape.
bool is_unary_elementwise(std::string_view op);
/// Works element by element on inputs that broadcast.
bool is_broadcasting(std::string_view op);
bool is_comparison(std::string_view op);
bool is_commutative(std::string_view op);
/// ReduceSum and its kin; not ArgMax.
bool is_reduction(std::string_view op);
/// Changes the shape and keeps the order of the elements.
bool is_reshaping(std::string_view op);
/// Its result is made of elements of its first operand, at places that do not depend on their values.
bool moves_elements(std::string_view op);
/// The same for places that do: maxima and minima over axes or windows.
bool picks_elements(std::string_view op);
/// Sums products of its first two operands, of which one is usually weights.
bool is_layer(std::string_view op);
/// Two runs on the same inputs may differ.
bool is_random(std::string_view op);
/// Belongs to ONNX's default domain.
bool is_standard(std::string_view op);

}  // namespace tensorferry
