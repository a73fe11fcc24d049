// What sources spell in many ways, and engines run best in one. Rules recognise a composite by its arithmetic, and the
// target spells it. Where ONNX has an operator of just that meaning, as for Gelu, Softmax and the recurrent cells, that
// operator is the composite.
//
//   core.Attention(queries, keys, values, [mask]) {scale}
//       Softmax(scale * queries @ keys' + mask) @ values, on [batch, heads, length, size]. A row that is masked whole
//       with -inf is NaN.
//   core.Normalization(x) {axes, centred, epsilon}
//       x, less its mean if it is centred, over the root of its mean square plus epsilon.
//   core.RoundedRows(x) {axes, symmetric, shifted}
//       x rounded to 8 bits, in steps that span 0 and the elements along its last `axes` axes. See
//       targets/rounded_rows.h, which has the decompositions.
//   core.RoundedMatMul(x, weights) {symmetric, shifted}
//       core.RoundedRows(x) @ weights, along one axis.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// The reference decomposition of a composite, which defines it.
Value decompose(Builder& b, const Call& composite);

}  // namespace tensorferry
