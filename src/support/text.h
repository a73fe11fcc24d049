// Text for messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tensorferry {

using Strings = std::vector<std::string>;

bool is_utf8(std::string_view text);
/// Escapes control characters and bytes that are not UTF-8, so that a name from a model cannot drive a terminal.
std::string printable(std::string_view text);
/// A printable name in single quotes.
std::string quote(std::string_view name);
/// 'a', 'b', 'c'
std::string quote_all(const Strings& names);
std::string join(const Strings& parts, std::string_view separator);
Strings split(std::string_view text, char separator);
std::string lower_case(std::string_view text);
std::string without_byte_order_mark(std::string_view text);

/// "did you mean 'a' or 'b'?" with the candidates nearest to `name`.
std::string suggest(std::string_view name, const Strings& candidates);

/// 1.5 MB
std::string human_size(uint64_t bytes);

}  // namespace tensorferry
