// The operands of an Einsum, with a label for each axis.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// The axes of an ellipsis get the codes 1, 2, ... from the right.
struct Labelled {
  Value value;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  Ints axes(const std::string& wanted) const;
  Dims sizes(const std::string& wanted) const { return pick(value.shape(), axes(wanted)); }
  bool repeats_label() const { return !is_permutation(axes(labels)); }
  /// Its own labels, in their order, that `others` has too.
  std::string labels_among(const std::string& others) const;
};

struct Einsum {
  std::vector<Labelled> operands;
  std::string result;

  /// Unset if a rank is unknown, or the equation does not fit the operands.
  static std::optional<Einsum> of(const Call& call);
  /// The labels of the result and of all operands but one.
  std::string labels_beside(size_t operand) const;
  /// The operands' sizes broadcast.
  Dim size_of(char label) const;
  Value emit(Builder& b) const;
};

/// Leaves each label once.
Labelled diagonal(Builder& b, Labelled x);

}  // namespace tensorferry
