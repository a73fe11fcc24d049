// Rows that are rounded at run time, by quantizers with computed scales: one pass over the data in place of several.
#include "targets/onnxruntime/exact_quantization.h"
#include "targets/onnxruntime/fast_quantization.h"
#include "targets/rounded_rows.h"

namespace tensorferry::onnxruntime {
namespace {

// The steps and zero points are scalars for a single row, and otherwise lie along the first axis.
struct QuantizedRows {
  /// uint8. The zero points are null for 0.
  Value levels, zero_points;
  Value step;
  /// The part of the zero points that all rows share, as the integer kernel takes it.
  Value shared_zero_point;
  /// The rest of them, as floats, or null.
  Value offsets;

  Value apply(Builder& b, Op quantizer, Value x, Value scale) const {
    return b.op(quantizer, zero_points ? Values{x, scale, zero_points} : Values{x, scale},
                step.rank() == 0 ? Attributes() : Attributes{{"axis", 0}});
  }
};

bool fits_quantizers(Value x, const RowRounding& rounding) {
  return x.dtype() == DType::kF32 && !x.constant() && x.has_rank() && x.rank() >= rounding.axes &&
         !(rounding.is_shifted && rounding.ties_show);
}

// With one axis in front of the rows, or any number if they have one element.
Value as_list_of_rows(Builder& b, Value x, const RowRounding& rounding) {
  const Dim count = product(sublist(x.shape(), 0, -rounding.axes));
  return count == 1 ? x : b.reshape(x, concatenated({count}, sublist(x.shape(), -rounding.axes)));
}

QuantizedRows quantized_rows(Builder& b, Value x, RowRounding rounding) {
  const bool is_one_row = product(sublist(x.shape(), 0, -rounding.axes)) == 1;
  if (is_one_row && !rounding.is_symmetric && !rounding.ties_show) {
    const Values results = b.op_with_outputs(Op::kDynamicQuantizeLinear, 3, {x});
    return {.levels = results[0], .zero_points = results[2], .step = results[1], .shared_zero_point = results[2]};
  }
  if (is_one_row) rounding.axes = x.rank();
  const RowSteps steps = row_steps(b, x, rounding, false);
  QuantizedRows rows{.step = steps.step};
  rows.shared_zero_point = b.scalar(rounding.starts_at_zero ? 0 : kLevelShift, DType::kU8);
  if (rounding.is_symmetric) {
    rows.zero_points = b.full(steps.step.shape(), kLevelShift, DType::kU8);
  } else if (!rounding.starts_at_zero) {
    rows.zero_points = b.cast(b.add(steps.zero_point, kLevelShift), DType::kU8);
    if (is_one_row) rows.shared_zero_point = rows.zero_points;
    if (!is_one_row) rows.offsets = steps.zero_point;
  }
  Value scale = steps.step;
  if (rounding.ties_show) {
    x = whole_halves(b, x, is_one_row ? steps.per_unit : b.unsqueeze(steps.per_unit, axis_range(1, x.rank())));
    scale = b.full(scale.shape(), kAlmostTwo, DType::kF32);
  }
  rows.levels = rows.apply(b, Op::kQuantizeLinear, x, scale);
  return rows;
}

Rewrite rounded_by_quantizers(Builder& b, const Node& node) {
  const Value x = node.input(0);
  const RowRounding rounding = RowRounding::of(node);
  if (!fits_quantizers(x, rounding)) return {};
  const QuantizedRows rows = quantized_rows(b, as_list_of_rows(b, x, rounding), rounding);
  return b.reshape(rows.apply(b, Op::kDequantizeLinear, rows.levels, rows.step), x.shape());
}

// The step comes last, since ONNX Runtime would join the product and a bias right behind it in a Gemm on floats.
Rewrite product_of_quantized_rows(Builder& b, const Node& node) {
  const RowRounding rounding = RowRounding::of(node);
  const Value weight_sums = fits_quantizers(node.input(0), rounding) ? column_sums(b, node.input(1)) : Value();
  if (!weight_sums) return {};
  const QuantizedRows rows = quantized_rows(b, as_list_of_rows(b, node.input(0), rounding), rounding);
  const bool is_one_row = rows.step.rank() == 0;
  const Value whole = b.op(Op::kDequantizeLinear, {rows.levels, b.scalar(1, DType::kF32), rows.shared_zero_point});
  Value sums = b.matmul(whole, node.input(1));
  if (rows.offsets)
    sums = b.op(Op::kGemm, {b.unsqueeze(rows.offsets, {1}), b.unsqueeze(b.neg(weight_sums), {0}), sums});
  return b.reshape(b.mul(sums, is_one_row ? rows.step : b.unsqueeze(rows.step, {1})), node.output().shape());
}

}  // namespace

RewriteRules quantized_row_spellings() {
  return {{Op::kCoreRoundedRows, "rounding by quantizers", rounded_by_quantizers},
          {Op::kCoreRoundedMatMul, "product of quantized rows", product_of_quantized_rows}};
}

}  // namespace tensorferry::onnxruntime
