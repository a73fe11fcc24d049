// The outputs and attributes of TensorFlow's operators.
#pragma once

#include <string_view>

#include "ir/attributes.h"

namespace tensorferry::tf {

/// One named output of an operator, which may be a list of tensors.
struct OutputGroup {
  std::string name;
  /// Undefined for resources and variants.
  std::vector<DType> dtypes;
};

/// Adds the attributes that were left out because they have their default.
void add_default_attributes(std::string_view op, Attributes& attrs);

/// Whether we know the operator, and know it without this attribute.
bool is_unknown_attribute(std::string_view op, std::string_view name);

/// Unset for an operator that TensorFlow does not define.
std::optional<std::vector<OutputGroup>> output_groups(std::string_view op, const Attributes& attrs);

/// From TensorFlow's DataType. Quantized types are their integers; resources and variants are undefined.
DType dtype_from_tensorflow(int64_t number);

}  // namespace tensorferry::tf
