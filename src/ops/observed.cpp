#include "ops/observed.h"

#include "ops/exact.h"
#include "ops/op_traits.h"
#include "ops/region_edges.h"

namespace tensorferry {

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
    if (value.producer() && value.producer()->regions().empty()) mark_operands(*value.producer(), Attention::kPassesOn);
  }
}

bool carries_elements(const Node& node, size_t operand) {
  const std::string_view op = node.op;
  if (op == "Concat" || op == "Max" || op == "Min" || op == "Clip") return true;
  if (op == "Where") return operand > 0;
  if (op == "Pad" || op.starts_with("Scatter")) return operand == 0 || operand == 2;
  return operand == 0 && (moves_elements(op) || picks_elements(op) || op == "Trilu" || op == "Relu");
}

Attention attention_to_sign_of_zero(const Node& node, size_t operand) {
  const std::string_view op = node.op;
  if (!is_float(node.input(operand).dtype())) return Attention::kIgnores;
  const bool inverts = op == "Reciprocal" || (op == "Div" && operand == 1) ||
                       (op == "Pow" && operand == 0 && !(node.input(1).uniform() >= 0.0));
  if (inverts || op == "BitCast" || (op == "TopK" && node.attrs.has(kExact))) return Attention::kObserves;
  constexpr std::string_view kOdd[] = {"Asin", "Asinh", "Atan",  "Atanh", "Cast", "Ceil",  "Div",
                                       "Erf",  "Expm1", "Floor", "Log1p", "Neg",  "Round", "Sign",
                                       "Sin",  "Sinh",  "Sqrt",  "Tan",   "Tanh"};
  const bool multiplies = op == "Mul" && node.input(0) != node.input(1);
  return carries_elements(node, operand) || contains(kOdd, op) || multiplies ? Attention::kPassesOn
                                                                             : Attention::kIgnores;
}

}  // namespace tensorferry
