#pragma once

#include <string_view>

namespace tensorferry {

/// The order of bytes, but that "x9" precedes "x10". Digits that start with a zero count as a fraction, and so precede
/// all others: 000, 00, 01, 010, 09, 0, 1, 9, 10.
bool precedes_naturally(std::string_view a, std::string_view b);

}  // namespace tensorferry
