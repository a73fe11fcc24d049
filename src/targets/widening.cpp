// Operators on an element type that the target lacks for them, in a wider one.
#include "ops/schema.h"
#include "targets/legalise.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry {
namespace {

// Which other types give the same result.
enum class Exactness : uint8_t {
  /// A wider type of the same family.
  kWider,
  /// Also the 64-bit integer of the other sign, since the operator wraps around or only moves bits.
  kModular,
  /// Any type that holds the values, since the operator only compares and picks them.
  kOrdering,
};

Exactness exactness_of(Op op) {
  using enum Op::Id;
  if (op.is(kAdd, kSub, kMul, kNeg, kMatMul, kEinsum, kCumProd, kCumSum, kReduceProd, kReduceSum, kReduceSumSquare,
            kEqual, kNonZero, kPad, kSplitToSequence, kTrilu, kWhere)) {
    return Exactness::kModular;
  }
  const bool only_orders = op.is(kArgMax, kArgMin, kClip, kDepthToSpace, kMax, kMaxPool, kMin, kReduceMax, kReduceMin,
                                 kSpaceToDepth, kTopK, kUnique);
  return only_orders ? Exactness::kOrdering : Exactness::kWider;
}

size_t main_input(Op op) { return op == Op::kWhere ? 1 : 0; }

bool gives_same_result(DType wide, DType given, Exactness exactness) {
  if (exactness == Exactness::kModular && is_integer(given) && wide == DType::kI64) return true;
  return holds_exactly(wide, given) && (exactness == Exactness::kOrdering || is_float(wide) == is_float(given));
}

std::optional<DType> wider_type(Op op, DType given, const Goal& goal) {
  for (const DType wide : {DType::kU8, DType::kI32, DType::kU32, DType::kI64, DType::kU64, DType::kF32, DType::kF64}) {
    if (gives_same_result(wide, given, exactness_of(op)) && has_kernel(op, wide, goal)) {
      return wide;
    }
  }
  return std::nullopt;
}

// The extremum of no elements is the far end of the wider type's range, which a cast would wrap around.
Value within_range_of(Builder& b, const Call& call, Value result) {
  const Value x = call.input(0);
  if ((call.op != Op::kReduceMax && call.op != Op::kReduceMin) || !is_integer(x.dtype())) return result;
  if (x.type().provably_has_elements()) return result;
  return call.op == Op::kReduceMin ? b.min(result, highest_integer(x.dtype()))
                                   : b.max(result, lowest_integer(x.dtype()));
}

}  // namespace

bool has_kernel(Op op, DType dtype, const Goal& goal) {
  const Signature* signature = find_signature(op, goal.opset);
  if (!signature || !signature->input(main_input(op)).takes(Type::tensor(dtype)) || is_complex(dtype)) return false;
  const auto kernel = goal.target.kernels.find(op.id());
  const auto serves = [&](const auto& entry) { return entry.first == dtype && entry.second <= goal.opset; };
  return kernel == goal.target.kernels.end() || std::ranges::any_of(kernel->second, serves);
}

Legalised widen_to_kernel(Builder& b, const Call& call, const Types& results, const Goal& goal) {
  const Signature* signature = find_signature(call.op, goal.opset);
  const Value main = call.optional_input(main_input(call.op));
  if (!signature || !main || !main.type().is_tensor() || has_kernel(call.op, main.dtype(), goal)) return std::nullopt;
  const auto wide =
      call.op == Op::kCast || call.op == Op::kBitCast ? std::nullopt : wider_type(call.op, main.dtype(), goal);
  if (!wide) {
    for (int opset = goal.opset + 1; opset <= kNewestOpset; ++opset) {
      if (has_kernel(call.op, main.dtype(), {goal.target, opset})) refuse_below_opset(opset);
    }
    throw Refusal(fmt::format("{} cannot run {} on {}", goal.target.title, call.op.name(), name_of(main.dtype())),
                  main.dtype() == DType::kF64 ? "export the model in float32" : "");
  }
  // Floats of one type widen together, even where the schema lets them differ.
  const std::string& variable = signature->input(main_input(call.op)).variable;
  const auto follows = [&](const Signature::Parameter& parameter, DType dtype) {
    return dtype == main.dtype() && (parameter.variable == variable || is_float(dtype));
  };
  Call widened = call;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    Value& input = widened.inputs[i];
    if (input && follows(signature->input(i), input.dtype())) input = b.cast(input, *wide);
  }
  Values outputs = b.emit(widened);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = b.cast(within_range_of(b, call, outputs[i]), results[i].dtype);
  return outputs;
}

}  // namespace tensorferry
