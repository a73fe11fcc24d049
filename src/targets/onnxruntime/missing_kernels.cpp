// Operators that ONNX Runtime lacks in some version or form.
#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

template <int Opset>
Legalised only_before(Builder&, const Call& call, const Type&, const Goal& goal) {
  if (goal.opset >= Opset) throw TooNew(call.op, Opset);
  return std::nullopt;
}

Legalised bits_of_bool(Builder& b, const Call& call, const Type& result, const Goal&) {
  const bool has_bool = call.input(0).dtype() == DType::kBool || result.dtype == DType::kBool;
  return has_bool ? Legalised(Values{b.cast(call.input(0), result.dtype)}) : std::nullopt;
}

Legalised cast_of_float4(Builder&, const Call& call, const Type& result, const Goal&) {
  if (call.input(0).dtype() == DType::kF4E2M1 || result.dtype == DType::kF4E2M1)
    refuse("ONNX Runtime cannot run Cast on {}", name_of(DType::kF4E2M1));
  return std::nullopt;
}

// It has no kernel, and finds the standard's body only at the opset that brought the operator.
Legalised swish_without_body(Builder& b, const Call& call, const Type&, const Goal& goal) {
  constexpr int kOpsetWithBody = 24;
  return goal.opset == kOpsetWithBody ? std::nullopt : Legalised(Values{swish_by_sigmoid(b, call)});
}

// Its Attention gives other scores than the standard's, and takes no mask beside the lengths of the keys.
bool is_beyond_its_attention(const Node& node) {
  return node.outputs().size() > 3 || (node.optional_input(3) && node.optional_input(6));
}

}  // namespace

Faults missing_kernel_faults() {
  return {
      {"no kernel at opset 22", kShown, {Op::kGlobalLpPool, Op::kMaxRoiPool, Op::kRoiAlign}, only_before<22>},
      {"no optionals at opset 28",
       shown_in("1.32"),
       {Op::kOptional, Op::kOptionalGetElement, Op::kOptionalHasElement},
       only_before<28>},
      {"BitCast of bool", kShown, {Op::kBitCast}, bits_of_bool},
      {"Cast of float4", kShown, {Op::kCast}, cast_of_float4},
      {"Swish after opset 24", kShown, {Op::kSwish}, swish_without_body},
      {"scores of Attention", kShown, {Op::kAttention}, ByStandardBody{is_beyond_its_attention}},
  };
}

}  // namespace tensorferry::onnxruntime
