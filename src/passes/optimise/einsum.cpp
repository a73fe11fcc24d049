// Einsum as MatMul, which every runtime is fast at and older opsets have.
#include "ops/exact.h"
#include "passes/matching.h"
#include "passes/rules.h"
#include "recipes/einsum_terms.h"

namespace tensorferry {
namespace {

template <typename Predicate>
std::string labels_where(std::string labels, const Predicate& holds) {
  std::erase_if(labels, [&](char label) { return !holds(label); });
  return labels;
}

// Sums over the labels that nothing else has.
Labelled summed(Builder& b, const Labelled& x, const std::string& needed) {
  const std::string kept = x.labels_among(needed);
  const Ints axes = other_axes(x.axes(kept), x.value.rank());
  return {reduce_with_attributes(b, Op::kReduceSum, x.value, axes, false,
                                 is_integer(x.value.dtype()) ? exact() : Attributes()),
          kept};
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
  for (const char label : inner) {
    const Dims sizes = {x.sizes({label})[0], y.sizes({label})[0]};
    if (sizes[0] != sizes[1] && contains(sizes, 1)) return decline("a summed axis broadcasts");
  }
  const std::string rows = free_in(x, y);
  const std::string columns = free_in(y, x);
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
  auto einsum = Einsum::of(call_of(node));
  if (!einsum || einsum->operands.size() > 2) return {};
  const auto is_filled = [](Value x) { return x.type().provably_has_elements(); };
  std::vector<Labelled> operands;
  for (const Labelled& operand : einsum->operands) {
    // Where the tensor may be empty, the legaliser would take the diagonal apart anyway.
    if (operand.repeats_label() && std::ranges::all_of(node.inputs(), is_filled)) return decline("it takes a diagonal");
    operands.push_back(summed(b, diagonal(b, operand), einsum->labels_beside(operands.size())));
  }
  if (operands.size() == 1) return b.transpose(operands[0].value, operands[0].axes(einsum->result));
  return contracted(b, operands[0], operands[1], einsum->result);
}

}  // namespace

RewriteRules einsum_rules() { return {{Op::kEinsum, "Einsum to MatMul", einsum}}; }

}  // namespace tensorferry
