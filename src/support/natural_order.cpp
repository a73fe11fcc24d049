#include "support/natural_order.h"

#include <algorithm>

namespace tensorferry {

bool precedes_naturally(std::string_view a, std::string_view b) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t shared = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  // The numbers in which the two part may start among what they share.
  const size_t start = a.substr(0, shared).find_last_not_of(kDigits) + 1;
  const auto number_in = [&](std::string_view text) {
    return text.substr(start, text.find_first_not_of(kDigits, start) - start);
  };
  const std::string_view first = number_in(a);
  const std::string_view second = number_in(b);
  if (first.empty() || second.empty() || first.size() == second.size()) return a < b;
  if (first[0] != '0' && second[0] != '0') return first.size() < second.size();
  const size_t shortest = std::min(first.size(), second.size());
  const bool one_ends_in_shared_zeros = shared - start == shortest && first.find_first_not_of('0') >= shortest;
  return one_ends_in_shared_zeros ? first.size() > second.size() : a < b;
}

}  // namespace tensorferry
