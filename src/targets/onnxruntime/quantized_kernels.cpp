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

Value moved_alike(Builder& b, const Node& move, Value levels, const Quantization& quantization) {
  Values inputs = concatenated({levels}, sublist(move.inputs(), 1));
  if (move.op == Op::kPad) {
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] = quantize(b, inputs[2] ? folded(b, inputs[2]) : b.scalar(0, DType::kF32), quantization, levels.dtype());
  }
  return b.op(move.op, inputs, move.attrs);
}

// It carries quantizers across reshapes and transposes by itself, but runs these on floats.
Rewrite moved_levels(Builder& b, const Node& quantizer) {
  constexpr size_t kMostMoves = 16;
  const auto runs_on_floats = [](const Node* node) {
    return node->op.is(Op::kDepthToSpace, Op::kExpand, Op::kPad, Op::kTile);
  };
  std::vector<const Node*> moves;
  Value x = quantizer.input(0);
  for (const Node* node = x.producer(); node && moves.size() < kMostMoves; node = x.producer()) {
    if (!runs_on_floats(node) && !is_reshaping(node->op) && node->op != Op::kTranspose) break;
    moves.push_back(node);
    x = node->input(0);
  }
  Value levels = std::ranges::any_of(moves, runs_on_floats) ? levels_kept_by(quantizer, x) : Value();
  if (!levels || levels.constant()) return {};
  const Quantization quantization = quantization_of(call_of(quantizer)).value();
  for (auto move = moves.rbegin(); move != moves.rend(); ++move) levels = moved_alike(b, **move, levels, quantization);
  return levels;
}

// How often a Resize repeats each element along each axis. Unset if it does anything else.
std::optional<Ints> whole_repeats(const Node& resize) {
  const std::string coordinates = resize.attrs.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = resize.attrs.text("nearest_mode", "round_prefer_floor");
  const bool repeats =
      coordinates == "asymmetric" ? rounding == "floor" : coordinates == "half_pixel" && rounding.starts_with("round");
  if (!repeats || resize.attrs.text("mode", "nearest") != "nearest" || resize.attrs.has("axes") ||
      resize.attrs.text("keep_aspect_ratio_policy", "stretch") != "stretch" || !resize.output().has_rank())
    return std::nullopt;
  Dims factors;
  for (int64_t axis = 0; axis < resize.output().rank(); ++axis)
    factors.push_back(exact_div(resize.output().dim(axis), resize.input(0).dim(axis)).value_or(Dim::unknown()));
  const auto whole = static_values(factors);
  if (!whole || resize.optional_input(3)) return whole;
  const Tensor* scales = resize.input(2).constant();
  return scales && scales->floats() == Floats(whole->begin(), whole->end()) ? whole : std::nullopt;
}

// Between integer convolutions the channels are last. There its Resize copies byte by byte, and Tile whole pixels.
Rewrite tiled_levels(Builder& b, const Node& quantizer) {
  const Node* resize = inner_node(quantizer.input(0), Op::kResize);
  const Value levels = resize ? levels_kept_by(quantizer, resize->input(0)) : Value();
  const auto repeats = levels && levels.has_rank() && levels.rank() == 4 ? whole_repeats(*resize) : std::nullopt;
  if (!repeats || (*repeats)[0] != 1 || (*repeats)[1] != 1) return {};
  const Value pixels = b.unsqueeze(b.transpose(levels, to_channels_last(4)), {2, 4});
  const Value tiled = b.op(Op::kTile, {pixels, b.ints({1, 1, (*repeats)[2], 1, (*repeats)[3], 1})});
  const Dims shape = {levels.dim(0), levels.dim(2) * (*repeats)[2], levels.dim(3) * (*repeats)[3], levels.dim(1)};
  return b.transpose(b.reshape(tiled, shape), to_channels_first(4));
}

}  // namespace

RewriteRules integer_kernel_spellings() {
  return {{Op::kQuantizeLinear, "moving levels", moved_levels},
          {Op::kQuantizeLinear, "tiling levels", tiled_levels},
          {Op::kReduceMean, "pooling integers", pool_of_levels}};
}

}  // namespace tensorferry::onnxruntime
