// Types, small tensors and attributes as ONNX's messages. Slow to compile: keep it out of lowerings and passes.
#pragma once

#include <onnx/onnx_pb.h>

#include <functional>

#include "ir/attributes.h"
#include "ir/op.h"

namespace tensorferry {

/// Gives the dim_param of a symbolic size, or "" to leave it unnamed.
using DimNamer = std::function<std::string(const Dim&)>;
using DimResolver = std::function<Dim(const std::string&)>;

void to_proto(const Type& type, const DimNamer& name_of_dim, onnx::TypeProto& proto);
Type from_proto(const onnx::TypeProto& proto, const DimResolver& dim_named);

/// The type and shape, without the elements.
void header_to_proto(const Tensor& tensor, onnx::TensorProto& proto);
void to_proto(const Tensor& tensor, onnx::TensorProto& proto);

/// The size of `count` elements in a file, where types of fewer than 8 bits are packed.
int64_t packed_size(DType dtype, int64_t count);
std::string pack_elements(DType dtype, std::string_view one_per_byte);

/// Where the operator has a schema, it decides between integer and float, and the kind of an empty list.
void to_proto(Op op, const Attributes& attrs, onnx::NodeProto& proto);

}  // namespace tensorferry
