// TensorFlow's graphs as plain data.
#pragma once

#include <map>
#include <string>

#include "ir/attributes.h"

namespace tensorferry::tf {

struct NodeDef {
  std::string name;
  std::string op;
  /// "node", "node:1" or "^node"; in a function also "node:output_argument:1".
  Strings inputs;
  /// With their defaults, and without the internal ones that start with '_'.
  Attributes attrs;
  /// The attributes that name functions.
  std::map<std::string, Strings> functions;
  /// The attributes that take the value of one of the enclosing function's.
  std::map<std::string, std::string> placeholders;
  /// The shapes that were recorded at export, if any. They may be stale.
  Types recorded_shapes;
  /// Why an attribute could not be read. It only matters if the node is needed.
  std::string problem;
};

struct FunctionDef {
  Strings arguments;
  std::vector<DType> argument_dtypes;
  std::vector<NodeDef> nodes;
  Strings result_names;
  /// As in NodeDef::inputs: the results in order, then the nodes that must run for their effects.
  Strings results;
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  std::map<std::string, FunctionDef> functions;
  /// The version of TensorFlow's graph format that wrote it.
  int64_t producer = 0;
};

/// For a node that was just read: adds the defaults, and makes an attribute that we do not know its problem.
void complete_attributes(NodeDef& node);

/// Constants in the results are views of `message`.
GraphDef parse_graph_def(const Bytes& message);
NodeDef parse_node_def(const Bytes& message);

/// From a TensorProto; the second ignores the type and shape in the message.
Tensor parse_tensor_proto(const Bytes& message);
Tensor parse_tensor_values(const Bytes& message, DType dtype, const Ints& dims);
/// From a TensorShapeProto; unset for an unknown rank.
std::optional<Dims> parse_shape(std::string_view message);
/// Fails unless the shape is fully known.
Ints parse_static_shape(std::string_view message);

}  // namespace tensorferry::tf
