#include "containers/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "support/error.h"

namespace tensorferry {
namespace {

// Five levels for each of limits::kNesting, and shallow enough to recurse on.
constexpr size_t kDepth = 500;
// Each takes a hundred bytes of memory, and only two of the text.
constexpr int64_t kValues = 4'000'000;

// The parser keeps to the standard, so Python's words for numbers pass through it as nulls, and are noted beside it.
struct StandardText {
  std::string text;
  /// By the position of their null among all nulls.
  std::unordered_map<size_t, double> numbers;
};

StandardText in_standard_form(std::string_view text) {
  constexpr std::pair<std::string_view, double> kWords[] = {
      {"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};
  StandardText result;
  size_t nulls = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto starts_here = [&](const auto& word) { return text.substr(i).starts_with(word.first); };
    const auto* word = in_string ? std::end(kWords) : std::find_if(std::begin(kWords), std::end(kWords), starts_here);
    if (word != std::end(kWords)) {
      result.numbers[nulls++] = word->second;
      result.text += "null";
      i += word->first.size() - 1;
      continue;
    }
    if (!in_string && text.substr(i).starts_with("null")) ++nulls;
    result.text += text[i];
    if (text[i] == '"') in_string = !in_string;
    if (text[i] == '\\' && i + 1 < text.size()) result.text += text[++i];
  }
  return result;
}

class TreeBuilder {
 public:
  explicit TreeBuilder(const StandardText& source) : source_(source) {}

  Json root;

  bool null() {
    const auto number = source_.numbers.find(nulls_++);
    return number == source_.numbers.end() ? add({}) : add(number->second);
  }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return value > INT64_MAX ? add(static_cast<double>(value)) : add(value); }
  bool number_float(double value, const std::string&) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(nlohmann::json::binary_t&) { return false; }
  bool start_object(size_t) { return open(Json::object()); }
  bool start_array(size_t) { return open(Json::array()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(std::string& name) {
    open_.back().append(std::move(name), {});
    return true;
  }
  static bool parse_error(size_t position, const std::string&, const std::exception&) {
    fail("its JSON is malformed near byte {}", position);
  }

 private:
  bool add(Json value) {
    if (open_.empty()) {
      root = std::move(value);
    } else if (open_.back().is_object()) {
      open_.back().items().back() = std::move(value);
    } else {
      open_.back().items().push_back(std::move(value));
    }
    return true;
  }
  bool open(Json container) {
    if (open_.size() == kDepth) throw LimitExceeded(fmt::format("its JSON is nested more than {} deep", kDepth));
    open_.push_back(std::move(container));
    return true;
  }
  bool close() {
    Json done = std::move(open_.back());
    open_.pop_back();
    return add(std::move(done));
  }

  const StandardText& source_;
  size_t nulls_ = 0;
  Json::Items open_;
};

std::string dump_text(const std::string& text) {
  std::string result = "\"";
  for (const char c : text) {
    const bool is_plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
    result += is_plain ? std::string(1, c) : fmt::format("\\u{:04x}", static_cast<int>(c));
  }
  return result + '"';
}

const Json kNull;

}  // namespace

Json Json::array(Items items) {
  Json result;
  result.kind_ = Kind::kArray;
  result.items_ = std::move(items);
  return result;
}

Json Json::object() {
  Json result;
  result.kind_ = Kind::kObject;
  return result;
}

Json Json::parse(std::string_view text) {
  // Each value but the first follows one of these.
  if (std::count_if(text.begin(), text.end(), [](char c) { return c == ',' || c == '[' || c == '{'; }) >= kValues)
    throw LimitExceeded(fmt::format("its JSON has more than {} values", kValues));
  const StandardText standard = in_standard_form(text);
  TreeBuilder builder(standard);
  nlohmann::json::sax_parse(standard.text, &builder);
  return std::move(builder.root);
}

std::string Json::dump() const {
  switch (kind_) {
    case Kind::kNull: return "null";
    case Kind::kBool: return integer_ != 0 ? "true" : "false";
    case Kind::kInteger: return std::to_string(integer_);
    case Kind::kText: return dump_text(text_);
    case Kind::kReal:
      if (std::isinf(real_)) return real_ > 0 ? "Infinity" : "-Infinity";
      return std::isnan(real_) ? "NaN" : fmt::format("{:.17e}", real_);
    default: break;
  }
  Strings parts;
  for (size_t i = 0; i < size(); ++i) parts.push_back((is_object() ? dump_text(keys_[i]) + ":" : "") + at(i).dump());
  return is_object() ? "{" + join(parts, ",") + "}" : "[" + join(parts, ",") + "]";
}

void Json::fail_for_kind(std::string_view wanted) const {
  fail("its JSON has {} where {} belongs", printable(dump().substr(0, 60)), wanted);
}

int64_t Json::integer() const {
  if (kind_ == Kind::kReal && std::abs(real_) < 0x1p62 && real_ == std::floor(real_))
    return static_cast<int64_t>(real_);
  if (kind_ != Kind::kInteger && kind_ != Kind::kBool) fail_for_kind("an integer");
  return integer_;
}

double Json::real() const {
  if (!is_number()) fail_for_kind("a number");
  return kind_ == Kind::kReal ? real_ : static_cast<double>(integer_);
}

const std::string& Json::text() const {
  if (!is_text()) fail_for_kind("a string");
  return text_;
}

Ints Json::ints() const {
  if (!is_array()) return {integer()};
  Ints values;
  for (const Json& item : items_) values.push_back(item.integer());
  return values;
}

const Json& Json::at(size_t index) const { return index < size() ? items_[index] : kNull; }

const Json& Json::operator[](std::string_view key) const {
  return is_object() ? at(std::find(keys_.begin(), keys_.end(), key) - keys_.begin()) : kNull;
}

bool Json::has(std::string_view key) const { return std::find(keys_.begin(), keys_.end(), key) != keys_.end(); }

const Json& Json::need(std::string_view key) const {
  const Json& member = (*this)[key];
  if (member.is_null()) fail("its JSON lacks {}", quote(key));
  return member;
}

Json& Json::set(std::string_view key, Json value) {
  if (!is_object()) *this = object();
  if (!has(key)) append(std::string(key), {});
  items_[std::find(keys_.begin(), keys_.end(), key) - keys_.begin()] = std::move(value);
  return *this;
}

void Json::append(std::string key, Json value) {
  keys_.push_back(std::move(key));
  items_.push_back(std::move(value));
}

}  // namespace tensorferry
