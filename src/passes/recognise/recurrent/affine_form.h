// Reads a gate's argument in a loop body as a sum of matrix products, however it was sliced, joined and ordered.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// source @ matrix, or without a matrix source[:, first:first + width] * scale.
struct AffineTerm {
  Value source;
  Value matrix;
  int64_t first = 0;
  /// May be null.
  Value scale;
};

/// The sources are values of the body, and all else stands outside the loop.
struct AffineForm {
  int64_t width;
  std::vector<AffineTerm> terms;
  /// May be null.
  Value bias;

  void scale_by(Builder& b, Value factor);
  void shift_by(Builder& b, Value offset);
  /// The term's matrix, also if it only selects columns.
  Value matrix_of(Builder& b, const AffineTerm& term) const;
};

/// `value` is [batch, width], and `whole` is not taken apart. The builder stands in front of the loop. Refuses what is
/// not of this form.
AffineForm affine_form(Builder& b, const Graph& body, Value value, Value whole = {});

}  // namespace tensorferry
