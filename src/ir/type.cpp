#include "ir/type.h"

#include <algorithm>

#include "support/error.h"
#include "support/limits.h"

namespace tensorferry {
namespace {

void check_rank(int64_t rank) {
  if (rank < 0 || rank > limits::kRank) refuse("a tensor has rank {}, and the limit is {}", rank, limits::kRank);
}

}  // namespace

Type Type::tensor(DType dtype, std::optional<Dims> shape) {
  if (shape) check_rank(std::ssize(*shape));
  return {.dtype = dtype, .shape = std::move(shape)};
}

Type Type::of_rank(DType dtype, int64_t rank) {
  check_rank(rank);
  return tensor(dtype, Dims(rank, Dim::unknown()));
}

Type Type::holding(Kind kind, Type item, bool vacant) {
  int64_t depth = 0;
  for (const Type* inner = &item; inner; inner = inner->item.get()) ++depth;
  if (depth > limits::kNesting) refuse("its type nests deeper than the limit of {}", limits::kNesting);
  return {.kind = kind, .item = std::make_shared<const Type>(std::move(item)), .vacant = vacant};
}

bool identical(const Type& a, const Type& b) {
  if (a.kind != b.kind || a.dtype != b.dtype || a.vacant != b.vacant) return false;
  if (a.item) return identical(*a.item, *b.item);
  if (!a.shape || !b.shape) return !a.shape && !b.shape;
  return std::equal(a.shape->begin(), a.shape->end(), b.shape->begin(), b.shape->end(),
                    [](const Dim& x, const Dim& y) { return x == y || (x.is_unknown() && y.is_unknown()); });
}

Type join(const Type& a, const Type& b) {
  if (a.kind == b.kind && a.vacant != b.vacant) return a.vacant ? b : a;
  if (a.kind == b.kind && a.item && a.dtype == b.dtype) {
    Type joined = a;
    joined.item = std::make_shared<const Type>(join(*a.item, *b.item));
    return joined;
  }
  if (!a.is_defined() || !b.is_defined()) return {};
  if (a.kind != b.kind || a.dtype != b.dtype) refuse("one value is both {} and {}", to_string(a), to_string(b));
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return Type::tensor(a.dtype);
  Dims dims = *a.shape;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] != (*b.shape)[i]) dims[i] = Dim::unknown();
  }
  return Type::tensor(a.dtype, dims);
}

Type forget_dims(Type type, bool (*keep)(const Dim&)) {
  if (type.item) type.item = std::make_shared<const Type>(forget_dims(*type.item, keep));
  if (!type.shape) return type;
  for (Dim& dim : *type.shape) {
    if (!keep(dim)) dim = Dim::unknown();
  }
  return type;
}

std::string to_string(const Type& type) {
  const std::string_view prefix = type.vacant ? "vacant_" : "";
  switch (type.kind) {
    case Type::Kind::kSequence: return fmt::format("{}sequence<{}>", prefix, to_string(*type.item));
    case Type::Kind::kOptional: return fmt::format("{}optional<{}>", prefix, to_string(*type.item));
    case Type::Kind::kMap: return fmt::format("map<{},{}>", short_name(type.dtype), to_string(*type.item));
    case Type::Kind::kTensor: break;
  }
  return fmt::format("{}{}", short_name(type.dtype), type.shape ? to_string(*type.shape) : "[*]");
}

}  // namespace tensorferry
