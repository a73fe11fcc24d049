// Between its quantizers, an operator in the form that ONNX Runtime has its fastest integer kernel for.
#include "ops/exact.h"
#include "ops/infer.h"
#include "ops/operators.h"
#include "recipes/quantization.h"
#include "targets/onnxruntime/exact_quantization.h"
#include "targets/onnxruntime/fast_quantization.h"

namespace tensorferry::onnxruntime {
namespace {

// It has an integer kernel for GlobalAveragePool, and none for ReduceMean. A mean that is left open is an ONNX
// source's, which keeps its spelling, as the kernel may round ties otherwise.
Rewrite pool_of_levels(Builder& b, const Node& mean) {
  const Value x = mean.input(0);
  if (mean.attrs.has(kLeftOpen) || !quantized_source(x) || !x.has_rank() || x.rank() != 4 || !quantizer_of(mean))
    return {};
  const auto axes = reduced_axes(call_of(mean));
  if (axes != Ints{1, 2} && axes != Ints{2, 3}) return {};
  const Ints order = concatenated(other_axes(*axes, 4), *axes);
  const Value pooled = b.op(Op::kGlobalAveragePool, {b.transpose(x, order)});
  return mean.attrs.flag("keepdims", true) ? b.transpose(pooled, inverse_permutation(order))
                                           : b.squeeze(pooled, {2, 3});
}

// It carries quantizers across reshapes and slices by itself, but runs these on floats.
Rewrite moved_levels(Builder& b, const Node& quantizer) {
  constexpr double kExtremeScale = 1e30;
  const Node* move = quantizer.input(0).producer();
  if (!move || !move->op.is(Op::kDepthToSpace, Op::kExpand, Op::kPad, Op::kTile)) return {};
  const auto source = dequantized_bytes(move->input(0));
  if (!source || source->integers.constant() || source->integers.dtype() != quantizer.output().dtype() ||
      quantization_of(call_of(quantizer)) != source->quantization)
    return {};
  const double scale = source->quantization.scale.floats()[0];
  if (!(scale > 1 / kExtremeScale && scale < kExtremeScale)) return {};
  Values inputs = concatenated({source->integers}, sublist(move->inputs(), 1));
  if (move->op == Op::kPad) {
    const Value filler = move->optional_input(2) ? folded(b, move->input(2)) : b.scalar(0, DType::kF32);
    if (!filler.constant()) return {};
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] = quantize(b, filler, source->quantization, source->integers.dtype());
  }
  return b.op(move->op, inputs, move->attrs);
}

}  // namespace

RewriteRules integer_kernel_spellings() {
  return {{Op::kQuantizeLinear, "moving levels", moved_levels}, {Op::kReduceMean, "pooling integers", pool_of_levels}};
}

}  // namespace tensorferry::onnxruntime
