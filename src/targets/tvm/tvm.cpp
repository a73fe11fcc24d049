// What the importer of TVM's Relax takes.
#include "targets/tvm/tvm.h"
#include "targets/legalise.h"
#include "targets/limits.h"
#include "targets/onnxruntime/onnxruntime.h"
#include "targets/recurrence.h"

namespace tensorferry::tvm {
namespace {

bool has_static_shape(Value x) { return x.has_rank() && static_values(x.shape()); }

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

Ops lacking_operators() {
  using enum Op::Id;
  return {kBitCast,
          kCausalConvWithState,
          kCelu,
          kCumProd,
          kDeformConv,
          kGRU,
          kLSTM,
          kLinearAttention,
          kLoop,
          kLpNormalization,
          kRNN,
          kRandomNormal,
          kRandomNormalLike,
          kRandomUniform,
          kRandomUniformLike,
          kReverseSequence,
          kRotaryEmbedding,
          kScan,
          kSwiGLU,
          kSwish,
          kTensorScatter};
}

std::vector<Limit> limits() {
  return {
      {{}, computes_with_shape, "this operator on the result of Shape", kFixSizes},
      {{}, pads_by_varying_size, "SAME padding of an image whose size varies", kFixSizes},
      {{Op::kReshape}, reshapes_derived_size, "a reshape of sizes that are computed", kFixSizes},
      {{Op::kExpand},
       [](const Node& n) { return !has_static_shape(n.input(0)); },
       "an Expand of sizes that vary",
       kFixSizes},
      {{}, reads_selection, "an operand whose size depends on the data", "end the model before it with --outputs"},
      {{Op::kDropout},
       [](const Node& n) { return n.optional_input(2) && n.input(2).uniform() != 0.0; },
       "random numbers"},
      {{Op::kTopK}, [](const Node& n) { return varies(n.input(1)); }, "a computed K"},
      {{Op::kPad}, [](const Node& n) { return varies(n.input(1)); }, "computed pads", kFixSizes},
      {{Op::kSplit},
       [](const Node& n) { return varies(n.optional_input(1)) && !has_static_shape(n.output()); },
       "computed sizes",
       kFixSizes},
  };
}

}  // namespace

Target target() {
  Target t = compiler_target("tvm", "TVM", {Evidence::kDocuments, "0.27"});
  t.lacking = concatenated(t.lacking, lacking_operators());
  t.limits = concatenated(t.limits, limits());
  t.early_passes = {{"recurrences", [](Model m) {
                       return with_recurrences_as_loops(std::move(m), [](const Node&) { return true; });
                     }}};
  onnxruntime::presume_like_kernels(t);
  return t;
}

}  // namespace tensorferry::tvm
