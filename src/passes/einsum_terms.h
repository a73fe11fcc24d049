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
};

std::string without_ellipsis(std::string term, int64_t rank);
std::string with_ellipsis(std::string labels);

/// Leaves each label once.
Labelled diagonal(Builder& b, Labelled x);

}  // namespace tensorferry
