#include "ir/op.h"

#include <unordered_map>

namespace tensorferry {
namespace {

constexpr std::string_view kOperatorNames[] = {
#define OPERATOR(id, name, ...) name,
#include "ir/operators.inc"
#undef OPERATOR
    ""};

}  // namespace

Op::Op(Id id) : id_(id), name_(kOperatorNames[id]) {}

Op::Op(std::string_view name) : name_(name) {
  static const auto ids = [] {
    std::unordered_map<std::string_view, Id> by_name;
    for (uint16_t id = 0; id < kOutsideTable; ++id) by_name.emplace(kOperatorNames[id], static_cast<Id>(id));
    return by_name;
  }();
  if (const auto entry = ids.find(name); entry != ids.end()) *this = Op(entry->second);
}

}  // namespace tensorferry
