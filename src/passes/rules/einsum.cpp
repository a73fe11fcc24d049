// Einsum as MatMul, which every runtime is fast at and older opsets have.
#include "passes/einsum_terms.h"
#include "passes/rules/matching.h"
#include "passes/rules/rules.h"

namespace tensorferry {
namespace {

template <typename Predicate>
std::string labels_where(std::string labels, const Predicate& holds) {
  std::erase_if(labels, [&](char label) { return !holds(label); });
  return labels;
}

// Sums over the labels that nothing else has.
Labelled summed(Builder& b, const Labelled& x, const std::string& needed) {
  const auto is_needed = [&](char label) { return contains(needed, label); };
  const Ints axes = x.axes(labels_where(x.labels, [&](char label) { return !is_needed(label); }));
  return {b.reduce("ReduceSum", x.value, axes), labels_where(x.labels, is_needed)};
}

Rewrite contracted(Builder& b, Labelled x, Labelled y, const std::string& result) {
  const auto in_result = [&](char label) { return contains(result, label); };
  const auto free_in = [&](const Labelled& own, const Labelled& other) {
    return labels_where(result, [&](char label) { return own.has(label) && !other.has(label); });
  };
  // The operand whose axes come first in the result goes left, which saves a transpose.
  if (!free_in(x, y).empty() && !free_in(y, x).empty() && result.find(free_in(y, x)[0]) < result.find(free_in(x, y)[0]))
    std::swap(x, y);
  const std::string batch = labels_where(result, [&](char label) { return x.has(label) && y.has(label); });
  const std::string inner = labels_where(x.labels, [&](char label) { return !in_result(label); });
  const std::string rows = free_in(x, y);
  const std::string columns = free_in(y, x);
  for (const char label : inner) {
    const Dims sizes = {x.sizes({label})[0], y.sizes({label})[0]};
    if (sizes[0] != sizes[1] && contains(sizes, 1)) return decline("a summed axis broadcasts");
  }
  // Without a batch, MatMul itself takes further rows as leading axes.
  const Dims row_sizes = batch.empty() && !rows.empty() ? x.sizes(rows) : Dims{product(x.sizes(rows))};
  const Dims left = concatenated(concatenated(x.sizes(batch), row_sizes), {product(x.sizes(inner))});
  const Dims right = concatenated(y.sizes(batch), {product(y.sizes(inner)), product(y.sizes(columns))});
  const Value product_value =
      b.matmul(reshaped_plainly(b, b.transpose(x.value, x.axes(batch + rows + inner)), left),
               reshaped_plainly(b, b.transpose(y.value, y.axes(batch + inner + columns)), right));
  const Dims sizes =
      concatenated(concatenated(sublist(product_value.shape(), 0, std::ssize(batch)), x.sizes(rows)), y.sizes(columns));
  const Labelled whole{reshaped_plainly(b, product_value, sizes), batch + rows + columns};
  return b.transpose(whole.value, whole.axes(result));
}

Rewrite einsum(Builder& b, const Node& node) {
  std::string equation = node.attrs.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const Strings terms = split(equation.substr(0, arrow), ',');
  if (arrow == std::string::npos || terms.size() != node.inputs().size() || terms.size() > 2) return {};
  const auto is_filled = [](Value x) { return x.type().provably_has_elements(); };
  std::vector<Labelled> operands;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Labelled operand{node.input(i), without_ellipsis(terms[i], node.input(i).rank())};
    if (std::ssize(operand.labels) != operand.value.rank()) return {};
    // Where the tensor may be empty, the legaliser would take the diagonal apart anyway.
    if (operand.repeats_label() && std::all_of(node.inputs().begin(), node.inputs().end(), is_filled))
      return decline("it takes a diagonal");
    operands.push_back(diagonal(b, operand));
  }
  const std::string result = without_ellipsis(equation.substr(arrow + 2), node.output().rank());
  if (operands.size() == 1) {
    const Labelled x = summed(b, operands[0], result);
    return b.transpose(x.value, x.axes(result));
  }
  return contracted(b, summed(b, operands[0], result + operands[1].labels),
                    summed(b, operands[1], result + operands[0].labels), result);
}

}  // namespace

RewriteRules einsum_rules() { return {{"Einsum", "Einsum to MatMul", einsum}}; }

}  // namespace tensorferry
