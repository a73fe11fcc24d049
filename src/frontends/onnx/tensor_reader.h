// ONNX's tensors and types, read in place.
#pragma once

#include <map>
#include <string>

#include "containers/source.h"
#include "ir/tensor.h"

namespace tensorferry::onnx_input {

struct NamedTensor {
  std::string_view name;
  Tensor tensor;
};

class TensorReader {
 public:
  /// Every message is a part of `file`. External data lies in `folder`, if there is one.
  TensorReader(Bytes file, std::optional<Member> folder) : file_(std::move(file)), folder_(std::move(folder)) {}

  /// A TensorProto.
  NamedTensor dense(std::string_view message);
  /// A SparseTensorProto, with zeros filled in.
  NamedTensor sparse(std::string_view message);

 private:
  Tensor elements(std::string_view message, DType dtype, const Ints& dims);
  Bytes external_bytes(std::string_view message, uint64_t size);

  Bytes file_;
  std::optional<Member> folder_;
  std::map<std::string, Bytes> data_files_;
};

/// A TypeProto. A dim_param becomes a named size.
Type read_type(std::string_view message);

}  // namespace tensorferry::onnx_input
