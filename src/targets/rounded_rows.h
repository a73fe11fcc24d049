// How core.RoundedRows and core.RoundedMatMul (ops/composites.h) are spelt, and the parts for a target's own spelling.
#pragma once

#include "passes/rewrite.h"

namespace tensorferry {

/// How one of the two composites rounds its first operand.
struct RowRounding {
  static RowRounding of(const Node& composite);

  /// How many of the last axes make up a row.
  int64_t axes;
  bool is_symmetric;
  /// Whether the zero point is added before rounding, which moves ties.
  bool is_shifted;
  /// False behind a sum of products. Its last bits are open, and so is the side to which a tie falls.
  bool ties_show;
  /// Whether the steps span only numbers from 0 up, so that the zero point is the lowest level in all rows.
  bool starts_at_zero;
};

/// real = (level - zero_point) * step, for levels of int8. All are floats, with an element for each row or one for all.
struct RowSteps {
  Value step;
  /// Levels for each real unit.
  Value per_unit;
  /// Null for 0.
  Value zero_point;
};
RowSteps row_steps(Builder& b, Value x, const RowRounding& rounding, bool keep_dims);

/// A number cut off after its halves and divided by this lies just beyond a tie, or as far from one as before.
inline constexpr double kAlmostTwo = 1.999;
/// The whole halves in `x` times `factor`, which is at most 255 in size.
Value whole_halves(Builder& b, Value x, Value factor);

/// The sum of each column of dequantized weights, or null unless they are a constant symmetric int8 matrix.
Value column_sums(Builder& b, Value weights);

RewriteRules rounded_row_decompositions();

}  // namespace tensorferry
