// What treats each pixel alone costs less before an upsampling than after it.
#include "ops/value_facts.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

bool repeats_pixels(const Node& resize) { return resize.attrs.text("mode", "nearest") == "nearest"; }

// The constant scales of a Resize that enlarges the image and leaves batch and channels alone. Empty for any other.
Floats upsampling_scales(const Node& resize) {
  const Value given = resize.optional_input(2);
  if (!given || !given.constant() || resize.attrs.has("axes") || !is_float(resize.output().dtype()) ||
      resize.attrs.text("coordinate_transformation_mode", "") == "tf_crop_and_resize")
    return {};
  const Floats scales = given.constant()->floats();
  const bool enlarges = std::ranges::all_of(scales, [](double scale) { return scale >= 1; });
  return scales.size() > 2 && scales[0] == 1 && scales[1] == 1 && enlarges ? scales : Floats();
}

const Node* upsampling_before(const Node& node) {
  const Node* resize = node.input(0).produced_by(Op::kResize);
  return resize && sole_reader(node.input(0)) && !upsampling_scales(*resize).empty() ? resize : nullptr;
}

Value in_other_order(Builder& b, const Node& resize, const Node& node) {
  const Value small = b.op(node.op, concatenated({resize.input(0)}, sublist(node.inputs(), 1)), node.attrs);
  const Value large = b.op(Op::kResize, concatenated({small}, sublist(resize.inputs(), 1)), resize.attrs);
  return b.assume(large, node.output().shape());
}

// The weights of an interpolation sum to 1, so the bias may come first too.
Rewrite convolve_before_upsampling(Builder& b, const Node& conv) {
  const Node* resize = upsampling_before(conv);
  if (!resize) return {};
  const Ints pads = conv.attrs.ints("pads", {});
  if (product(sublist(conv.input(1).shape(), 2)) != 1 || element_count(conv.attrs.ints("strides", {})) != 1 ||
      pads != Ints(pads.size(), 0))
    return {};
  // A quantized layer rounds what it gets and gives, so its neighbours stay as they are.
  if (!conv.input(1).constant()) return decline("its weights are computed");
  if (!repeats_pixels(*resize) && meets_a_step(conv.output())) return decline(kRoundingShows);
  return in_other_order(b, *resize, conv);
}

bool is_same_for_all_pixels(Value operand, int64_t rank) {
  if (!operand) return true;
  const int64_t spatial = std::min(operand.rank(), rank - 2);
  return operand.constant() && operand.rank() <= rank &&
         product(sublist(operand.shape(), operand.rank() - spatial)) == 1;
}

// A scale or a shift passes through an interpolation too, which brings it to its convolution.
bool folds_through_interpolation(const Node& node, const Node& resize) {
  const auto is_finite = [](Value operand) { return operand.constant() && ValueFacts().of(operand).is_finite(); };
  return node.op.is(Op::kAdd, Op::kSub, Op::kMul, Op::kBatchNormalization) && resize.input(0).produced_by(Op::kConv) &&
         std::ranges::all_of(sublist(node.inputs(), 1), is_finite) && !meets_a_step(node.output());
}

Rewrite compute_before_upsampling(Builder& b, const Node& node) {
  const Node* resize = upsampling_before(node);
  if (!resize || node.outputs().size() != 1 || !identical(node.output().type(), resize->output().type())) return {};
  if (!repeats_pixels(*resize) && !folds_through_interpolation(node, *resize)) return {};
  const auto is_uniform = [&](Value operand) {
    return node.op == Op::kBatchNormalization || is_same_for_all_pixels(operand, node.output().rank());
  };
  if (node.attrs.flag("training_mode") || !std::ranges::all_of(sublist(node.inputs(), 1), is_uniform)) return {};
  return in_other_order(b, *resize, node);
}

// The whole factors by which a Resize repeats each pixel. Empty for any other.
Floats repeats_of(const Node& resize) {
  const std::string coordinates = resize.attrs.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = resize.attrs.text("nearest_mode", "round_prefer_floor");
  const bool repeats =
      coordinates == "asymmetric" ? rounding == "floor" : coordinates == "half_pixel" && rounding.starts_with("round");
  const Floats scales = repeats && repeats_pixels(resize) ? upsampling_scales(resize) : Floats();
  const auto is_whole = [](double scale) { return scale <= 32 && scale == static_cast<int>(scale); };
  return std::ranges::all_of(scales, is_whole) ? scales : Floats();
}

Rewrite merge_repeats(Builder& b, const Node& outer) {
  const Node* inner = upsampling_before(outer);
  Floats scales = inner ? repeats_of(*inner) : Floats();
  const Floats more = repeats_of(outer);
  if (scales.empty() || scales.size() != more.size()) return {};
  for (size_t axis = 0; axis < scales.size(); ++axis) scales[axis] *= more[axis];
  const Value both = b.constant(Tensor::from_floats(DType::kF32, {std::ssize(scales)}, scales));
  return b.assume(b.op(Op::kResize, {inner->input(0), {}, both}, outer.attrs), outer.output().shape());
}

}  // namespace

RewriteRules upsampling_rules() {
  RewriteRules rules = {{Op::kConv, "convolving before upsampling", convolve_before_upsampling},
                        {Op::kResize, "merging upsamplings", merge_repeats}};
  for (const Op::Id op : {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kBatchNormalization, Op::kClip, Op::kRelu,
                          Op::kLeakyRelu, Op::kPRelu, Op::kElu, Op::kSelu, Op::kGelu, Op::kSigmoid, Op::kTanh,
                          Op::kHardSigmoid, Op::kHardSwish, Op::kSwish, Op::kMish, Op::kSoftplus})
    rules.push_back({op, "computing before upsampling", compute_before_upsampling});
  return rules;
}

}  // namespace tensorferry
