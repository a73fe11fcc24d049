// OpenCV 4 has another engine, made for convolutional networks of fixed sizes in float32. It gets only those.
#include <bit>

#include "ops/operators.h"
#include "targets/limits.h"
#include "targets/opencv/faults.h"

namespace tensorferry::opencv {
namespace {

Ops operators_of_release_4() {
  using enum Op::Id;
  const Ops layers = {kAveragePool,       kBatchNormalization, kConv,   kConvTranspose, kGemm,
                      kGlobalAveragePool, kLayerNormalization, kMatMul, kMaxPool,       kReduceMax,
                      kReduceMean,        kReduceSum,          kResize, kSoftmax};
  const Ops arithmetic = {kAbs, kAdd, kDiv, kExp, kMax, kMin, kMul, kNeg, kReciprocal, kSqrt, kSub};
  const Ops activations = {kClip, kElu,   kErf,  kHardSigmoid, kHardSwish, kLeakyRelu,
                           kMish, kPRelu, kRelu, kSelu,        kSigmoid,   kTanh};
  const Ops moves = {kConcat, kFlatten, kIdentity, kPad, kReshape, kSlice, kSplit, kSqueeze, kTranspose, kUnsqueeze};
  return concatenated(concatenated(layers, arithmetic), concatenated(activations, moves));
}

Values computed_values(const Node& node) {
  Values values = concatenated(node.inputs(), node.outputs());
  std::erase_if(values, [](Value x) { return !varies(x); });
  return values;
}

bool has_varying_size(const Node& node) {
  return std::ranges::any_of(computed_values(node), [](Value x) { return !x.has_rank() || !static_values(x.shape()); });
}

bool has_other_type(const Node& node) {
  return std::ranges::any_of(computed_values(node), [](Value x) { return x.dtype() != DType::kF32; });
}

// It holds fewer axes as a matrix, and mistakes them afterwards.
bool has_other_rank(const Node& node) {
  return std::ranges::any_of(computed_values(node),
                             [](Value x) { return x.rank() < 2 || x.rank() > 4 || contains(x.shape(), 0); });
}

bool is_not_on_image(const Node& node) { return node.input(0).rank() != 4; }

bool computes_parameters(const Node& node) {
  return !varies(node.input(0)) || std::ranges::any_of(sublist(node.inputs(), 1), varies) || node.outputs().size() > 1;
}

bool slices_with_steps(const Node& slice) { return slice.optional_input(4) && slice.input(4).uniform() != 1.0; }

bool pads_otherwise(const Node& pad) {
  return pad.attrs.text("mode", "constant") != "constant" || pad.optional_input(3) ||
         (pad.optional_input(1) &&
          std::ranges::any_of(pad.input(1).constant()->ints(), [](int64_t n) { return n < 0; }));
}

bool resizes_otherwise(const Node& resize) {
  const Ints from = static_values(resize.input(0).shape()).value();
  const Ints to = static_values(resize.output().shape()).value();
  const auto doubles = [&](size_t i) {
    return to[i] % from[i] == 0 && std::has_single_bit(static_cast<uint64_t>(to[i] / from[i]));
  };
  const Attributes& attrs = resize.attrs;
  if (sublist(from, 0, 2) != sublist(to, 0, 2) || !doubles(2) || !doubles(3) || attrs.has("axes") ||
      attrs.flag("antialias"))
    return true;
  const std::string mode = attrs.text("mode", "nearest");
  const std::string mapping = attrs.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = attrs.text("nearest_mode", "round_prefer_floor");
  if (mode == "linear") return mapping != "half_pixel" && mapping != "asymmetric" && mapping != "align_corners";
  const bool repeats_pixels =
      mapping == "asymmetric" ? rounding == "floor" : mapping == "half_pixel" && rounding.starts_with("round");
  return mode != "nearest" || !repeats_pixels;
}

bool has_implicit_windows(const Node& node) {
  return node.attrs.text("auto_pad", "NOTSET") != "NOTSET" || node.attrs.has("output_shape") ||
         node.attrs.flag("ceil_mode") || (node.op != Op::kConv && element_count(node.attrs.ints("dilations", {})) != 1);
}

Legalised with_padding_in_front(Builder& b, const Call& call) {
  const Ints pads = call.attrs.ints("pads", {});
  if (pads.size() != 4 || pads == Ints(4, 0)) return std::nullopt;
  const Value padded = b.pad(call.input(0), {0, 0, pads[0], pads[1]}, {0, 0, pads[2], pads[3]});
  return Values{b.op(call.op, concatenated({padded}, sublist(call.inputs, 1)), call.attrs.with("pads", Ints(4, 0)))};
}

// Its kernel for one filter a channel mistakes wide padding, and narrow images.
Legalised pad_before_groups(Builder& b, const Call& call, const Type&, const Goal&) {
  const Value x = call.input(0);
  if (call.attrs.integer("group", 1) == 1 || !x.has_rank() || x.rank() != 4) return std::nullopt;
  const bool is_usual = std::ranges::all_of(call.attrs.ints("pads", {}), [](int64_t pad) { return pad <= 1; }) &&
                        provably_less_equal(4, x.dim(2)) && provably_less_equal(4, x.dim(3));
  return is_usual ? std::nullopt : with_padding_in_front(b, call);
}

// It never counts the padding in a mean.
Legalised pad_before_mean(Builder& b, const Call& call, const Type&, const Goal&) {
  return call.attrs.flag("count_include_pad") ? with_padding_in_front(b, call) : std::nullopt;
}

Legalised crop_after_transposed(Builder& b, const Call& call, const Type& result, const Goal&) {
  const Ints pads = call.attrs.ints("pads", {});
  if (pads.size() != 4 || sublist(pads, 0, 2) == sublist(pads, 2) || !result.shape) return std::nullopt;
  const Value whole = b.op(call.op, call.inputs, call.attrs.with("pads", Ints(4, 0)));
  return Values{b.slice(whole, {2, 3}, {pads[0], pads[1]}, {whole.dim(2) - pads[2], whole.dim(3) - pads[3]})};
}

Legalised slopes_by_extrema(Builder& b, const Call& call, const Type&, const Goal&) {
  const Value x = call.input(0);
  if (has_slopes_by_channel(call)) return std::nullopt;
  return Values{b.add(b.max(x, 0), b.mul(b.min(x, 0), call.input(1)))};
}

bool has_no_input(const Node& node) { return std::ranges::none_of(node.inputs(), varies); }

bool has_idle_input(const Node& node) {
  const Model& model = node.graph()->model();
  return !node.previous() && std::ranges::any_of(model.main().arguments(), [&](Value x) {
    return x.uses().empty() || model.info.input_defaults.contains(x.name());
  });
}

bool reduces_all_axes(const Node& node) {
  return std::ranges::all_of(node.output().shape(), [](const Dim& size) { return size == 1; });
}

void finish_for_release_4(Model& legal) {
  Graph& main = legal.main();
  for (size_t i = 0; i < main.results().size(); ++i) {
    // So that a node is there to be refused.
    if (main.results()[i].constant()) fence(main.terminator(), i);
  }
  for (Node* node : main.nodes()) {
    const bool adds_or_drops_axes = node->op.is(Op::kFlatten, Op::kSqueeze, Op::kUnsqueeze) && !has_varying_size(*node);
    if (!adds_or_drops_axes) continue;
    const Ints sizes = static_values(node->output().shape()).value();
    node->op = Op::kReshape;
    node->attrs = {};
    node->set_inputs({node->input(0), legal.constant(Tensor::from_ints(DType::kI64, {std::ssize(sizes)}, sizes))});
  }
  spell_out_defaults(legal);
  fence_off_wrong_fusions(legal);
  fence_off_regions(legal);
}

}  // namespace

Target target_of_release_4() {
  using enum Op::Id;
  Target t = compiler_target("opencv", "OpenCV 4", {Evidence::kDocuments, "4.14"});
  const Ops operators = operators_of_release_4();
  t.lacking.clear();
  for (int id = 0; is_standard(static_cast<Op::Id>(id)); ++id) {
    if (!contains(operators, static_cast<Op::Id>(id))) t.lacking.push_back(static_cast<Op::Id>(id));
  }
  const Ops with_parameters = {kAveragePool,
                               kBatchNormalization,
                               kClip,
                               kConv,
                               kConvTranspose,
                               kGemm,
                               kLayerNormalization,
                               kMaxPool,
                               kPRelu,
                               kPad,
                               kResize,
                               kSlice};
  t.limits = concatenated(
      t.limits, {{{}, has_no_input, "a value that no input has a bearing on"},
                 {{}, has_idle_input, "an input that has a default, or is not read"},
                 {{}, has_varying_size, "sizes that vary", kFixSizes},
                 {{}, has_other_type, "other types than float32", "use OpenCV 5, with --target opencv"},
                 {{}, has_other_rank, "an empty tensor, or fewer than 2 or more than 4 axes"},
                 {with_parameters, computes_parameters, "this operator on a constant, or with computed parameters"},
                 {{kAveragePool, kConv, kConvTranspose, kGlobalAveragePool, kMaxPool, kResize},
                  is_not_on_image,
                  "this operator on anything but images"},
                 {{kAveragePool, kConv, kConvTranspose, kMaxPool}, has_implicit_windows, "this form of windows"},
                 {{kResize}, resizes_otherwise, "this way of resizing"},
                 {{kReduceMax, kReduceMean, kReduceSum}, reduces_all_axes, "a reduction to one number"},
                 {{kSlice}, slices_with_steps, "steps in a slice"},
                 {{kPad}, pads_otherwise, "this form of padding"}});
  t.add_faults({{"padding of groups", t.evidence, {kConv}, pad_before_groups},
                {"uneven padding", t.evidence, {kConvTranspose}, crop_after_transposed},
                {"padding in a mean", t.evidence, {kAveragePool}, pad_before_mean},
                {"slopes of PRelu", t.evidence, {kPRelu}, slopes_by_extrema}});
  t.wants_stored_weights = operators;
  t.finish = finish_for_release_4;
  return t;
}

}  // namespace tensorferry::opencv
