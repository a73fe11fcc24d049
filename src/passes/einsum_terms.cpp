#include "passes/einsum_terms.h"

namespace tensorferry {

Ints Labelled::axes(const std::string& wanted) const {
  Ints found;
  for (const char label : wanted) found.push_back(static_cast<int64_t>(labels.find(label)));
  return found;
}

std::string without_ellipsis(std::string term, int64_t rank) {
  const size_t dots = term.find("...");
  if (dots == std::string::npos) return term;
  std::string codes;
  for (int64_t code = rank - (std::ssize(term) - 3); code > 0; --code) codes += static_cast<char>(code);
  return term.replace(dots, 3, codes);
}

std::string with_ellipsis(std::string labels) {
  const auto is_code = [](char label) { return label < 'A'; };
  const auto first = std::find_if(labels.begin(), labels.end(), is_code);
  return labels.replace(first, std::find_if_not(first, labels.end(), is_code), "...");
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
