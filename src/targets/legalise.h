// Makes a model valid at one opset, with only the element types that ONNX Runtime has kernels for.
#pragma once

#include <unordered_map>

#include "ops/builder.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry {

struct Target {
  int opset;
  /// Whether a refusal that asks for a later opset will get it.
  bool may_rise = false;
  Engine engine = Engine::kOnnxRuntime;
};

/// What cannot be expressed becomes core.Refused. The result is spelt for its opset, so no Builder may touch it.
Model legalise(const Model& model, const Target& target);

/// A rule builds an equivalent of a call from other operators, which are legalised in turn. It returns nothing if
/// the call may stay, and refuses if there is no equivalent.
using Legalised = std::optional<Values>;
using LegaliseRule = Legalised (*)(Builder&, const Call&, const Type& result, const Target&);
using LegaliseRules = std::unordered_multimap<Op::Id, LegaliseRule>;

/// ONNX Runtime has no kernel for the version of an operator that an opset brought.
class TooNew : public Refusal {
 public:
  TooNew(Op op, int opset)
      : Refusal(fmt::format("ONNX Runtime runs {} only up to opset {}", op.name(), opset - 1),
                fmt::format("pass --opset {}", opset - 1), opset - 1) {}
};

/// Whether an optional operand is given, and known only at run time.
inline bool varies(Value operand) { return operand && !operand.constant(); }

/// For operators, attributes and run-time operands that came with later opsets.
const LegaliseRules& older_opset_rules();
const LegaliseRules& run_time_operand_rules();
const LegaliseRules& cell_limit_rules();
/// For element types that ONNX Runtime has no kernel for, where a wider type does not serve.
const LegaliseRules& missing_kernel_rules();
const LegaliseRules& double_precision_rules();
/// For what ONNX Runtime gets wrong.
const LegaliseRules& runtime_fault_rules();
const LegaliseRules& quantization_rules();
const LegaliseRules& random_number_rules();
const LegaliseRules& scatter_rules();
const LegaliseRules& window_rules();

/// For a reduction whose axes vary: a branch for each axis, which applies `reduce` to it or not. The axes are kept.
Value along_named_axes(Builder& b, const Call& reduction, const std::function<Value(Value, int64_t axis)>& reduce);

/// Whether both the schema and ONNX Runtime take the operator's main element type.
bool has_kernel(Op op, DType dtype, const Target& target);
/// Computes in a wider type where that is exact.
Legalised widen_to_kernel(Builder& b, const Call& call, const Types& results, const Target& target);

/// Whether the versions of an operator from before an attribute mean what this value of it says.
bool older_opsets_imply(Op op, std::string_view attribute, const Attribute& value);

/// Turns constant operands into attributes where the opset has them so, and drops attributes that it lacks if they
/// have their default. Refuses a call that the opset's schema does not take.
Call respell(Call call, const Types& results, const Target& target);

}  // namespace tensorferry
