#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "ir/dtype.h"

namespace tensorferry {

/// What is known of a value before the model runs. The default says nothing.
struct Type {
  enum class Kind : uint8_t { kTensor, kSequence, kOptional, kMap };

  Kind kind = Kind::kTensor;
  /// Of a tensor's elements, or of a map's keys.
  DType dtype = DType::kUndefined;
  /// Of a tensor; unset when its rank is unknown.
  std::optional<Dims> shape;
  /// What a sequence, optional or map holds.
  std::shared_ptr<const Type> item;
  /// A sequence or optional into which nothing was put yet, so that `item` is a mere declaration.
  bool vacant = false;

  static Type tensor(DType dtype, std::optional<Dims> shape = std::nullopt);
  static Type of_rank(DType dtype, int64_t rank);
  static Type holding(Kind kind, Type item, bool vacant = false);

  bool is_tensor() const { return kind == Kind::kTensor; }
  bool is_defined() const { return item ? item->is_defined() : dtype != DType::kUndefined; }
  bool provably_has_elements() const { return shape && provably_less_equal(1, product(*shape)); }
  Type with_dtype(DType other) const { return tensor(other, shape); }
};

using Types = std::vector<Type>;

/// Whether the two say the same, unknown dimensions included.
bool identical(const Type& a, const Type& b);
/// What holds for a value that is of either type. Refuses different kinds or element types.
Type join(const Type& a, const Type& b);
/// Turns each dimension that fails `keep` into an unknown one.
Type forget_dims(Type type, bool (*keep)(const Dim&));

std::string to_string(const Type& type);

}  // namespace tensorferry
