// Makes a model valid at one opset, with only what the target has and computes rightly.
#pragma once

#include "targets/target.h"

namespace tensorferry {

/// What cannot be expressed becomes core.Refused. The result is spelt for its opset, so no Builder may touch it.
Model legalise(const Model& model, const Goal& goal);

/// Of several for one operator, the first that builds something counts.
using LegaliseRules = std::vector<std::pair<Op::Id, LegaliseRule>>;

/// `node` on other inputs, without kExact and kLeftOpen.
Call plain_call(const Node& node, const Values& inputs);
/// Hands what was known of a node's shapes on to what replaces it.
Values with_shapes_of(Builder& b, const Node& node, Values results);

/// Whether an optional operand is given, and known only at run time.
inline bool varies(Value operand) { return operand && !operand.constant(); }

/// For operators, attributes and run-time operands that came with later opsets.
const LegaliseRules& older_opset_rules();
const LegaliseRules& run_time_operand_rules();
const LegaliseRules& cell_limit_rules();
/// For element types that the target has no kernel for, where a wider type does not serve.
const LegaliseRules& missing_kernel_rules();
const LegaliseRules& double_precision_rules();
/// For both.
const LegaliseRules& quantization_rules();
const LegaliseRules& scatter_rules();
const LegaliseRules& window_rules();

/// Whether older_opset_rules has one for the operator.
bool has_older_equivalent(Op op);

Value swish_by_sigmoid(Builder& b, const Call& call);
/// A Pad with constant axes as one without.
Value pad_all_axes(Builder& b, const Call& call);
/// Whether a DFT takes all of its default axis, and is no inverse of a one-sided one.
bool is_whole_transform(const Call& call);
/// Such a DFT as matrix products.
Values fourier_by_matrix(Builder& b, const Call& call);
/// A ScatterND as a ScatterElements.
Values scatter_by_rows(Builder& b, const Call& scatter);
/// A ScatterElements with a reduction as one without, or as a selection.
Values scatter_without_combining(Builder& b, const Call& scatter);
/// The first that has its reduction.
int first_opset_of_scatter(const Attributes& attrs);
inline bool scatter_combines(const Attributes& attrs) { return attrs.text("reduction", "none") != "none"; }

/// For a reduction whose axes vary: a branch for each axis, which applies `reduce` to it or not. The axes are kept.
Value along_named_axes(Builder& b, const Call& reduction, const std::function<Value(Value, int64_t axis)>& reduce);

/// Whether both the schema and the target take the operator's main element type.
bool has_kernel(Op op, DType dtype, const Goal& goal);
/// Computes in a wider type where that is exact.
Legalised widen_to_kernel(Builder& b, const Call& call, const Types& results, const Goal& goal);

/// Whether the versions of an operator from before an attribute mean what this value of it says.
bool older_opsets_imply(Op op, std::string_view attribute, const Attribute& value);

/// Turns constant operands into attributes where the opset has them so, and drops attributes that it lacks if they
/// have their default. Refuses a call that the opset's schema does not take.
Call respell(Call call, const Types& results, int opset);

}  // namespace tensorferry
