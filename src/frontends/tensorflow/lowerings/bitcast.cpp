// The bits of one type as another.
#include "recipes/bit_layout.h"

#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"

namespace tensorferry::tf {
namespace {

// The weights of the narrow elements that make up a wide one, lowest first.
Value place_values(Builder& b, int narrow, int wide) {
  Ints weights;
  for (int shift = 0; shift < wide; shift += narrow) weights.push_back(int64_t{1} << shift);
  return b.ints(weights);
}

Value same_width(Builder& b, Value x, DType dtype) {
  const bool keeps_bits = x.dtype() == dtype || (is_integer(x.dtype()) && is_integer(dtype));
  return keeps_bits ? b.cast(x, dtype) : b.op(Op::kBitCast, {x}, {{"to", dtype}});
}

// A wider type takes in the last axis, and a narrower one adds it.
Values bitcast(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const DType dtype = op.attrs.dtype("type");
  const auto is_number = [](DType type) { return is_computable(type) && type != DType::kBool; };
  if (!is_number(x.dtype()) || !is_number(dtype)) refuse("it reads {} as {}", name_of(x.dtype()), name_of(dtype));
  const int from = bit_width(x.dtype());
  const int to = bit_width(dtype);
  if (from == to) return {same_width(b, x, dtype)};
  Value bits = b.cast(same_width(b, x, unsigned_of_width(from)), DType::kU64);
  if (from > to) {
    bits = b.div(b.unsqueeze(bits, {-1}), b.cast(place_values(b, to, from), DType::kU64));
  } else {
    bits = b.matmul(as_int64(b, bits), place_values(b, from, to));
  }
  return {same_width(b, b.cast(bits, unsigned_of_width(to)), dtype)};
}

}  // namespace

LoweringTable bitcast_lowerings() { return {{"Bitcast", bitcast}}; }

}  // namespace tensorferry::tf
