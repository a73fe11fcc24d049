// Runs nodes, loops and branches included, with the rules that fold them.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace tensorferry {

/// Its time and memory are bounded, however many nodes it is given.
class Interpreter {
 public:
  /// Returns whether the outputs are known. They are not if an operand is not, if an operator has no rule, or if the
  /// budget runs out.
  bool run(const Node& node);
  void set(const Values& values, const std::vector<Tensor>& tensors);
  /// Forgets all values, but not the work that was done.
  void forget();
  /// Null unless it is a constant, or the output of a node that has run.
  const Tensor* find(Value value) const;

 private:
  using Tensors = std::vector<Tensor>;

  const Tensor& tensor_of(Value value) const;
  void bind(const Values& values, const Tensors& tensors);
  void release(const Values& values);
  void spend(int64_t work);
  Tensors results_of(const Node& node);
  Tensors results_of(const Graph& region, const Tensors& arguments);
  Tensors results_of_loop(const Node& loop);
  Tensors results_of_operator(const Node& node);

  std::unordered_map<Value, Tensor, ValueHash> tensors_;
  int64_t held_bytes_ = 0;
  /// In elements that were read or written.
  int64_t work_ = 0;
  int64_t work_limit_ = 0;
};

}  // namespace tensorferry
