#include "ops/observed.h"

#include <cmath>
#include <utility>

#include "ops/exact.h"
#include "ops/operators.h"
#include "ops/region_edges.h"

namespace tensorferry {
namespace {

// A Scan's inputs pair with its body's arguments, and its outputs with the body's results. The first of each are state.
Values sources_across_scan(Value value) {
  const Node* scan = value.producer() || value.constant() ? value.producer() : value.graph()->owner();
  if (!scan || scan->op != Op::kScan) return {};
  const size_t index = value.index();
  const bool is_state = std::cmp_less(index, std::ssize(scan->inputs()) - scan->attrs.integer("num_scan_inputs"));
  Values sources;
  if (is_state || !value.producer()) sources.push_back(scan->optional_input(index));
  const Values& results = scan->region(0).results();
  if ((is_state || value.producer()) && index < results.size()) sources.push_back(results[index]);
  return sources;
}

// A sum is -0 only of two -0, and a difference only of -0 and 0.
bool sum_may_keep_sign_of_zero(const Node& node, size_t operand) {
  const auto other = node.input(1 - operand).uniform();
  if (!other) return true;
  return *other == 0 && std::signbit(*other) != (node.op == Op::kSub && operand == 0);
}

}  // namespace

Observed::Observed(const Model& model, const Rule& attention) : is_observed_(model.value_count()) {
  Values pending;
  const auto mark = [&](Value value) {
    if (!value || is_observed_[value.id()]) return;
    is_observed_[value.id()] = true;
    pending.push_back(value);
  };
  const auto mark_operands = [&](const Node& node, Attention wanted) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.inputs()[i] && attention(node, i) == wanted) mark(node.inputs()[i]);
    }
  };
  walk(model.main(), [&](const Node& node) { mark_operands(node, Attention::kObserves); });
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    for (const Value source : sources_across_regions(value)) mark(source);
    for (const Value source : sources_across_scan(value)) mark(source);
    if (value.producer() && value.producer()->regions().empty()) mark_operands(*value.producer(), Attention::kPassesOn);
  }
}

bool carries_elements(const Node& node, size_t operand) {
  const Op op = node.op;
  if (op == Op::kConcat || op == Op::kMax || op == Op::kMin || op == Op::kClip) return true;
  if (op == Op::kWhere) return operand > 0;
  if (op == Op::kPad || has_trait(op, kScatters)) return operand == 0 || operand == 2;
  return operand == 0 && (moves_elements(op) || picks_elements(op) || op == Op::kTrilu || op == Op::kRelu);
}

Attention attention_to_sign_of_zero(const Node& node, size_t operand) {
  const Op op = node.op;
  if (!is_float(node.input(operand).dtype())) return Attention::kIgnores;
  const bool inverts = op == Op::kReciprocal || (op == Op::kDiv && operand == 1) ||
                       (op == Op::kPow && operand == 0 && !(node.input(1).uniform() >= 0.0));
  if (inverts || op == Op::kBitCast || (op == Op::kTopK && node.attrs.has(kExact))) return Attention::kObserves;
  using enum Op::Id;
  const bool squares = (op == kMul && node.input(0) == node.input(1)) || (op == kPow && node.input(1).uniform() == 2.0);
  if (squares || is_comparison(op) ||
      op.is(kAbs, kAcos, kCos, kCosh, kExp, kHardSigmoid, kIsInf, kIsNaN, kLog, kSigmoid, kSoftplus) ||
      (op.is(kAdd, kSub) && !sum_may_keep_sign_of_zero(node, operand)))
    return Attention::kIgnores;
  // Sums over an axis start from 0.
  const bool passes_on = carries_elements(node, operand) || has_trait(op, kUnary | kBroadcasts | kOnSequences) ||
                         op.is(kCumProd, kPRelu, kReduceProd);
  return passes_on ? Attention::kPassesOn : Attention::kIgnores;
}

}  // namespace tensorferry
