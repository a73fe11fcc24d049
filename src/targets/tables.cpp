#include "targets/tables.h"

#include <bit>
#include <map>

#include "ir/tensor_views.h"

namespace tensorferry {

bool looks_up_integers(const Node& encoder) {
  return !encoder.attrs.ints("keys_int64s", {}).empty() && !encoder.attrs.has("default_tensor") &&
         (encoder.attrs.has("values_int64s") || encoder.attrs.has("values_floats"));
}

Values look_up_by_search(Builder& b, const Call& encoder) {
  const Attributes& attrs = encoder.attrs;
  const Ints& given = attrs.ints("keys_int64s");
  const bool gives_integers = attrs.has("values_int64s");
  const int64_t count =
      gives_integers ? std::ssize(attrs.ints("values_int64s")) : std::ssize(attrs.reals("values_floats"));
  if (count != std::ssize(given)) refuse("it has {} keys and {} values", given.size(), count);
  const Tensor values = gives_integers ? Tensor::from_ints(DType::kI64, {count}, attrs.ints("values_int64s"))
                                       : Tensor::from_floats(DType::kF32, {count}, attrs.reals("values_floats"));
  // Of equal keys, the last counts.
  std::map<int64_t, int64_t> places;
  for (int64_t i = 0; i < count; ++i) places[given[i]] = i;
  Ints keys, order;
  for (const auto& [key, place] : places) {
    keys.push_back(key);
    order.push_back(place);
  }
  const Value wanted = encoder.input(0);
  const Value sorted = b.ints(keys);
  const int64_t last = std::ssize(keys) - 1;
  const bool has_no_gaps =
      static_cast<uint64_t>(keys.back()) - static_cast<uint64_t>(keys.front()) == static_cast<uint64_t>(last);
  Value place = has_no_gaps ? b.sub(b.clip(wanted, keys.front(), keys.back()), keys.front()) : b.dim(0);
  for (uint64_t step = has_no_gaps ? 0 : std::bit_floor(static_cast<uint64_t>(last)); step > 0; step /= 2) {
    const Value further = b.min(b.add(place, step), last);
    place = b.where(b.less_equal(b.gather(sorted, further), wanted), further, place);
  }
  const Value found = b.gather(b.constant(gathered(values, order, {last + 1})), place);
  const Operand fallback =
      gives_integers ? Operand(attrs.integer("default_int64", -1)) : Operand(attrs.real("default_float", -0.0));
  return {b.where(b.equal(b.gather(sorted, place), wanted), found, fallback)};
}

}  // namespace tensorferry
