// What convolutions and pools absorb from the nodes around them.
#include "ops/infer.h"
#include "ops/operators.h"
#include "passes/matching.h"
#include "passes/rules.h"
#include "recipes/quantization.h"

namespace tensorferry {
namespace {

bool has_explicit_pads(const Node& node) {
  const std::string mode = node.attrs.text("auto_pad", "NOTSET");
  return (mode == "NOTSET" || mode == "VALID") && node.input(0).has_rank() && !node.attrs.flag("ceil_mode");
}

Ints pads_of(const Node& node) { return node.attrs.ints("pads", Ints(2 * (node.input(0).rank() - 2), 0)); }

Attributes with_pads(const Node& node, const Ints& pads) {
  Attributes attrs = node.attrs.with("pads", pads);
  attrs.erase("auto_pad");
  return attrs;
}

// Whether the padding that a window reads gives the same as the zeros did.
bool pads_like_zeros(const Node& node, Value unpadded, const Ints& pads) {
  if (node.op == Op::kConv) return true;
  const Ints& kernel = node.attrs.ints("kernel_shape");
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= kernel[i % kernel.size()]) return false;
  }
  if (element_count(node.attrs.ints("dilations", {})) != 1) return false;
  if (node.op == Op::kAveragePool) return node.attrs.flag("count_include_pad") || pads_of(node) == Ints(pads.size(), 0);
  return node.outputs().size() == 1 && unpadded.produced_by(Op::kRelu);
}

// Padded levels that are quantized as they were before stay as they are, and so do the zeros.
Value before_requantizing(Value x) {
  const auto outer = quantized_source(x);
  const Node* quantizer = outer ? outer->integers.produced_by(Op::kQuantizeLinear) : nullptr;
  const Node* pad = quantizer ? quantizer->input(0).produced_by(Op::kPad) : nullptr;
  const bool is_same =
      pad && levels_kept_by(*quantizer, pad->input(0)) && quantization_of(call_of(*quantizer)) == outer->quantization;
  return is_same ? pad->output() : x;
}

Rewrite absorb_pad(Builder& b, const Node& node) {
  const Node* transpose = node.input(0).produced_by(Op::kTranspose);
  const Node* pad = before_requantizing(transpose ? transpose->input(0) : node.input(0)).produced_by(Op::kPad);
  if (!pad || pad->attrs.text("mode", "constant") != "constant" || pad->optional_input(3)) return {};
  if (pad->optional_input(2) && pad->input(2).uniform() != 0.0) return decline("it pads with another value than 0");
  const auto given = pad->input(1).constant_ints();
  if (!given || !has_explicit_pads(node)) return decline("the pads are not constant");
  const int64_t rank = node.input(0).rank();
  const Ints perm = transpose ? transpose_permutation(call_of(*transpose)) : axis_range(0, rank);
  Ints pads = pads_of(node);
  for (int64_t i = 0; i < 2 * rank; ++i) {
    const int64_t amount = (*given)[perm[i % rank] + i / rank * rank];
    if (amount < 0) return decline("the padding crops");
    if (i % rank < 2 && amount != 0) return decline("the batch or channel axis is padded");
    if (i % rank >= 2) pads[i % rank - 2 + i / rank * (rank - 2)] += amount;
  }
  if (!pads_like_zeros(node, pad->input(0), pads)) return {};
  Attributes attrs = with_pads(node, pads);
  if (node.op == Op::kAveragePool) attrs.set("count_include_pad", 1);
  return b.op(node.op, concatenated({b.transpose(pad->input(0), perm)}, sublist(node.inputs(), 1)), attrs);
}

// Cropping the result of a convolution of stride 1 undoes its padding.
Rewrite absorb_crop(Builder& b, const Node& slice) {
  const Node* conv = inner_node(slice.input(0), Op::kConv);
  const auto axes = conv && has_explicit_pads(*conv) ? sliced_axes(call_of(slice)) : std::nullopt;
  if (!axes || element_count(conv->attrs.ints("strides", {})) != 1) return {};
  Ints pads = pads_of(*conv);
  for (const SlicedAxis& axis : *axes) {
    const Dim dropped_after = conv->output().dim(axis.axis) - axis.start - axis.length;
    if (axis.axis < 2 || axis.step != 1 || !axis.start.is_static() || !dropped_after.is_static()) return {};
    pads[axis.axis - 2] -= axis.start.value();
    pads[axis.axis - 2 + pads.size() / 2] -= dropped_after.value();
  }
  if (*std::min_element(pads.begin(), pads.end()) < 0) return {};
  return b.op(Op::kConv, conv->inputs(), with_pads(*conv, pads));
}

bool comes_from_rank_3(Value x) {
  constexpr int kMostSteps = 5;
  for (int step = 0; step < kMostSteps && x.producer(); ++step) {
    const Node& node = *x.producer();
    if (is_reshaping(node.op)) return node.input(0).rank() == 3;
    if (node.op != Op::kTranspose && node.op != Op::kClip && !is_unary_elementwise(node.op) &&
        !is_broadcasting(node.op))
      break;
    x = node.input(0);
  }
  return false;
}

// TensorFlow has no 1-D convolution or pool, and adds an axis to use the 2-D one.
Rewrite drop_added_axis(Builder& b, const Node& node) {
  const Value x = node.input(0);
  if (!x.has_rank() || x.rank() != 4 || node.outputs().size() != 1 || node.attrs.has("output_shape") ||
      !comes_from_rank_3(x))
    return {};
  const bool has_weights = is_layer(node.op);
  if (has_weights && !node.input(1).constant()) return {};
  const Dims kernel = has_weights ? sublist(node.input(1).shape(), 2) : to_dims(node.attrs.ints("kernel_shape"));
  const Ints pads = pads_of(node);
  for (const int64_t unit : {0, 1}) {
    if (x.dim(2 + unit) != 1 || kernel[unit] != 1 || pads[unit] != 0 || pads[unit + 2] != 0 ||
        node.output().dim(2 + unit) != 1)
      continue;
    Attributes attrs = node.attrs;
    for (const char* name : {"strides", "dilations", "kernel_shape", "output_padding"}) {
      if (attrs.has(name)) attrs.set(name, Ints{attrs.ints(name)[1 - unit]});
    }
    if (attrs.has("pads")) attrs.set("pads", Ints{pads[1 - unit], pads[3 - unit]});
    Values inputs = node.inputs();
    for (size_t i = 0; i < (has_weights ? 2 : 1); ++i) inputs[i] = b.squeeze(inputs[i], {2 + unit});
    return b.unsqueeze(b.op(node.op, inputs, attrs), {2 + unit});
  }
  return {};
}

}  // namespace

RewriteRules convolution_rules() {
  RewriteRules rules = {{Op::kSlice, "folding a crop", absorb_crop},
                        {Op::kConvTranspose, "1-D window", drop_added_axis}};
  for (const Op::Id op : {Op::kConv, Op::kMaxPool, Op::kAveragePool}) {
    rules.push_back({op, "folding padding", absorb_pad});
    rules.push_back({op, "1-D window", drop_added_axis});
  }
  return rules;
}

}  // namespace tensorferry
