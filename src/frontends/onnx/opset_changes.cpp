#include "frontends/onnx/opset_changes.h"

#include <limits>

#include "frontends/onnx/normal_forms.h"
#include "ops/exact.h"
#include "ops/infer.h"
#include "ops/schema.h"

namespace tensorferry::onnx_input {
namespace {

void set_operand(Call& call, size_t index, Value value) {
  call.inputs.resize(std::max(call.inputs.size(), index + 1));
  call.inputs[index] = value;
}

void move_to_operand(Builder& b, Call& call, std::string_view name, size_t index) {
  if (call.attrs.has(name)) set_operand(call, index, b.ints(call.attrs.ints(name)));
  call.attrs.erase(name);
}

void move_real_to_operand(Builder& b, Call& call, std::string_view name, size_t index, double fallback) {
  set_operand(call, index, b.scalar(call.attrs.real(name, fallback), call.input(0).dtype()));
  call.attrs.erase(name);
}

Built axes_operand(Builder& b, Call& call) {
  if (call.attrs.ints("axes", {}).empty()) call.attrs.erase("axes");
  move_to_operand(b, call, "axes", 1);
  return kEdited;
}

Built split_operand(Builder& b, Call& call) {
  move_to_operand(b, call, "split", 1);
  return kEdited;
}

Built split_count(Builder&, Call& call) {
  if (!call.optional_input(1)) call.attrs.set("num_outputs", call.outputs);
  return kEdited;
}

Built slice_operands(Builder& b, Call& call) {
  move_to_operand(b, call, "starts", 1);
  move_to_operand(b, call, "ends", 2);
  move_to_operand(b, call, "axes", 3);
  return kEdited;
}

Built pad_operands(Builder& b, Call& call) {
  move_to_operand(b, call, "paddings", 1);
  move_to_operand(b, call, "pads", 1);
  if (call.attrs.has("value")) move_real_to_operand(b, call, "value", 2, 0);
  return kEdited;
}

Built clip_operands(Builder& b, Call& call) {
  move_real_to_operand(b, call, "min", 1, std::numeric_limits<float>::lowest());
  move_real_to_operand(b, call, "max", 2, std::numeric_limits<float>::max());
  return kEdited;
}

Built top_k_operand(Builder& b, Call& call) {
  set_operand(call, 1, b.ints({call.attrs.integer("k")}));
  call.attrs.erase("k");
  return kEdited;
}

Built reshape_operand(Builder& b, Call& call) {
  move_to_operand(b, call, "shape", 1);
  return kEdited;
}

Built fourier_operand(Builder& b, Call& call) {
  set_operand(call, 2, b.dim(call.attrs.integer("axis", 1)));
  call.attrs.erase("axis");
  return kEdited;
}

Built concat_axis(Builder&, Call& call) {
  call.attrs.set("axis", call.attrs.integer("axis", 1));
  return kEdited;
}

Built scatter_elements(Builder&, Call& call) {
  call.op = Op::kScatterElements;
  return kEdited;
}

Built grid_sample_mode(Builder&, Call& call) {
  const std::string mode = call.attrs.text("mode", "bilinear");
  call.attrs.set("mode", mode.starts_with("bi") ? mode.substr(2) : mode);
  return kEdited;
}

Built roi_align_corners(Builder&, Call& call) {
  call.attrs.set("coordinate_transformation_mode", "output_half_pixel");
  return kEdited;
}

// The second operand lined up with `axis`, and not with the last axes.
Built explicit_broadcast(Builder& b, Call& call) {
  if (call.attrs.flag("broadcast") && call.attrs.has("axis")) {
    const int64_t rank = call.input(0).rank();
    const int64_t first = normalize_axis(call.attrs.integer("axis"), rank);
    call.inputs[1] = b.unsqueeze(call.input(1), axis_range(call.input(1).rank(), rank - first));
  }
  call.attrs.erase("broadcast");
  call.attrs.erase("axis");
  return kEdited;
}

Built slope_by_channel(Builder& b, Call& call) {
  if (call.input(1).rank() == 1) call.inputs[1] = b.unsqueeze(call.input(1), axis_range(1, call.input(0).rank() - 1));
  return kEdited;
}

Built needs_test_mode(Builder&, Call& call) {
  if (!call.attrs.flag("is_test")) refuse("it is in training mode, which its opset leaves undefined");
  call.attrs.erase("is_test");
  return kEdited;
}

// With spatial=0 the statistics may differ by position. MXNet set it on those of channels too.
Built inference_batch_norm(Builder& b, Call& call) {
  if (call.outputs > 1) refuse("it is in training mode, whose outputs changed their meaning at opset 14");
  if (!call.attrs.flag("spatial", true) && call.input(1).rank() > 1) {
    const Value scale = b.div(call.input(1), b.sqrt(b.add(call.input(4), call.attrs.real("epsilon", 1e-5))));
    return Values{b.add(b.mul(b.sub(call.input(0), call.input(3)), scale), call.input(2))};
  }
  call.attrs.erase("spatial");
  return kEdited;
}

Built unsupported(Builder&, Call&) { refuse("its first version, which later ones do not resemble, is not supported"); }

// The axes from `axis` on counted as one.
Built flattened_softmax(Builder& b, Call& call) {
  const Value x = call.input(0);
  const int64_t axis = call.attrs.integer("axis", 1);
  if (axis == -1 || (x.has_rank() && normalize_axis(axis, x.rank()) == x.rank() - 1)) {
    return Values{b.op(call.op, {x}, {{"axis", -1}})};
  }
  const Value rows = b.op(call.op, {b.op(Op::kFlatten, {x}, {{"axis", axis}})}, {{"axis", -1}});
  return Values{b.reshape_to(rows, b.shape_of(x))};
}

// Positions were asymmetric, and the nearest one was rounded down when enlarging and up when shrinking.
Built asymmetric_resize(Builder& b, Call& call) {
  Value scales = call.optional_input(1);
  if (!scales) {
    const Floats& given = call.attrs.reals("scales");
    scales = b.constant(Tensor::from_floats(DType::kF32, {std::ssize(given)}, given));
  }
  const std::string mode = call.attrs.text("mode", "nearest");
  const auto resized = [&](Value x, Value by, std::string_view rounding) {
    const Attributes attrs = {
        {"coordinate_transformation_mode", "asymmetric"}, {"mode", mode}, {"nearest_mode", rounding}};
    return by.uniform() == 1.0 ? x : emit_raised(b, {"Resize", {x, {}, by}, attrs}, kIrOpset)[0];
  };
  if (call.op.name() == "Upsample" || mode != "nearest") return Values{resized(call.input(0), scales, "floor")};
  return Values{resized(resized(call.input(0), b.min(scales, 1), "ceil"), b.max(scales, 1), "floor")};
}

// The scale and the bias had an element for each group.
Built affine_by_channel(Builder& b, Call& call) {
  const Dim groups = call.attrs.integer("num_groups");
  const Dims spread = {groups, floor_div(call.input(0).dim(1), groups)};
  for (const size_t i : {1, 2})
    call.inputs[i] = b.reshape(b.broadcast_to(b.unsqueeze(call.input(i), {1}), spread), {-1});
  return kEdited;
}

Built float_mask(Builder& b, Call& call) {
  return call.outputs > 1 ? Built(Values{call.input(0), b.full_like(call.input(0), 1)}) : kEdited;
}

Built gemm_ranks(Builder& b, Call& call) {
  if (call.input(0).type().is_defined()) call.inputs[0] = b.assume_rank(call.input(0), 2);
  return kEdited;
}

Built fixed_hamming_weights(Builder&, Call& call) {
  call.attrs.set("alpha", kOldHammingAlpha).set("beta", 1 - kOldHammingAlpha);
  return kEdited;
}

// The next four were never in the standard, or only as experiments. ONNX Runtime runs them, and so models have them.

Built affine(Builder& b, Call& call) {
  return Values{b.add(b.mul(call.input(0), call.attrs.real("alpha", 1)), call.attrs.real("beta", 0))};
}

Built image_scaler(Builder& b, Call& call) {
  const Value scaled = b.mul(call.input(0), call.attrs.real("scale", 1));
  const Floats& bias = call.attrs.reals("bias");
  return Values{b.add(scaled, b.constant(Tensor::from_floats(scaled.dtype(), {std::ssize(bias), 1, 1}, bias)))};
}

Built dynamic_slice(Builder& b, Call& call) { return emit_raised(b, {"Slice", call.inputs}, 10); }

Built simplified_layer_norm(Builder&, Call& call) {
  call = {"RMSNormalization", call.inputs, call.attrs};
  return kEdited;
}

// The rest hold at every opset, and bring one meaning into one spelling.

Built inference_dropout(Builder& b, Call& call) {
  const Value x = call.input(0);
  if (call.optional_input(2) && call.input(2).uniform() != 0.0) return kEdited;
  return call.outputs > 1 ? Values{x, b.fill(b.shape_of(x), b.scalar(1, DType::kBool))} : Values{x};
}

Built cast_like(Builder&, Call& call) {
  if (!call.input(1).type().is_defined()) return kEdited;
  call = {"Cast", {call.input(0)}, call.attrs.with("to", call.input(1).dtype())};
  return kEdited;
}

Built explicit_permutation(Builder&, Call& call) {
  if (call.input(0).has_rank()) call.attrs.set("perm", transpose_permutation(call));
  return kEdited;
}

Built explicit_axis(Builder&, Call& call) {
  call.attrs.set("axis", call.attrs.integer("axis", -1));
  return kEdited;
}

// ONNX's checker fails on the default of the first, and on int32 for the second.
Built explicit_axes(Builder&, Call& call) {
  const Ints axes = call.attrs.ints("axes", {0, 2, 3});
  call.attrs.set("axes", axes.empty() ? axis_range(0, call.input(0).rank()) : axes);
  return kEdited;
}

Built wide_pad_axes(Builder& b, Call& call) {
  if (call.optional_input(3)) call.inputs[3] = b.cast(call.input(3), DType::kI64);
  return kEdited;
}

Built wide_bounds(Builder& b, Call& call) {
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    if (call.inputs[i]) call.inputs[i] = b.cast(call.inputs[i], DType::kI64);
  }
  return kEdited;
}

Built wide_indices(Builder& b, Call& call) {
  if (call.input(1).type().is_defined()) call.inputs[1] = b.cast(call.input(1), DType::kI64);
  return kEdited;
}

Built explicit_hamming_weights(Builder&, Call& call) {
  call.attrs.set("alpha", call.attrs.real("alpha", 0.54F)).set("beta", call.attrs.real("beta", 0.46F));
  return kEdited;
}

Built exact_on_integers(Builder&, Call& call) {
  if (is_integer(call.input(0).dtype())) call.attrs = exact(call.attrs);
  return kEdited;
}

Built with_open_corners(Builder&, Call& call) {
  call.attrs.set(kLeftOpen, 1);
  return kEdited;
}

Built omit_empty_operands(Builder&, Call& call) {
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    if (call.inputs[i] && call.inputs[i].has_rank() && product(call.inputs[i].shape()) == 0) call.inputs[i] = {};
  }
  return kEdited;
}

// These two also take a value that is no optional, and the first takes none at all.
Built plain_optional(Builder& b, Call& call) {
  const Value x = call.optional_input(0);
  if (x && (x.type().kind == Type::Kind::kOptional || !x.type().is_defined())) return kEdited;
  return Values{call.op == Op::kOptionalGetElement ? call.input(0) : b.scalar(x ? 1 : 0, DType::kBool)};
}

struct Change {
  std::string_view ops;
  /// The first opset that does not need it.
  int until;
  Built (*apply)(Builder&, Call&);
};

constexpr int kEveryOpset = std::numeric_limits<int>::max();

// The changes of an operator apply in this order. Versions that only added types or attributes need no row.
constexpr Change kChanges[] = {
    {"Concat", 4, concat_axis},
    {"Reshape", 5, reshape_operand},
    {"Cast Tile", 6, unsupported},
    {"GRU LSTM RNN Upsample", 7, unsupported},
    {"Add And Div Equal Gemm Greater Less Mul Or Pow Sub Xor", 7, explicit_broadcast},
    {"BatchNormalization Dropout", 7, needs_test_mode},
    {"PRelu", 7, slope_by_channel},
    {"Affine", 10, affine},
    {"DynamicSlice", 10, dynamic_slice},
    {"ImageScaler", 10, image_scaler},
    {"Dropout", 10, float_mask},
    {"Slice", 10, slice_operands},
    {"TopK", 10, top_k_operand},
    {"Clip", 11, clip_operands},
    {"Pad", 11, pad_operands},
    {"Resize Upsample", 11, asymmetric_resize},
    {"Scatter", 11, scatter_elements},
    {"Hardmax LogSoftmax Softmax", 13, flattened_softmax},
    {"ReduceSum Squeeze Unsqueeze", 13, axes_operand},
    {"Split", 13, split_operand},
    {"BatchNormalization", 14, inference_batch_norm},
    {"RoiAlign", 16, roi_align_corners},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare", 18,
     axes_operand},
    {"Split", 18, split_count},
    {"DFT", 20, fourier_operand},
    {"GridSample", 20, grid_sample_mode},
    {"GroupNormalization", 21, affine_by_channel},
    {"Gemm", 29, gemm_ranks},
    {"HammingWindow", 29, fixed_hamming_weights},
    {"Einsum", kEveryOpset, einsum_without_broadcasts},
    {"GRU LSTM RNN", kEveryOpset, steps_first},
    {"GatherND ScatterND", kEveryOpset, wide_indices},
    {"Gemm", kEveryOpset, gemm_of_matrices},
    {"HammingWindow", kEveryOpset, explicit_hamming_weights},
    {"ReduceMean Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike", kEveryOpset,
     with_open_corners},
    {"ReduceProd ReduceSum", kEveryOpset, exact_on_integers},
    {"ScatterElements ScatterND", kEveryOpset, scatter_means_by_sums},
    {"CastLike", kEveryOpset, cast_like},
    {"Dropout", kEveryOpset, inference_dropout},
    {"Hardmax LogSoftmax Softmax", kEveryOpset, explicit_axis},
    {"MeanVarianceNormalization", kEveryOpset, explicit_axes},
    {"OptionalGetElement OptionalHasElement", kEveryOpset, plain_optional},
    {"Pad", kEveryOpset, wide_pad_axes},
    {"Resize", kEveryOpset, omit_empty_operands},
    {"Resize", kEveryOpset, resize_to_one_size},
    {"SimplifiedLayerNormalization", kEveryOpset, simplified_layer_norm},
    {"Slice", kEveryOpset, wide_bounds},
    {"Transpose", kEveryOpset, explicit_permutation},
};

const std::vector<const Change*>* changes_of(std::string_view op) {
  static const auto table = [] {
    std::map<std::string, std::vector<const Change*>, std::less<>> by_op;
    for (const Change& change : kChanges) {
      for (const std::string& name : split(change.ops, ' ')) by_op[name].push_back(&change);
    }
    return by_op;
  }();
  const auto entry = table.find(op);
  return entry == table.end() ? nullptr : &entry->second;
}

}  // namespace

bool is_tolerated(std::string_view op, int opset) {
  // The first version of this one is deprecated at the very opset that brought it.
  if (op == "GroupNormalization") return opset >= 18;
  if (op == "LayerNormalization" || op == "SimplifiedLayerNormalization") return true;
  return opset < 10 && (op == "Affine" || op == "DynamicSlice" || op == "ImageScaler" || op == "ThresholdedRelu");
}

Values emit_raised(Builder& b, Call call, int opset) {
  // A hint at reusing memory, before opset 6.
  call.attrs.erase("consumed_inputs");
  const auto* changes = changes_of(call.op.name());
  for (size_t i = 0; changes && i < changes->size(); ++i) {
    if (opset >= (*changes)[i]->until) continue;
    if (Built results = (*changes)[i]->apply(b, call)) return std::move(*results);
  }
  return b.emit(std::move(call));
}

}  // namespace tensorferry::onnx_input
