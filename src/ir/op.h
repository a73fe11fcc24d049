// Which operator a node runs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tensorferry {

/// An entry of ir/operators.inc, or the name of an operator outside it: a source's ("tf.Conv2D") or one of another
/// domain. Such a name is borrowed; a model keeps those of its nodes.
class Op {
 public:
  enum Id : uint16_t {
#define OPERATOR(id, ...) id,
#include "ir/operators.inc"
#undef OPERATOR
    kOutsideTable,
  };

  Op() = default;
  Op(Id id);
  /// For readers and lowerings, which get names as text.
  Op(std::string_view name);
  Op(const std::string& name) : Op(std::string_view(name)) {}
  Op(const char* name) : Op(std::string_view(name)) {}

  Id id() const { return id_; }
  std::string_view name() const { return name_; }
  bool operator==(Id id) const { return id_ == id; }
  bool operator==(const Op& other) const { return id_ == other.id_ && (id_ != kOutsideTable || name_ == other.name_); }
  /// A misspelt name would compile.
  bool operator==(const char*) const = delete;

  template <typename... Ids>
  bool is(Ids... ids) const {
    return ((id_ == ids) || ...);
  }

 private:
  Id id_ = kOutsideTable;
  std::string_view name_;
};

}  // namespace tensorferry
