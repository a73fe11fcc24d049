// convolution, in any layout and with dilated inputs and groups of features or of the batch.
#include "frontends/stablehlo/lowerings/common.h"
#include "frontends/stablehlo/lowerings/tables.h"

namespace tensorferry::hlo {
namespace {

// In ONNX's layout.
struct Convolution {
  Value x, kernel;
  int64_t groups = 1;
  /// For each spatial axis.
  Ints strides, dilations;
  Padding padding;

  int64_t spatial() const { return std::ssize(strides); }
  Dim reach(int64_t i) const { return (kernel.dim(i + 2) - 1) * dilations[i]; }
  Value padded_input(Builder& b) const {
    const auto whole = [](const Dims& list) { return concatenated({0, 0}, list); };
    return padded(b, x, {whole(padding.low), whole(padding.high), whole(padding.interior)}, 0);
  }

  Dims result_shape() const {
    Dims shape = {x.dim(0), kernel.dim(0)};
    for (int64_t i = 0; i < spatial(); ++i) {
      const Dim& gap = padding.interior[i];
      const Dim size = max(x.dim(i + 2) * (gap + 1) - gap, 0) + padding.low[i] + padding.high[i];
      shape.push_back(window_count(size, kernel.dim(i + 2), strides[i], dilations[i]));
    }
    return shape;
  }
};

// A dilated input with steps of 1 is what ConvTranspose computes without the zeros. Null if it cannot.
Value as_transposed(Builder& b, const Convolution& conv) {
  const auto gaps = static_values(conv.padding.interior);
  if (!gaps || *gaps == Ints(conv.spatial(), 0) || conv.strides != Ints(conv.spatial(), 1)) return {};
  Ints steps, before, after, extra;
  for (int64_t i = 0; i < conv.spatial(); ++i) {
    const auto crops = static_values({conv.reach(i) - conv.padding.low[i], conv.reach(i) - conv.padding.high[i]});
    if (!crops || (*crops)[0] < 0 || (*crops)[1] < -(*gaps)[i]) return {};
    steps.push_back((*gaps)[i] + 1);
    before.push_back((*crops)[0]);
    after.push_back(std::max<int64_t>((*crops)[1], 0));
    extra.push_back(after.back() - (*crops)[1]);
  }
  return b.op(Op::kConvTranspose, {conv.x, transposed_kernel(b, conv.kernel, conv.groups)},
              {{"strides", steps},
               {"dilations", conv.dilations},
               {"pads", concatenated(before, after)},
               {"output_padding", extra},
               {"group", conv.groups}});
}

Value convolved(Builder& b, Convolution conv) {
  const DType dtype = conv.x.dtype();
  const Dims shape = conv.result_shape();
  if (contains(shape, 0) || contains(conv.x.shape(), 0)) return b.full(shape, 0, dtype);
  if (dtype == DType::kBool) {
    conv.x = b.cast(conv.x, DType::kF32);
    conv.kernel = b.cast(conv.kernel, DType::kF32);
    return b.cast(convolved(b, conv), dtype);
  }
  if (conv.spatial() == 0) {
    const Values operands = {b.unsqueeze(conv.x, {2}), b.unsqueeze(conv.kernel, {2})};
    return b.squeeze(b.op(Op::kConv, operands, {{"group", conv.groups}}), {2});
  }
  if (const Value transposed = is_complex(dtype) ? Value() : as_transposed(b, conv)) return transposed;
  Ints pads;
  for (const Dim& edge : concatenated(conv.padding.low, conv.padding.high)) {
    pads.push_back(edge.is_static() && edge.value() > 0 ? edge.value() : 0);
  }
  // Conv pads last, so an axis that is also cut is padded beforehand.
  for (int64_t i = 0; i < conv.spatial(); ++i) {
    if (conv.padding.low[i] == pads[i] && conv.padding.high[i] == pads[i + conv.spatial()]) {
      conv.padding.low[i] = conv.padding.high[i] = 0;
    } else {
      pads[i] = pads[i + conv.spatial()] = 0;
    }
  }
  return b.op(Op::kConv, {conv.padded_input(b), conv.kernel},
              {{"strides", conv.strides}, {"dilations", conv.dilations}, {"pads", pads}, {"group", conv.groups}});
}

// The axes that go first, second and behind them in ONNX's layout.
Ints layout_of(const SourceOp& op, const std::string& tensor, const std::string& first, const std::string& second) {
  const auto axis = [&](const std::string& role) { return op.attrs.integer(tensor + "_" + role + "_dimension", 0); };
  const Ints order = concatenated({axis(first), axis(second)}, op.attrs.ints(tensor + "_spatial_dimensions", {}));
  return checked_axes(of_length(order, op.input(0).rank(), "axes"), op.input(0).rank());
}

// dynamic_conv has the padding as a third input.
Values convolution(Builder& b, const SourceOp& op) {
  const auto [x, kernel] = op.first<2>();
  const Ints input_layout = layout_of(op, "input", "batch", "feature");
  const int64_t spatial = x.rank() - 2;
  const int64_t batch_groups = op.attrs.integer("batch_group_count", 1);
  const int64_t feature_groups = op.attrs.integer("feature_group_count", 1);
  if (std::min(batch_groups, feature_groups) != 1)
    refuse("it has {} batch groups and {} feature groups", batch_groups, feature_groups);
  const DType dtype = is_float(x.dtype()) && !holds_exactly(result_dtype(op), x.dtype()) ? x.dtype() : result_dtype(op);
  const Dims pairs =
      op.optional_input(2) ? b.integers(op.input(2)) : to_dims(list_attribute(op, "padding", 2 * spatial, 0));
  Convolution conv{groups_to_second_axis(b, b.transpose(b.cast(x, dtype), input_layout), batch_groups),
                   b.cast(b.transpose(kernel, layout_of(op, "kernel", "output_feature", "input_feature")), dtype),
                   std::max(batch_groups, feature_groups),
                   list_attribute(op, "window_strides", spatial, 1),
                   list_attribute(op, "rhs_dilation", spatial, 1),
                   Padding::from_pairs(pairs, spatial)};
  const Ints input_dilations = list_attribute(op, "lhs_dilation", spatial, 1);
  const Ints reversed = list_attribute(op, "window_reversal", spatial, 0);
  for (int64_t i = 0; i < spatial; ++i) {
    if (input_dilations[i] < 1) refuse("it has a dilation below 1");
    conv.padding.interior[i] = input_dilations[i] - 1;
    if (reversed[i]) conv.kernel = b.reverse(conv.kernel, {i + 2});
  }
  const Value result = b.cast(convolved(b, conv), result_dtype(op));
  return {b.transpose(result, inverse_permutation(layout_of(op, "output", "batch", "feature")))};
}

}  // namespace

LoweringTable convolution_lowerings() { return {{"convolution", convolution}, {"dynamic_conv", convolution}}; }

}  // namespace tensorferry::hlo
