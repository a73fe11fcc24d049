// JSON values, without the parser's slow header.
#pragma once

#include <concepts>
#include <optional>

#include "ir/dim.h"
#include "support/text.h"

namespace tensorferry {

/// A getter fails if the value is of another kind. A missing member or item reads as null.
class Json {
 public:
  enum class Kind : uint8_t { kNull, kBool, kInteger, kReal, kText, kArray, kObject };
  using Items = std::vector<Json>;

  Json() = default;
  Json(bool value) : kind_(Kind::kBool), integer_(value ? 1 : 0) {}
  template <std::integral T>
  Json(T value) : kind_(Kind::kInteger), integer_(static_cast<int64_t>(value)) {}
  Json(double value) : kind_(Kind::kReal), real_(value) {}
  Json(std::string value) : kind_(Kind::kText), text_(std::move(value)) {}
  Json(const char* value) : Json(std::string(value)) {}
  static Json array(Items items = {});
  static Json object();
  /// Also reads NaN and Infinity, as Python writes them.
  static Json parse(std::string_view text);
  std::string dump() const;

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::kNull; }
  bool is_number() const { return kind_ == Kind::kInteger || kind_ == Kind::kReal || kind_ == Kind::kBool; }
  bool is_text() const { return kind_ == Kind::kText; }
  bool is_array() const { return kind_ == Kind::kArray; }
  bool is_object() const { return kind_ == Kind::kObject; }
  bool is(std::string_view text) const { return is_text() && text_ == text; }

  int64_t integer() const;
  int64_t integer(int64_t fallback) const { return is_null() ? fallback : integer(); }
  double real() const;
  double real(double fallback) const { return is_null() ? fallback : real(); }
  bool flag(bool fallback = false) const { return is_null() ? fallback : integer() != 0; }
  const std::string& text() const;
  std::string text(std::string_view fallback) const { return is_null() ? std::string(fallback) : text(); }
  /// A lone number counts as a list of one.
  Ints ints() const;

  /// The items of an array or the values of an object; none for all else.
  const Items& items() const { return items_; }
  Items& items() { return items_; }
  const Strings& keys() const { return keys_; }
  size_t size() const { return items_.size(); }
  const Json& at(size_t index) const;
  const Json& operator[](std::string_view key) const;
  bool has(std::string_view key) const;
  /// Fails if the member is missing or null.
  const Json& need(std::string_view key) const;
  const Json& or_else(const Json& other) const { return is_null() ? other : *this; }

  Json& set(std::string_view key, Json value);
  /// For a key that is known to be new.
  void append(std::string key, Json value);

 private:
  [[noreturn]] void fail_for_kind(std::string_view wanted) const;

  Kind kind_ = Kind::kNull;
  int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  Items items_;
  Strings keys_;
};

}  // namespace tensorferry
