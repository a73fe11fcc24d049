// Which details of a value can change what a model returns by more than rounding does.
#pragma once

#include "ir/model.h"

namespace tensorferry {

/// What a node does with a detail, such as the sign of zero, of one of its operands.
enum class Attention : uint8_t { kIgnores, kPassesOn, kObserves };

/// The values whose detail some node observes, directly or through nodes that pass it on.
class Observed {
 public:
  using Rule = std::function<Attention(const Node&, size_t operand)>;
  Observed(const Model& model, const Rule& attention);
  bool has(Value value) const { return value.id() < is_observed_.size() && is_observed_[value.id()]; }

 private:
  std::vector<bool> is_observed_;
};

/// -0 equals 0, so only what divides by it, reads its bits or ranks by them tells the two apart.
Attention attention_to_sign_of_zero(const Node& node, size_t operand);

/// Whether the node only moves or picks the elements of this operand.
bool carries_elements(const Node& node, size_t operand);

}  // namespace tensorferry
