#include "targets/bfloat16.h"

#include "ops/operators.h"
#include "ops/rebuild.h"
#include "ops/region_edges.h"
#include "passes/matching.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

bool only_rearranges(Op op) {
  return has_trait(op, kMoves | kScatters) || op.is(Op::kConcat, Op::kPad, Op::kTrilu, Op::kWhere);
}

// A small error in an operand is a small one in the result.
bool is_smooth(Op op) {
  using enum Op::Id;
  if (op.is(kBitCast, kCast, kCeil, kCos, kFloor, kMod, kRound, kSign, kSin, kTan, kThresholdedRelu)) return false;
  return has_trait(op, kUnary | kBroadcasts | kLayer | kReduces | kNormalizes | kSlides) ||
         op.is(kClip, kLogSoftmax, kPRelu, kResize, kSoftmax);
}

bool sums(Op op) { return has_trait(op, kLayer | kNormalizes) || op.is(Op::kReduceSum, Op::kReduceMean, Op::kSoftmax); }

class Widener {
 public:
  explicit Widener(const Model& model) : levels_(model.value_count(), Level::kExact) {
    // Each round carries a level once around a loop. Stopping early only keeps more rounding.
    constexpr int kMostRounds = 4;
    for (int round = 0; round < kMostRounds && raise_levels(model.main());) ++round;
  }

  std::optional<Values> operator()(Rebuilder& rebuilder, const Node& node, Values inputs) const {
    Builder& b = rebuilder.builder();
    if (node.op == Op::kLoop) return carry_wide(rebuilder, node, inputs);
    if (node.op == Op::kCast && is_narrow(node.input(0), Level::kNoisy) && node.output().dtype() == DType::kF32) {
      const auto is_result = [](const Use& use) { return use.node->is_terminator() && !use.node->graph()->owner(); };
      if (std::ranges::any_of(node.output().uses(), is_result) || meets_a_step(node.output())) return std::nullopt;
      return Values{unrounded(b, inputs[0])};
    }
    if (node.outputs().empty() || !is_narrow(node.output(), Level::kSummed) ||
        !(is_smooth(node.op) || only_rearranges(node.op)))
      return std::nullopt;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i] || inputs[i].dtype() != DType::kBF16) continue;
      inputs[i] = is_narrow(node.input(i), Level::kSummed) ? unrounded(b, inputs[i]) : b.cast(inputs[i], DType::kF32);
    }
    Values results = b.emit({node.op, inputs, node.attrs, node.outputs().size()});
    for (const Value output : node.outputs()) results[output.index()] = b.cast(results[output.index()], output.dtype());
    return with_shapes_of(b, node, results);
  }

 private:
  enum class Level : uint8_t {
    /// The source defines each bit.
    kExact,
    /// It rests on a sum, whose order the source leaves open.
    kSummed,
    /// And on arithmetic in bfloat16 after that, which XLA and GPUs also do with excess precision.
    kNoisy,
  };

  bool is_narrow(Value x, Level least) const { return x.dtype() == DType::kBF16 && levels_[x.id()] >= least; }

  static Value unrounded(Builder& b, Value x) {
    const Node* cast = x.produced_by(Op::kCast);
    return cast && cast->input(0).dtype() == DType::kF32 ? cast->input(0) : b.cast(x, DType::kF32);
  }

  bool raise(Value value, const Values& sources) {
    const Node* node = value.producer();
    Level level = node && sums(node->op) ? Level::kSummed : Level::kExact;
    for (const Value source : sources) level = source ? std::max(level, levels_[source.id()]) : level;
    if (level == Level::kSummed && node && value.dtype() == DType::kBF16 && is_smooth(node->op) &&
        !only_rearranges(node->op))
      level = Level::kNoisy;
    return is_float(value.dtype()) && std::exchange(levels_[value.id()], level) != level;
  }

  bool raise_levels(const Graph& graph) {
    bool changed = false;
    for (const Value argument : graph.arguments()) changed |= raise(argument, sources_across_regions(argument));
    for (const Node* node : graph.nodes()) {
      for (const Graph* region : node->regions()) changed |= raise_levels(*region);
      for (const Value output : node->outputs())
        changed |= raise(output, node->regions().empty() ? node->inputs() : sources_across_regions(output));
    }
    return changed;
  }

  Values carry_wide(Rebuilder& rebuilder, const Node& loop, const Values& inputs) const {
    Builder& b = rebuilder.builder();
    const auto each_noisy = [&](Values values, const auto& convert) {
      for (size_t slot = 0; slot + 2 < inputs.size(); ++slot) {
        if (is_narrow(loop.output(slot), Level::kNoisy)) values[slot] = convert(values[slot]);
      }
      return values;
    };
    return rebuilder.copy_loop(
        loop, inputs,
        [&](const Values& values) { return each_noisy(values, [&](Value x) { return unrounded(b, x); }); },
        [&](const Values& values) { return each_noisy(values, [&](Value x) { return b.cast(x, DType::kBF16); }); });
  }

  std::vector<Level> levels_;
};

}  // namespace

void compute_bfloat16_in_float32(Model& model) {
  bool has_bfloat16 = false;
  walk(model.main(),
       [&](const Node& node) { has_bfloat16 |= !node.outputs().empty() && node.output().dtype() == DType::kBF16; });
  if (has_bfloat16) model = rebuild(model, Widener(model));
}

}  // namespace tensorferry
