// The spellings of quantized layers that reach ONNX Runtime's fastest integer kernels.
#pragma once

#include "passes/rewrite.h"

namespace tensorferry::onnxruntime {

/// Forms that it fuses into an integer kernel, in place of those that it would run on floats or by a slower kernel.
RewriteRules integer_kernel_spellings();
/// Other convolutions with the same sums, for those that have a slow integer kernel or none.
RewriteRules integer_convolution_spellings();
/// MatMulInteger and ConvInteger for products of widened bytes.
RewriteRules integer_product_spellings();
/// For core.RoundedRows and core.RoundedMatMul.
RewriteRules quantized_row_spellings();

/// Its kernels for int8 weights take half the time of those for uint8, or less, but saturate on some processors. So a
/// legalised model gets both spellings in an If, on a product of constants that shows whether they do. ONNX Runtime
/// folds that product and the If while it loads the model. The weights are stored once.
void choose_weights_by_processor(Model& legal, int opset);

}  // namespace tensorferry::onnxruntime
