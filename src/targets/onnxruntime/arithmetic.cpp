// Arithmetic that ONNX Runtime computes otherwise than the sources.
#include <cmath>

#include "ops/exact.h"
#include "ops/infer.h"
#include "recipes/scans.h"
#include "recipes/windows.h"
#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

// Its Sign for floats of 16 bits turns NaN into 0.
Legalised sign(Builder& b, const Call& call, const Type& result, const Goal&) {
  if (!is_float(result.dtype) || bit_width(result.dtype) != 16) return std::nullopt;
  return Values{b.cast(b.op(Op::kSign, {b.cast(call.input(0), DType::kF32)}), result.dtype)};
}

// It takes an exponent only of the types that it takes as a base.
Legalised exponent_type(Builder& b, const Call& call, const Type&, const Goal& goal) {
  const Value exponent = call.input(1);
  if (exponent.dtype() == call.input(0).dtype() || has_kernel(call.op, exponent.dtype(), goal)) return std::nullopt;
  return Values{b.pow(call.input(0), b.cast(exponent, is_float(exponent.dtype()) ? DType::kF32 : DType::kI64))};
}

// The mean of nothing is NaN in every framework. ONNX leaves it open, and ONNX Runtime gives 0. If an axis that is
// kept makes the input empty, the mean is empty too.
Legalised mean_of_nothing(Builder& b, const Call& call, const Node& node, Corners& corners) {
  const Value old = node.input(0);
  if (node.attrs.has(kLeftOpen) || !is_float(old.dtype())) return std::nullopt;
  if (old.has_rank()) {
    const Dims sizes = pick(old.shape(), reduced_axes(call_of(node)).value_or(axis_range(0, old.rank())));
    if (std::ranges::none_of(sizes, [&](const Dim& size) { return corners.may_be_zero(size); })) return std::nullopt;
  }
  const Value mean = b.emit(call)[0];
  const Value x = call.input(0);
  const bool is_static = x.has_rank() && product(x.shape()).is_static();
  const Value count = is_static ? b.op(Op::kSize, {x}) : b.opaque({Op::kSize, {x}}, {Type::of_rank(DType::kI64, 0)})[0];
  return Values{b.where(b.cast(count, DType::kBool), mean, NAN)};
}

// It raises integers through float64, which neither wraps around nor holds 64 bits.
Values power_by_squaring(Builder& b, const Call& call) {
  Value x = call.input(0);
  const Value y = call.input(1);
  if (const auto known = y.uniform(); known && *known >= 1 && *known < 256 && y.rank() == 0) {
    Value result;
    for (auto rest = static_cast<int64_t>(*known); rest > 0; rest /= 2, x = b.mul(x, x)) {
      if (rest % 2 == 1) result = result ? b.mul(result, x) : x;
    }
    return {result};
  }
  const Value ones = b.full_like(b.add(x, y), 1);
  return {b.loop(b.dim(bit_width(x.dtype())), {}, {ones, x, y}, [&](Value, const Values& state) {
    const Value product = b.where(b.equal(b.mod(state[2], 2), 1), b.mul(state[0], state[1]), state[0]);
    return LoopStep{{}, {product, b.mul(state[1], state[1]), b.div(state[2], 2)}};
  })[0]};
}

// It takes the integer fmod through float64, which drops the low bits of an int64.
Values remainder_by_division(Builder& b, const Call& call) {
  return {b.sub(call.input(0), b.mul(b.div(call.input(0), call.input(1)), call.input(1)))};
}

// It adds the step again and again, so that errors in floats grow.
Values range_without_sums(Builder& b, const Call& call) {
  return {range_by_multiplying(b, call.input(0), call.input(1), call.input(2))};
}

bool has_odd_coefficients(const Node& lrn) {
  const bool are_positive = lrn.attrs.real("alpha", 1) > 0 && lrn.attrs.real("beta", 1) > 0;
  return !are_positive && lrn.attrs.integer("size") % 2 == 1;
}

// Its LRN takes only positive coefficients.
Values response_by_sums(Builder& b, const Call& call) {
  const int64_t rank = call.input(0).rank();
  const int64_t size = call.attrs.integer("size");
  const Value x = b.transpose(call.input(0), to_channels_last(rank));
  const Value sums = sums_of_neighbours(b, b.mul(x, x), size / 2);
  const double weight = call.attrs.real("alpha", 1e-4) / static_cast<double>(size);
  const Value response = b.add(b.mul(sums, weight), call.attrs.real("bias", 1));
  return {b.transpose(b.mul(x, b.pow(response, -call.attrs.real("beta", 0.75))), to_channels_first(rank))};
}

// It leaves out beta when the inner size is 0.
Legalised bias_after_product(Builder& b, const Call& call, const Type&, const Goal&) {
  if (!call.optional_input(2) || call.attrs.real("beta", 1) == 1) return std::nullopt;
  const auto has_terms = [](Value x, int64_t axis) { return x.has_rank() && provably_less_equal(1, x.dim(axis)); };
  if (has_terms(call.input(0), call.attrs.flag("transA") ? 0 : 1) ||
      has_terms(call.input(1), call.attrs.flag("transB") ? 1 : 0))
    return std::nullopt;
  Attributes attrs = call.attrs;
  attrs.erase("beta");
  const Value product = b.op(attrs.empty() ? Op::kMatMul : Op::kGemm, sublist(call.inputs, 0, 2), attrs);
  return Values{b.add(product, b.mul(call.input(2), call.attrs.real("beta")))};
}

}  // namespace

Faults arithmetic_faults() {
  return {
      {"Sign of 16 bits", kShown, {Op::kSign}, sign},
      {"types of exponents", kShown, {Op::kPow}, exponent_type},
      {"mean of nothing", kShown, {Op::kReduceMean}, mean_of_nothing},
      {"integer Pow", kShown, {Op::kPow}, BeforeOptimising{is_marked_exact, power_by_squaring}},
      {"integer fmod", shown_in("1.26"), {Op::kMod}, BeforeOptimising{is_marked_exact, remainder_by_division}},
      {"Range drifts", kShown, {Op::kRange}, BeforeOptimising{is_marked_exact, range_without_sums}},
      {"coefficients of LRN", kShown, {Op::kLRN}, BeforeOptimising{has_odd_coefficients, response_by_sums}},
      {"beta of an empty Gemm", shown_in("1.26"), {Op::kGemm}, bias_after_product},
  };
}

}  // namespace tensorferry::onnxruntime
