#include "recipes/einsum_terms.h"

namespace tensorferry {
namespace {

bool is_ellipsis_code(char label) { return label < 'A'; }

std::string without_ellipsis(std::string term, int64_t rank) {
  const size_t dots = term.find("...");
  if (dots == std::string::npos) return term;
  std::string codes;
  for (int64_t code = rank - (std::ssize(term) - 3); code > 0; --code) codes += static_cast<char>(code);
  return term.replace(dots, 3, codes);
}

// Without an arrow, the result has the ellipsis and then the labels that occur once, in the order of their codes.
std::string implicit_result(const std::string& equation) {
  std::string result = contains(equation, '.') ? "..." : "";
  for (char label = 'A'; label <= 'z'; ++label) {
    if (std::count(equation.begin(), equation.end(), label) == 1) result += label;
  }
  return result;
}

}  // namespace

Ints Labelled::axes(const std::string& wanted) const {
  Ints found;
  for (const char label : wanted) found.push_back(static_cast<int64_t>(labels.find(label)));
  return found;
}

std::string Labelled::labels_among(const std::string& others) const {
  std::string shared = labels;
  std::erase_if(shared, [&](char label) { return !contains(others, label); });
  return shared;
}

std::optional<Einsum> Einsum::of(const Call& call) {
  std::string equation = call.attrs.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const Strings terms = split(equation.substr(0, arrow), ',');
  if (terms.size() != call.inputs.size()) return std::nullopt;
  Einsum einsum;
  int64_t ellipsis_rank = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (!call.input(i).has_rank()) return std::nullopt;
    const Labelled operand{call.input(i), without_ellipsis(terms[i], call.input(i).rank())};
    if (std::ssize(operand.labels) != operand.value.rank()) return std::nullopt;
    ellipsis_rank = std::max<int64_t>(ellipsis_rank, std::ranges::count_if(operand.labels, is_ellipsis_code));
    einsum.operands.push_back(operand);
  }
  const std::string result = arrow == std::string::npos ? implicit_result(equation) : equation.substr(arrow + 2);
  einsum.result = without_ellipsis(result, std::ssize(result) - 3 + ellipsis_rank);
  for (const char label : einsum.result) {
    if (std::ranges::none_of(einsum.operands, [&](const Labelled& x) { return x.has(label); })) return std::nullopt;
  }
  return einsum;
}

std::string Einsum::labels_beside(size_t operand) const {
  std::string labels = result;
  for (size_t i = 0; i < operands.size(); ++i) labels += i == operand ? "" : operands[i].labels;
  return labels;
}

Dim Einsum::size_of(char label) const {
  Dim size = 1;
  for (const Labelled& x : operands) size = x.has(label) ? broadcast(size, x.sizes({label})[0]) : size;
  return size;
}

// The axes of the ellipsis get letters, since they need no longer stand together.
Value Einsum::emit(Builder& b) const {
  const std::string taken = labels_beside(operands.size());
  std::string spare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::erase_if(spare, [&](char letter) { return contains(taken, letter); });
  const auto spelt = [&](std::string labels) {
    for (char& label : labels) {
      if (is_ellipsis_code(label) && label > std::ssize(spare)) refuse("it has more axes than there are letters");
      if (is_ellipsis_code(label)) label = spare[label - 1];
    }
    return labels;
  };
  if (operands.size() == 1 && operands[0].labels == result) return operands[0].value;
  Strings terms;
  Values values;
  for (const Labelled& x : operands) {
    terms.push_back(spelt(x.labels));
    values.push_back(x.value);
  }
  return b.op(Op::kEinsum, values, {{"equation", join(terms, ",") + "->" + spelt(result)}});
}

Labelled diagonal(Builder& b, Labelled x) {
  for (int64_t second = 1; second < std::ssize(x.labels); ++second) {
    const auto first = static_cast<int64_t>(x.labels.find(x.labels[second]));
    if (first == second) continue;
    const Ints others = other_axes({first, second}, x.value.rank());
    const Dim size = x.value.dim(first);
    const Value square = b.transpose(x.value, concatenated(others, {first, second}));
    const Value flat = b.reshape(square, concatenated(pick(x.value.shape(), others), {size * size}));
    const std::string labels =
        x.labels.substr(0, second).erase(first, 1) + x.labels.substr(second + 1) + x.labels[first];
    return diagonal(b, {b.gather(flat, b.mul(b.iota(size), b.dim(size + 1)), -1), labels});
  }
  return x;
}

}  // namespace tensorferry
