// Layers. TensorRT multiplies no matrices of integers, and is fast only if those of a 16-bit model are 16-bit.
#include "passes/axis_factors.h"
#include "recipes/windows.h"
#include "targets/recurrence.h"
#include "targets/tensorrt/faults.h"

namespace tensorferry::tensorrt {
namespace {

Value product_by_sums(Builder& b, Value x, Value y) {
  if (y.rank() == 1) return b.reduce(Op::kReduceSum, b.mul(x, y), {-1});
  if (x.rank() == 1) return b.reduce(Op::kReduceSum, b.mul(b.unsqueeze(x, {1}), y), {-2});
  const Value rows = b.unsqueeze(x, {-1});
  return b.reduce(Op::kReduceSum, b.mul(rows, b.unsqueeze(y, {-3})), {-2});
}

// Floats are exact in runs that are short enough, even in TF32, whose operands have 11 bits.
Value product_of_integers(Builder& b, Value x, Value y, double x_size, double y_size) {
  constexpr double kExactOperand = 0x1p11;
  constexpr double kExactSum = 0x1p24;
  constexpr int64_t kMostRuns = 64;
  const auto run = static_cast<int64_t>(kExactSum / std::max(x_size * y_size, 1.0));
  const Dim& terms = x.dim(-1);
  if (std::max(x_size, y_size) > kExactOperand || !terms.is_static() || terms == 0 || terms.value() > run * kMostRuns)
    return product_by_sums(b, x, y);
  const Values reals = {b.cast(x, DType::kF32), b.cast(y, DType::kF32)};
  Value total;
  for (int64_t first = 0; first < terms.value(); first += run) {
    const Value left = b.slice_axis(reals[0], -1, first, first + run);
    const Value part =
        b.cast(b.matmul(left, b.slice_axis(reals[1], y.rank() == 1 ? 0 : -2, first, first + run)), x.dtype());
    total = total ? b.add(total, part) : part;
  }
  return total;
}

Legalised integer_product(Builder& b, const Call& call, const Node& node, Corners& corners) {
  if (!is_integer(node.output().dtype())) return std::nullopt;
  const auto size = [&](size_t i) { return corners.facts(node.input(i)).magnitude(); };
  return Values{product_of_integers(b, call.input(0), call.input(1), size(0), size(1))};
}

bool cuts_patches(const Call& conv) {
  const Ints kernel = static_values(sublist(conv.input(1).shape(), 2)).value_or(Ints());
  const Ints ones(kernel.size(), 1);
  const Ints pads = conv.attrs.ints("pads", {});
  const auto fits = [&](size_t i) { return exact_div(conv.input(0).shape()[i + 2], kernel[i]).has_value(); };
  return !kernel.empty() && kernel.size() < 4 && conv.attrs.ints("strides", ones) == kernel &&
         conv.attrs.ints("dilations", ones) == ones && conv.attrs.integer("group", 1) == 1 &&
         pads == Ints(pads.size(), 0) && std::ranges::all_of(axis_range(0, std::ssize(kernel)), fits);
}

Value product_of_patches(Builder& b, const Call& conv) {
  const Value weights = conv.input(1);
  const int64_t rank = weights.rank();
  const Value x = b.transpose(conv.input(0), to_channels_last(rank));
  Dims parted = {x.dim(0)}, rows = {x.dim(0)};
  Ints outer = {0}, inner;
  for (int64_t axis = 1; axis < rank - 1; ++axis) {
    rows.push_back(floor_div(x.dim(axis), weights.dim(axis + 1)));
    parted = concatenated(parted, {rows.back(), weights.dim(axis + 1)});
    outer.push_back(2 * axis - 1);
    inner.push_back(2 * axis);
  }
  const Dim size = product(sublist(weights.shape(), 1));
  const Value patches = b.transpose(b.reshape(x, concatenated(parted, {x.dim(-1)})),
                                    concatenated(concatenated(outer, inner), {2 * rank - 3}));
  const Value matrix =
      b.reshape(b.transpose(weights, concatenated(axis_range(2, rank), {1, 0})), {size, weights.dim(0)});
  const Value y = b.matmul(b.reshape(patches, concatenated(rows, {size})), matrix);
  return b.transpose(conv.optional_input(2) ? b.add(y, conv.input(2)) : y, to_channels_first(rank));
}

// ONNX's convolutions take bfloat16 only from opset 22 on, and would be widened.
Legalised convolution_in_bfloat16(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  constexpr int kFirstOpset = 22;
  if (result.dtype != DType::kBF16 || goal.opset >= kFirstOpset || !has_kernel(Op::kMatMul, DType::kBF16, goal))
    return std::nullopt;
  if (call.op == Op::kConv && cuts_patches(call)) return Values{product_of_patches(b, call)};
  if (goal.may_rise && goal.target.newest_opset >= kFirstOpset) refuse_below_opset(kFirstOpset);
  return std::nullopt;
}

Legalised kernel_with_holes(Builder& b, const Call& call, const Type&, const Goal&) {
  const Ints dilations = call.attrs.ints("dilations", {});
  if (element_count(dilations) == 1 || element_count(call.attrs.ints("strides", {})) == 1) return std::nullopt;
  const Dims none(call.input(1).rank(), 0);
  Padding holes{none, none, {0, 0}};
  for (const int64_t dilation : dilations) holes.interior.emplace_back(dilation - 1);
  Call plain = call;
  plain.inputs[1] = padded(b, call.input(1), holes, 0);
  plain.attrs.erase("dilations");
  plain.attrs.erase("kernel_shape");
  return b.emit(plain);
}

// Its builder never returns from a GRU that has lengths and resets before its product.
Legalised gru_as_loop(Builder& b, const Call& call, const Type&, const Goal&) {
  const bool hangs = call.optional_input(4) && !call.attrs.flag("linear_before_reset");
  return hangs ? Legalised(recurrence_as_loops(b, call)) : std::nullopt;
}

// JAX asks for float32 scores of 16-bit queries and keys. The weights that come of them are rounded to 16 bits anyway.
Rewrite scores_in_16_bits(Builder& b, const Node& attention) {
  const DType narrow = attention.input(2).dtype();
  Values inputs = attention.inputs();
  if (bit_width(narrow) != 16 || inputs[0].dtype() != DType::kF32) return {};
  for (const size_t i : {0, 1}) {
    AxisFactors factors;
    const Layout layout = factors.of_shape(inputs[i].shape());
    Arranged source = factors.source_of({inputs[i], layout});
    source.value = b.cast(source.value, narrow);
    inputs[i] = factors.arranged(b, factors.source_of(source), layout);
  }
  const int64_t precision = attention.attrs.integer("softmax_precision", static_cast<int64_t>(DType::kF32));
  return b.op(attention.op, inputs, attention.attrs.with("softmax_precision", precision));
}

}  // namespace

RewriteRules attention_spellings() { return {{Op::kCoreAttention, "scores in 16 bits", scores_in_16_bits}}; }

Faults product_faults() {
  return {
      {"products of integers", kShown, {Op::kMatMul}, integer_product},
      {"strides with dilations", kShown, {Op::kConvTranspose}, kernel_with_holes},
      {"GRU with lengths", kShown, {Op::kGRU}, gru_as_loop},
      {"convolutions in bfloat16", kDocumented, {Op::kConv, Op::kConvTranspose}, convolution_in_bfloat16},
  };
}

}  // namespace tensorferry::tensorrt
