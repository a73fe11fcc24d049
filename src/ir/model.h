#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "ir/graph.h"

namespace tensorferry {

/// All that a model has beside its graph. Passes carry it along.
struct ModelInfo {
  /// One for each result of the main graph. An input's name is that of its argument.
  Strings output_names;
  /// The values of inputs that the caller may leave out, by name.
  std::map<std::string, Tensor> input_defaults;
  /// The saved values of the variables that core.ReadVariable and core.AssignVariable name.
  std::map<std::string, Tensor> variables;
  /// The versions of operator domains other than ONNX's default one.
  std::map<std::string, int64_t> domain_versions;
  std::map<std::string, std::string> metadata;
  /// What the user is told on success.
  Strings notes;
  /// Slow checks of the source, such as checksums of weights. They run while the output is written, and throw.
  std::vector<std::function<void()>> source_checks;
  /// Set under --verbose.
  std::function<void(const std::string&)> trace;
};

/// Owns a main graph with all its nodes and values. Handles stay valid while the model lives, even if it is moved.
class Model {
 public:
  Model();
  Model(Model&& other) noexcept;
  Model& operator=(Model&& other) noexcept;
  ~Model();

  ModelInfo info;

  Graph& main() const;
  Value add_input(std::string name, Type type);
  void add_output(std::string name, Value value);
  Strings input_names() const;

  /// Equal small tensors, and large ones that share their storage, give one value.
  Value constant(const Tensor& tensor);
  /// An empty graph, to be given to Node::add_region.
  Graph& new_region();
  /// One more than the largest Value::id.
  size_t value_count() const;

  /// The same operator, with a name that lives as long as the model.
  Op kept(Op op);

  /// Adds a note, once.
  void note(std::string text);

 private:
  friend class Graph;
  friend class Node;
  struct Arena;
  Value new_value(Type type);
  Node& new_node();
  void adopt_graphs();

  std::unique_ptr<Arena> arena_;
};

}  // namespace tensorferry
