// ONNX's graphs and functions as source nodes, with every call inlined.
//
// If, Loop and Constant become what they are in the IR. The other nodes are
//   onnx.NAME      an operator of the default domain, at the version in kOpset
//   onnx.Foreign   an operator of another domain, named in kForeignOp
//   onnx.Output    a result of the main graph, with the type that the model declares
#pragma once

#include <tuple>
#include <unordered_map>

#include "frontends/onnx/tensor_reader.h"
#include "ir/model.h"
#include "recipes/source_paths.h"
#include "support/inlined_size.h"

namespace tensorferry::onnx_input {

inline constexpr std::string_view kPrefix = "onnx.";
inline constexpr std::string_view kOpset = "core.opset";
inline constexpr std::string_view kForeignOp = "core.op";

/// Versions by domain; the default domain is "".
using Opsets = std::map<std::string, int64_t, std::less<>>;
Opsets read_opsets(const std::vector<std::string_view>& imports);

/// The messages that it is given must outlive it.
class GraphReader {
 public:
  GraphReader(Model& model, TensorReader tensors) : model_(model), tensors_(std::move(tensors)) {}

  void add_function(std::string_view message);

  struct Main {
    Opsets opsets;
    /// Whether an input that has an initializer is that constant, and no input.
    std::function<bool(std::string_view name)> is_frozen;
    /// False once the user has changed the sizes of the inputs.
    bool trusts_sizes;
    SourcePaths paths;
  };
  void read_main(std::string_view graph, const Main& main);

  /// Puts the body of `function` in front of `call`, which `message` spells as a NodeProto, and returns its results.
  Values inline_before(Node& call, std::string_view message, std::string_view function);

 private:
  struct Scope;
  struct AttributeMessage;
  struct NodeMessage;
  using Bindings = std::map<std::string_view, AttributeMessage>;

  void count_inlined(std::string_view message, uint32_t field);
  void reserve_main_names();
  void define(Scope& scope, std::string_view name, Value value, const OriginPtr& origin = nullptr);
  void read_initializers(std::string_view graph, Scope& scope);
  void read_nodes(std::string_view message, uint32_t field, Scope& scope);
  void read_node(const NodeMessage& node, Scope& scope);
  Values call_function(std::string_view function, const NodeMessage& call, const Values& inputs, const Scope& caller);
  Values add_operator(const NodeMessage& node, Values inputs, const Scope& scope);
  Graph& read_region(const AttributeMessage& attribute, std::string_view graph, const Scope& around);
  Attribute read_attribute(const AttributeMessage& attribute);
  Attributes read_attributes(const NodeMessage& node, const Scope& scope, std::vector<Graph*>& regions);
  Value read_constant(const NodeMessage& node);
  Type declared_type(std::string_view name, const Scope& scope) const;
  Type with_distinct_sizes(Type type);
  Type trusted_part(Type type) const;

  Model& model_;
  TensorReader tensors_;
  /// Unset for the bodies of standard operators, whose values get no paths.
  std::optional<SourcePaths> paths_;
  /// The main graph, until its names are reserved.
  std::string_view unreserved_;
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, std::string_view> functions_;
  /// A function is known by where its message starts.
  InlinedSize<const char*> inlined_;
  /// How often the inputs use each name of a size.
  std::unordered_map<Dim, int64_t, DimHash> input_sizes_;
  bool trusts_sizes_ = true;
  int64_t nodes_read_ = 0;
};

}  // namespace tensorferry::onnx_input
