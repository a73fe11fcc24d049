// What sources spell in many ways, and engines run best in one. Rules recognise a composite by its arithmetic, and the
// target spells it. Where ONNX has an operator of just that meaning, as for Gelu, Softmax and the recurrent cells, that
// operator is the composite.
//
//   core.Attention(queries, keys, values, [bias], [visible, fill]) {scale, softcap, softmax_precision, zeroes_hidden}
//       Softmax(Where(visible, scale * queries @ keys' + bias, fill)) @ values, on [batch, heads, length, size]. Heads
//       of queries that follow each other share one of keys and values. `softcap` bounds the scaled products with Tanh.
//       The masks are scalars or have four axes, in the type of the Softmax. A query that sees no key gives what that
//       arithmetic does, or zeros with `zeroes_hidden`.
//   core.Rotary(x, cosines, sines) {interleaved}
//       Turns pairs of the last axis: its two halves, or neighbours. The tables have one entry for each pair.
//   core.CropAndResize(image, boxes, batch_index) {size, filler}
//       Bilinear crops of a float32 image with its channels last, as ops/image_sampling.h describes them.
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

/// The reference decomposition of core.Normalization. Those of the others are in targets/attention.h.
Value normalization_by_means(Builder& b, const Call& call);

/// Of what attention puts in place of hidden scores: whether adding a score to it changes nothing, and whether its key
/// gets no weight beside one that is visible. Scores are taken to be small enough for a Softmax to have correct digits.
bool swallows_scores(Value fill);
bool leaves_no_weight(Value fill, Value bias);

}  // namespace tensorferry
