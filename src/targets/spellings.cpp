#include "targets/spellings.h"

#include "ops/infer.h"
#include "ops/operators.h"
#include "passes/matching.h"
#include "passes/optimise/layout.h"
#include "recipes/quantization.h"

namespace tensorferry {
namespace {

Value as_gemm(Builder& b, const Node& product, Value bias) {
  const DType dtype = product.output().dtype();
  if (!is_float(dtype) || product.input(0).rank() != 2 || product.input(1).rank() != 2) return {};
  Values inputs = {product.input(0), product.input(1), bias};
  Attributes attrs = product.attrs;
  if (const auto step = bias && inner_node(bias, Op::kMul) ? peel_once(bias) : std::nullopt;
      step && dtype == DType::kF32) {
    inputs[2] = step->base;
    attrs.set("beta", step->scale);
  }
  for (const size_t i : {0, 1}) {
    const char* name = i == 0 ? "transA" : "transB";
    if (const Node* transpose = inputs[i].produced_by(Op::kTranspose)) {
      inputs[i] = transpose->input(0);
      attrs.set(name, !attrs.flag(name));
    }
  }
  return bias || !attrs.empty() ? b.op(Op::kGemm, inputs, attrs) : Value();
}

Rewrite gemm_with_transposes(Builder& b, const Node& product) {
  const Value fused = as_gemm(b, product, {});
  return fused ? fused : Rewrite();
}

Rewrite gemm_with_bias(Builder& b, const Node& sum) {
  for (const auto& [y, bias] : both_orders(sum)) {
    const Node* product = inner_node(y, Op::kMatMul) ? y.producer() : inner_node(y, Op::kGemm);
    if (!product || product->optional_input(2) || product->attrs.has("beta") || y == bias ||
        sum.output().shape() != y.shape())
      continue;
    if (const Value fused = as_gemm(b, *product, bias)) return fused;
  }
  return {};
}

// A pool is not defined for an empty image, which no convolution yields.
bool follows_convolution(Value x) {
  constexpr int kMostSteps = 8;
  for (int i = 0; i < kMostSteps && x.producer() && !x.producer()->inputs().empty() && x.producer()->inputs()[0]; ++i) {
    if (x.producer()->op == Op::kConv) return true;
    x = x.producer()->input(0);
  }
  return false;
}

Rewrite global_pool(Builder& b, const Node& reduction) {
  const Value x = reduction.input(0);
  if (x.dtype() != DType::kF32 || x.rank() < 4 || reduced_axes(call_of(reduction)) != axis_range(2, x.rank()))
    return {};
  if (!reduction.attrs.flag("keepdims", true) || !follows_convolution(x)) return {};
  return b.op(Op::kGlobalAveragePool, {x});
}

Rewrite transpose_as_reshape(Builder& b, const Node& transpose) {
  if (!keeps_element_order(transpose.input(0).shape(), transpose_permutation(call_of(transpose)))) return {};
  const Dims& shape = transpose.output().shape();
  const Value x = before_reshapes(transpose.input(0));
  const Value reshaped = reshaped_plainly(b, x, shape);
  const Node* node = reshaped.producer();
  return node && node->op == Op::kReshape && !node->input(1).constant() ? Rewrite() : reshaped;
}

// A runtime fuses an operator only with a DequantizeLinear right in front of it, and moves fewer bytes this way.
Rewrite move_before_dequantizing(Builder& b, const Node& move) {
  const Node* dequantize = inner_node(move.input(0), Op::kDequantizeLinear);
  if (!dequantize || product(dequantize->input(1).shape()) != 1 || bit_width(dequantize->input(0).dtype()) < 8)
    return {};
  if (move.op == Op::kReshape && !inner_node(dequantize->input(0), Op::kReshape)) return {};
  const Value moved = b.op(move.op, concatenated({dequantize->input(0)}, sublist(move.inputs(), 1)), move.attrs);
  return b.op(Op::kDequantizeLinear, concatenated({moved}, sublist(dequantize->inputs(), 1)), dequantize->attrs);
}

// Slice takes int32 bounds too, if all are.
Rewrite slice_by_int32(Builder& b, const Node& slice) {
  Values inputs = slice.inputs();
  if (inputs[1].dtype() == DType::kI32) return {};
  bool saves_cast = false;
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const Node* cast = inputs[i].elements() ? nullptr : inner_node(inputs[i], Op::kCast);
    const auto fits = [](int64_t bound) { return bound > INT32_MIN && bound < INT32_MAX; };
    const auto known = inputs[i].constant_ints();
    if (known ? !std::all_of(known->begin(), known->end(), fits) : !cast || cast->input(0).dtype() != DType::kI32)
      return {};
    saves_cast |= !known;
    inputs[i] = known ? b.cast(inputs[i], DType::kI32) : cast->input(0);
  }
  return saves_cast ? b.op(Op::kSlice, inputs) : Rewrite();
}

// Q(move(DQ(x))), with one scale and zero point, only moves the integers.
Rewrite move_without_dequantizing(Builder& b, const Node& quantize) {
  const Node* move = quantize.input(0).producer();
  const Value x = move && is_reshaping(move->op) ? levels_kept_by(quantize, move->input(0)) : Value();
  return x ? b.op(move->op, concatenated({x}, sublist(move->inputs(), 1)), move->attrs) : Rewrite();
}

}  // namespace

RewriteRules usual_spellings() {
  return {
      {Op::kAdd, "Gemm", gemm_with_bias},
      {Op::kMatMul, "Gemm", gemm_with_transposes},
      {Op::kQuantizeLinear, "reshaping integers", move_without_dequantizing},
      {Op::kReduceMean, "global pooling", global_pool},
      {Op::kSlice, "int32 bounds", slice_by_int32},
      {Op::kTranspose, "reshaping", transpose_as_reshape},
      {Op::kTranspose, "transposing integers", move_before_dequantizing},
      {Op::kReshape, "reshaping integers", move_before_dequantizing},
  };
}

}  // namespace tensorferry
