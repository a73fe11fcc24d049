// Equivalents of what came with later opsets.
#include <numbers>

#include "ops/composites.h"
#include "ops/infer.h"
#include "recipes/bit_layout.h"
#include "targets/earliest_opsets.h"

namespace tensorferry {
namespace {

Value compare_or_equal(Builder& b, const Call& call, const Type&) {
  const Value x = call.input(call.op == Op::kLessOrEqual ? 0 : 1);
  const Value y = call.input(call.op == Op::kLessOrEqual ? 1 : 0);
  return is_float(x.dtype()) ? b.logical_or(b.less(x, y), b.equal(x, y)) : b.logical_not(b.greater(x, y));
}

Value power(Builder& b, const Call& call, const Type& result) {
  const Value x = call.input(0);
  if (!is_float(x.dtype()))
    return b.cast(b.pow(b.cast(x, DType::kF64), b.cast(call.input(1), DType::kF64)), result.dtype);
  return call.input(1).dtype() == x.dtype() ? Value() : b.pow(x, b.cast(call.input(1), x.dtype()));
}

// Before opset 13 these flatten all axes from theirs on, which only the last axis makes the same.
Value softmax_family(Builder& b, const Call& call, const Type&) {
  const Value x = call.input(0);
  const int64_t given = call.attrs.integer("axis", -1);
  if (call.attrs.has("axis") && (given == -1 || given == x.rank() - 1)) return {};
  if (given == -1) return b.op(call.op, {x}, {{"axis", -1}});
  Ints perm = axis_range(0, x.rank());
  std::swap(perm[normalize_axis(given, x.rank())], perm.back());
  return b.transpose(b.op(call.op, {b.transpose(x, perm)}, {{"axis", -1}}), perm);
}

Value shape_range(Builder& b, const Call& call, const Type&) {
  if (call.attrs.empty()) return {};
  return b.slice_axis(b.shape_of(call.input(0)), 0, call.attrs.integer("start", 0),
                      call.attrs.integer("end", INT64_MAX));
}

// Without `allowzero`, a 0 copies the input's size. So first give the input a 0 wherever the new shape has one.
Value reshape_with_zeros(Builder& b, const Call& call, const Type& result) {
  if (!call.attrs.flag("allowzero")) return {};
  const Value x = call.input(0);
  const Value shape = call.input(1);
  bool zeros_copy_themselves = result.shape.has_value();
  for (size_t i = 0; zeros_copy_themselves && i < result.shape->size(); ++i) {
    const Dim& dim = (*result.shape)[i];
    zeros_copy_themselves =
        provably_less_equal(1, dim) || (x.has_rank() && i < x.shape().size() && x.shape()[i] == dim);
  }
  if (zeros_copy_themselves) return b.op(Op::kReshape, {x, shape});
  const Value ones_and_zeros = b.cast(b.cast(shape, DType::kBool), DType::kI64);
  const Value spread = b.expand(b.op(Op::kReshape, {x, b.ints({-1})}), b.concat({ones_and_zeros, b.ints({1})}, 0));
  return b.op(Op::kReshape, {spread, shape});
}

Value triangle(Builder& b, const Call& call, const Type&) {
  const Value x = call.input(0);
  const Value offset = call.optional_input(1) ? call.input(1) : b.dim(0);
  const Value diagonal = b.sub(b.iota(x.dim(-1)), b.unsqueeze(b.iota(x.dim(-2)), {1}));
  return b.where(call.attrs.flag("upper", true) ? b.greater_equal(diagonal, offset) : b.less_equal(diagonal, offset), x,
                 0);
}

Value bit_cast(Builder& b, const Call& call, const Type& result) {
  return bit_cast_by_arithmetic(b, call.input(0), result.dtype);
}

Value gelu(Builder& b, const Call& call, const Type&) {
  const Value x = call.input(0);
  Value odd;
  if (call.attrs.text("approximate", "none") == "tanh") {
    constexpr double kCubicTerm = 0.044715;
    const Value cubic = b.add(x, b.mul(b.pow(x, 3), kCubicTerm));
    odd = b.op(Op::kTanh, {b.mul(cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  } else {
    odd = b.op(Op::kErf, {b.div(x, std::numbers::sqrt2)});
  }
  // Exporters write the half first or last. ONNX Runtime does not recognise the latter behind a Mul.
  return b.mul(b.mul(x, 0.5), b.add(odd, 1));
}

Value in_32_bits_or_more(Builder& b, Value x) { return bit_width(x.dtype()) < 32 ? b.cast(x, DType::kF32) : x; }

// The second term puts back what rounding 1 + x lost.
Value log_of_one_plus(Builder& b, const Call& call, const Type& result) {
  const Value x = in_32_bits_or_more(b, call.input(0));
  const Value sum = b.add(x, 1);
  const Value lost = b.div(b.sub(x, b.sub(sum, 1)), sum);
  const Value correction = b.where(b.less(b.abs(x), 0.5), lost, 0);
  return b.cast(b.add(b.log(sum), correction), result.dtype);
}

// Near 0, exp(x) - 1 cancels, and tanh(x / 2) * (exp(x) + 1) does not.
Value exp_less_one(Builder& b, const Call& call, const Type& result) {
  const Value x = in_32_bits_or_more(b, call.input(0));
  const Value power = b.exp(x);
  const Value half_tanh = b.op(Op::kTanh, {b.mul(x, 0.5)});
  const Value near_zero = b.mul(half_tanh, b.add(power, 1));
  const Value far = b.sub(power, 1);
  return b.cast(b.where(b.greater(b.abs(x), 0.5), far, near_zero), result.dtype);
}

Value hard_swish(Builder& b, const Call& call, const Type&) {
  return b.mul(call.input(0), b.op(Op::kHardSigmoid, {call.input(0)}, {{"alpha", 1.0 / 6}, {"beta", 0.5}}));
}

Value mish(Builder& b, const Call& call, const Type&) {
  return b.mul(call.input(0), b.op(Op::kTanh, {b.op(Op::kSoftplus, {call.input(0)})}));
}

Value swish(Builder& b, const Call& call, const Type&) { return swish_by_sigmoid(b, call); }

Value normalization(Builder& b, const Call& call, const Type&) {
  if (call.outputs > 1) return {};
  const Value x = call.input(0);
  const int64_t axis = call.attrs.integer("axis", -1);
  const Attributes attrs = {{"axes", axis < 0 ? axis_range(axis, 0) : axis_range(axis, x.rank())},
                            {"centred", call.op == Op::kLayerNormalization},
                            {"epsilon", call.attrs.real("epsilon", 1e-5)}};
  const Value normal = normalization_by_means(b, {Op::kCoreNormalization, {x}, attrs});
  // Engines fuse the arithmetic only with its scale, so one of ones is written too.
  const Value typed = b.cast(normal, call.input(1).dtype());
  const bool keeps_ones = call.op == Op::kRMSNormalization && call.input(1).uniform() == 1.0;
  const Value scaled =
      keeps_ones ? b.opaque({Op::kMul, {typed, call.input(1)}}, {typed.type()})[0] : b.mul(typed, call.input(1));
  return call.optional_input(2) ? b.add(scaled, call.input(2)) : scaled;
}

Value float_modulo(Builder& b, const Call& call, const Type& result) {
  if (!is_float(result.dtype) || call.attrs.flag("fmod")) return {};
  const Value y = call.input(1);
  const Value rest = b.op(Op::kMod, {call.input(0), y}, {{"fmod", 1}});
  const Value wrong_side = b.logical_and(b.not_equal(rest, 0), b.logical_xor(b.less(rest, 0), b.less(y, 0)));
  return b.where(wrong_side, b.add(rest, y), rest);
}

Legalised split_sizes(Builder& b, const Call& call, const Type&, const Goal& goal) {
  const Value x = call.input(0);
  const Value given = call.optional_input(1);
  if (goal.opset >= (given ? 13 : 18) || (given && given.constant())) return std::nullopt;
  const int64_t axis = call.attrs.integer("axis", 0);
  if (!given && (!x.has_rank() || exact_div(x.dim(axis), static_cast<int64_t>(call.outputs)))) return std::nullopt;
  Dims sizes = given ? b.sizes(given) : Dims();
  for (const Type& part : given ? Types() : infer_types(call)) {
    sizes.push_back((*part.shape)[normalize_axis(axis, x.rank())]);
  }
  if (goal.opset >= 13 || static_values(sizes)) return b.split(x, axis, sizes);
  Values parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(b.slice_axis(x, axis, start, start + size));
    start = start + size;
  }
  return parts;
}

Value pad_some_axes(Builder& b, const Call& call, const Type&) {
  if (!call.optional_input(3)) return {};
  if (varies(call.input(3))) refuse_below_opset(18);
  return pad_all_axes(b, call);
}

}  // namespace

Value swish_by_sigmoid(Builder& b, const Call& call) {
  return b.mul(call.input(0), b.op(Op::kSigmoid, {b.mul(call.input(0), call.attrs.real("alpha", 1))}));
}

Value pad_all_axes(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const Ints axes = call.input(3).constant()->ints();
  const Dims given = b.integers(call.input(1));
  Dims pads(2 * x.rank(), 0);
  for (size_t i = 0; i < given.size(); ++i) {
    pads[normalize_axis(axes[i % axes.size()], x.rank()) + (i < axes.size() ? 0 : x.rank())] = given[i];
  }
  return b.op(Op::kPad, {x, b.dims(pads), call.optional_input(2)}, call.attrs);
}

const LegaliseRules& older_opset_rules() {
  static const LegaliseRules rules = {
      {Op::kBitCast, before<26, bit_cast>},
      {Op::kExpm1, before<29, exp_less_one>},
      {Op::kGelu, before<20, gelu>},
      {Op::kGreaterOrEqual, before<12, compare_or_equal>},
      {Op::kHardSwish, before<14, hard_swish>},
      {Op::kHardmax, before<13, softmax_family>},
      {Op::kLayerNormalization, before<17, normalization>},
      {Op::kLessOrEqual, before<12, compare_or_equal>},
      {Op::kLog1p, before<29, log_of_one_plus>},
      {Op::kLogSoftmax, before<13, softmax_family>},
      {Op::kMish, before<18, mish>},
      {Op::kMod, before<28, float_modulo>},
      {Op::kPad, before<18, pad_some_axes>},
      {Op::kPow, before<12, power>},
      {Op::kRMSNormalization, before<23, normalization>},
      {Op::kReshape, before<14, reshape_with_zeros>},
      {Op::kShape, before<15, shape_range>},
      {Op::kSoftmax, before<13, softmax_family>},
      {Op::kSplit, split_sizes},
      {Op::kSwish, before<24, swish>},
      {Op::kTrilu, before<14, triangle>},
  };
  return rules;
}

bool has_older_equivalent(Op op) {
  return std::ranges::any_of(older_opset_rules(), [&](const auto& rule) { return op == rule.first; });
}

}  // namespace tensorferry
