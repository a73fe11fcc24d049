// TensorRT's rows are the documented limits of release 10.1, and TVM's those of the Relax importer of release 0.27.
#include "targets/compilers.h"

#include <set>

#include "ops/builder.h"
#include "ops/operators.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

constexpr std::string_view kLackingInBoth =
    "Bernoulli Col2Im ConvInteger DFT Det ImageDecoder MelWeightMatrix Multinomial NegativeLogLikelihoodLoss "
    "QLinearConv QLinearMatMul RegexFullMatch STFT SoftmaxCrossEntropyLoss StringConcat StringNormalizer StringSplit "
    "TfIdfVectorizer BlackmanWindow HammingWindow HannWindow CenterCropPad";
constexpr std::string_view kLackingInTensorRt =
    "AffineGrid BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Compress DynamicQuantizeLinear MatMulInteger "
    "MaxRoiPool MaxUnpool Unique";
constexpr std::string_view kLackingInTvm =
    "BitCast CausalConvWithState Celu CumProd DeformConv GRU LSTM LinearAttention Loop LpNormalization RNN "
    "RandomNormal "
    "RandomNormalLike RandomUniform RandomUniformLike ReverseSequence RotaryEmbedding Scan SwiGLU Swish TensorScatter";

std::set<std::string, std::less<>> lacking_with(std::string_view own) {
  const Strings names = concatenated(split(kLackingInBoth, ' '), split(own, ' '));
  return {names.begin(), names.end()};
}

bool has_value(const Node& node, bool (*matches)(const Type&)) {
  const Values values = concatenated(node.inputs(), node.outputs());
  return std::any_of(values.begin(), values.end(), [&](Value x) { return x && matches(x.type()); });
}

bool has_static_shape(Value x) { return x.has_rank() && static_values(x.shape()); }

bool carries_changing_shape(const Node& loop) {
  for (size_t i = 2; i < loop.inputs().size(); ++i) {
    const Value start = loop.input(i);
    const Value carried = loop.region(0).arguments()[i];
    if (!start.has_rank() || !carried.has_rank() || start.shape() != carried.shape()) return true;
  }
  return false;
}

bool scans_without_count(const Node& loop) {
  if (loop.outputs().size() + 2 == loop.inputs().size()) return false;
  const Value count = loop.optional_input(0);
  return !count || count.uniform() >= static_cast<double>(INT32_MAX) || loop.region(0).results()[0].uniform() != 1.0;
}

bool branches_differ_in_rank(const Node& node) {
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const Value yes = node.region(0).results()[i];
    const Value no = node.region(1).results()[i];
    if (yes.has_rank() && no.has_rank() && yes.rank() != no.rank()) return true;
  }
  return false;
}

bool computes_in_uint8(const Node& node) {
  const auto is_end = [](const Use& use) { return use.node->is_terminator(); };
  return std::any_of(node.outputs().begin(), node.outputs().end(), [&](Value y) {
    return y.dtype() == DType::kU8 && (node.op != Op::kCast || !std::all_of(y.uses().begin(), y.uses().end(), is_end));
  });
}

// TVM holds what Shape yields as a shape, and turns that into a tensor for only a few operators.
bool computes_with_shape(const Node& node) {
  constexpr Op::Id kTakeShapes[] = {Op::kCast,   Op::kConcat, Op::kConstantOfShape, Op::kEqual,
                                    Op::kExpand, Op::kGather, Op::kReshape,         Op::kResize,
                                    Op::kShape,  Op::kSlice,  Op::kSqueeze,         Op::kWhere};
  return !contains(kTakeShapes, node.op) && std::any_of(node.inputs().begin(), node.inputs().end(),
                                                        [](Value x) { return x && x.produced_by(Op::kShape); });
}

bool pads_by_varying_size(const Node& node) {
  if (!node.attrs.text("auto_pad", "").starts_with("SAME")) return false;
  return !node.input(0).has_rank() || !static_values(sublist(node.input(0).shape(), 2));
}

// TVM follows the sizes of the inputs, and loses those that come of broadcasting or of the data.
bool reshapes_derived_size(const Node& node) {
  const auto is_plain = [](const Dim& dim) {
    return dim.is_static() || (dim.as_atom() && dim.as_atom()->kind == Atom::Kind::kNamed);
  };
  const Value x = node.input(0);
  return !x.has_rank() || !std::all_of(x.shape().begin(), x.shape().end(), is_plain);
}

// TVM imports these, and then cannot generate code for arithmetic on what they yield.
bool reads_selection(const Node& node) {
  constexpr Op::Id kSelections[] = {Op::kCompress, Op::kNonMaxSuppression, Op::kNonZero, Op::kUnique};
  return std::any_of(node.inputs().begin(), node.inputs().end(),
                     [&](Value x) { return x && x.producer() && contains(kSelections, x.producer()->op); });
}

struct Limit {
  Engine engine;
  /// Empty for any operator.
  Op op;
  bool (*is_passed_by)(const Node&);
  std::string_view what;
  std::string_view advice = {};
};

constexpr Engine kTensorRt = Engine::kTensorRt;
constexpr Engine kTvm = Engine::kTvm;
constexpr std::string_view kFixSizes = "give the inputs fixed sizes with --inputs";

bool has_zero_point(const Node& node) { return node.optional_input(2) && node.input(2).uniform() != 0.0; }
bool is_batch_first(const Node& node) { return node.attrs.flag("layout"); }
bool has_indices(const Node& node) { return node.outputs().size() > 1; }

const Limit kLimits[] = {
    {kTensorRt, Op::kQuantizeLinear, has_zero_point, "a zero point other than 0", "pass --dequantize"},
    {kTensorRt, Op::kDequantizeLinear, has_zero_point, "a zero point other than 0", "pass --dequantize"},
    {kTensorRt, "", computes_in_uint8, "uint8 inside a model"},
    {kTensorRt, "", [](const Node& n) { return is_reduction(n.op) && varies(n.optional_input(1)); }, "computed axes"},
    {kTensorRt, Op::kCumSum, [](const Node& n) { return varies(n.input(1)); }, "a computed axis"},
    {kTensorRt, Op::kPad, [](const Node& n) { return varies(n.optional_input(3)); }, "computed axes"},
    {kTensorRt, Op::kTopK, [](const Node& n) { return n.input(1).uniform() >= 3840.0; }, "a K of 3840 or more"},
    {kTensorRt, Op::kResize, [](const Node& n) { return n.attrs.text("mode", "") == "cubic"; }, "cubic resizing"},
    {kTensorRt, Op::kResize, [](const Node& n) { return n.attrs.flag("antialias"); }, "antialiasing"},
    {kTensorRt, Op::kLSTM, is_batch_first, "the batch-first layout"},
    {kTensorRt, Op::kMaxPool, has_indices, "the indices of a pool"},
    {kTensorRt, Op::kIf, branches_differ_in_rank, "branches that differ in rank"},
    {kTensorRt, Op::kLoop, carries_changing_shape, "a carried value whose shape may change", kFixSizes},
    {kTensorRt, Op::kLoop, scans_without_count, "scan outputs of a loop that may end early"},
    {kTvm, "", computes_with_shape, "this operator on the result of Shape", kFixSizes},
    {kTvm, "", pads_by_varying_size, "SAME padding of an image whose size varies", kFixSizes},
    {kTvm, Op::kReshape, reshapes_derived_size, "a reshape of sizes that are computed", kFixSizes},
    {kTvm, Op::kExpand, [](const Node& n) { return !has_static_shape(n.input(0)); }, "an Expand of sizes that vary",
     kFixSizes},
    {kTvm, "", reads_selection, "an operand whose size depends on the data", "end the model before it with --outputs"},
    {kTvm, Op::kIf, branches_differ_in_rank, "branches that differ in rank"},
    {kTvm, Op::kDropout, [](const Node& n) { return n.optional_input(2) && n.input(2).uniform() != 0.0; },
     "random numbers"},
    {kTvm, Op::kMaxPool, has_indices, "the indices of a pool"},
    {kTvm, "", [](const Node& n) { return is_reduction(n.op) && varies(n.optional_input(1)); }, "computed axes"},
    {kTvm, Op::kTopK, [](const Node& n) { return varies(n.input(1)); }, "a computed K"},
    {kTvm, Op::kPad, [](const Node& n) { return varies(n.input(1)); }, "computed pads", kFixSizes},
    {kTvm, Op::kSplit, [](const Node& n) { return varies(n.optional_input(1)) && !has_static_shape(n.output()); },
     "computed sizes", kFixSizes},
};

std::optional<Refusal> obstacle_in(const Node& node, Engine engine) {
  const auto lacks = [&](std::string_view what, std::string_view advice = {}) {
    return Refusal(fmt::format("{} cannot take {}", engine == kTvm ? "TVM" : "TensorRT", what), std::string(advice));
  };
  if (engine == Engine::kOnnxRuntime) {
    const bool is_lacking = node.op.name().starts_with("ai.onnx.preview") || !engine_has_operator(engine, node.op);
    return is_lacking ? std::optional(Refusal(fmt::format("ONNX Runtime has no kernel for {}", node.op.name())))
                      : std::nullopt;
  }
  if (has_value(node, [](const Type& type) { return !type.is_tensor(); })) {
    return lacks("an optional, sequence or map that exists at run time");
  }
  // The user may have a plugin for another domain.
  if (!is_standard(node.op))
    return node.op.name().starts_with("ai.onnx.") ? std::optional(lacks(node.op.name())) : std::nullopt;
  if (has_value(node, [](const Type& type) { return type.dtype == DType::kString; })) return lacks("strings");
  if (!engine_has_operator(engine, node.op)) {
    const bool loops = node.op == Op::kLoop || node.op == Op::kScan;
    return loops ? lacks("a loop, and only a short one of known length is unrolled", kFixSizes) : lacks(node.op.name());
  }
  for (const Limit& limit : kLimits) {
    if (limit.engine == engine && (limit.op == Op() || limit.op == node.op) && limit.is_passed_by(node)) {
      return lacks(limit.what, limit.advice);
    }
  }
  return std::nullopt;
}

}  // namespace

int newest_opset_of(Engine engine) { return engine == kTensorRt ? 20 : kNewestOpset; }

bool engine_has_operator(Engine engine, Op op) {
  static const auto not_in_tensorrt = lacking_with(kLackingInTensorRt);
  static const auto not_in_tvm = lacking_with(kLackingInTvm);
  // ONNX Runtime lacks these, or a kernel that their bodies need, or their epsilon.
  constexpr Op::Id kLackingInOnnxRuntime[] = {Op::kBernoulli, Op::kImageDecoder, Op::kMeanVarianceNormalization,
                                              Op::kSwiGLU};
  if (engine == Engine::kOnnxRuntime) return !contains(kLackingInOnnxRuntime, op);
  return !(engine == kTvm ? not_in_tvm : not_in_tensorrt).contains(op.name());
}

void refuse_what_engine_lacks(Model& legal, Engine engine) {
  walk(legal.main(), [&](Node& node) {
    if (node.op == Op::kRefused || node.op == Op::kBlocked) return;
    if (engine == kTensorRt && has_value(node, [](const Type& type) { return type.dtype == DType::kF64; })) {
      legal.note("TensorRT will compute the model's float64 values in float32");
    }
    if (const auto refusal = obstacle_in(node, engine)) {
      node.op = Op::kRefused;
      node.attrs = attributes_of(*refusal);
    }
  });
}

}  // namespace tensorferry
