// Valid ONNX that ONNX Runtime computes wrongly or cannot load, as the differential tests found.
#include "recipes/einsum_terms.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

// Its optimiser turns (1 / x) * y into y / x, even for integers.
Legalised integer_reciprocal(Builder& b, const Call& call, const Type& result, const Target&) {
  if (!is_integer(result.dtype) || call.input(0).uniform() != 1.0 || product(call.input(0).shape()) != 1)
    return std::nullopt;
  const Value x = call.input(1);
  return Values{b.where(b.equal(b.abs(x), call.input(0)), x, 0)};
}

template <int Opset>
Legalised only_before(Builder&, const Call& call, const Type&, const Target& target) {
  if (target.opset >= Opset) throw TooNew(call.op, Opset);
  return std::nullopt;
}

// Moves the positions of the elements, as `dtype`, and then picks the elements from a vector.
Values move_positions(Builder& b, Call call, DType dtype) {
  const Value x = call.input(0);
  const Value count = b.op(Op::kSize, {x});
  Value elements = b.reshape(x, {-1});
  call.inputs[0] = b.cast(b.reshape_to(b.op(Op::kRange, {b.dim(0), count, b.dim(1)}), b.shape_of(x)), dtype);
  if (call.op == Op::kPad) {
    const Value filler = call.optional_input(2) ? call.input(2) : b.scalar(0, x.dtype());
    elements = b.concat({elements, b.reshape(filler, {1})}, 0);
    call.inputs.resize(std::max<size_t>(call.inputs.size(), 3));
    call.inputs[2] = count;
  }
  return {b.gather(elements, b.cast(b.emit(call)[0], DType::kI64))};
}

Legalised pad_strings(Builder& b, const Call& call, const Type& result, const Target&) {
  return result.dtype == DType::kString ? Legalised(move_positions(b, call, DType::kI64)) : std::nullopt;
}

// Of each slice of strings, it copies only the first.
Legalised gather_strings(Builder& b, const Call& call, const Type& result, const Target&) {
  const Value x = call.input(0);
  if (result.dtype != DType::kString || (x.has_rank() && x.rank() == 1)) return std::nullopt;
  return move_positions(b, call, DType::kI64);
}

// It rearranges only floats.
Legalised rearrange_blocks(Builder& b, const Call& call, const Type& result, const Target&) {
  return holds_exactly(DType::kF64, result.dtype) ? std::nullopt : Legalised(move_positions(b, call, DType::kF64));
}

// Its Sign for floats of 16 bits turns NaN into 0.
Legalised sign(Builder& b, const Call& call, const Type& result, const Target&) {
  if (!is_float(result.dtype) || bit_width(result.dtype) != 16) return std::nullopt;
  return Values{b.cast(b.op(Op::kSign, {b.cast(call.input(0), DType::kF32)}), result.dtype)};
}

// Its Einsum divides by zero on the diagonal of an empty tensor.
Legalised empty_diagonal(Builder& b, const Call& call, const Type&, const Target&) {
  auto einsum = Einsum::of(call);
  bool is_changed = false;
  for (size_t i = 0; einsum && i < einsum->operands.size(); ++i) {
    Labelled& x = einsum->operands[i];
    if (x.value.type().provably_has_elements() || !x.repeats_label()) continue;
    x = diagonal(b, x);
    is_changed = true;
  }
  return is_changed ? Legalised(Values{einsum->emit(b)}) : std::nullopt;
}

// It takes an exponent only of the types that it takes as a base.
Legalised exponent_type(Builder& b, const Call& call, const Type&, const Target& target) {
  const Value exponent = call.input(1);
  if (exponent.dtype() == call.input(0).dtype() || has_kernel(call.op, exponent.dtype(), target)) return std::nullopt;
  return Values{b.pow(call.input(0), b.cast(exponent, is_float(exponent.dtype()) ? DType::kF32 : DType::kI64))};
}

Legalised bits_of_bool(Builder& b, const Call& call, const Type& result, const Target&) {
  const bool has_bool = call.input(0).dtype() == DType::kBool || result.dtype == DType::kBool;
  return has_bool ? Legalised(Values{b.cast(call.input(0), result.dtype)}) : std::nullopt;
}

Legalised cast_of_float4(Builder&, const Call& call, const Type& result, const Target&) {
  if (call.input(0).dtype() == DType::kF4E2M1 || result.dtype == DType::kF4E2M1)
    refuse("ONNX Runtime cannot run Cast on {}", name_of(DType::kF4E2M1));
  return std::nullopt;
}

// Its OneHot takes few combinations of types. These are all integers, which then pick the values.
Legalised one_hot_types(Builder& b, const Call& call, const Type& result, const Target&) {
  const auto is_int64 = [](Value x) { return x.dtype() == DType::kI64; };
  const bool has_values = result.dtype == DType::kI64 || result.dtype == DType::kF32;
  if (is_int64(call.input(0)) && is_int64(call.input(1)) && has_values) return std::nullopt;
  const Value indices = b.cast(call.input(0), DType::kI64);
  const Value depth = b.cast(call.input(1), DType::kI64);
  const Value hot = b.op(call.op, {indices, depth, has_values ? call.input(2) : b.ints({0, 1})}, call.attrs);
  return Values{has_values ? hot : b.gather(call.input(2), hot)};
}

}  // namespace

const LegaliseRules& runtime_fault_rules() {
  static const LegaliseRules rules = {
      {Op::kBitCast, bits_of_bool},
      {Op::kCast, cast_of_float4},
      {Op::kDepthToSpace, rearrange_blocks},
      {Op::kDiv, integer_reciprocal},
      {Op::kEinsum, empty_diagonal},
      {Op::kGather, gather_strings},
      {Op::kGlobalLpPool, only_before<22>},
      {Op::kMaxRoiPool, only_before<22>},
      {Op::kOneHot, one_hot_types},
      {Op::kOptional, only_before<28>},
      {Op::kOptionalGetElement, only_before<28>},
      {Op::kOptionalHasElement, only_before<28>},
      {Op::kPad, pad_strings},
      {Op::kPow, exponent_type},
      {Op::kRoiAlign, only_before<22>},
      {Op::kSign, sign},
      {Op::kSpaceToDepth, rearrange_blocks},
  };
  return rules;
}

}  // namespace tensorferry
