// Inputs on which an engine parts from the source: NaN, -0, tiny numbers, large integers and empty tensors. A guard
// costs nodes and time, so each is built only where its corner can arise and something can observe it.
#pragma once

#include <unordered_set>

#include "ops/observed.h"
#include "ops/value_facts.h"
#include "targets/target.h"

namespace tensorferry {

/// What the guards know of the model that is being legalised. Each part is worked out when it is first needed.
class Corners {
 public:
  Corners(const Model& model, const Target& target);

  /// Builds a node of that model with its guard, from new `inputs`. Returns nothing if the node may be copied.
  Legalised guard(Builder& b, const Node& node, const Values& inputs);

  const Facts& facts(Value value) { return facts_.of(value); }
  bool may_be_zero(const Dim& size);
  bool shows_sign_of_zero(Value value);
  bool shows_tiny_numbers(Value value);
  /// Counts the random operators without a seed, from 0.
  int64_t next_unseeded_draw() { return unseeded_draws_++; }

 private:
  const Model& model_;
  std::unordered_map<Op::Id, std::vector<Guard>> guards_;
  ValueFacts facts_;
  std::optional<std::unordered_set<Dim, DimHash>> window_counts_;
  std::optional<Observed> zero_signs_, tiny_numbers_;
  int64_t unseeded_draws_ = 0;
};

}  // namespace tensorferry
