// What users are told of TensorFlow's operators, beside the lowerings.
#pragma once

#include "ops/lowering.h"

namespace tensorferry::tf {

/// The operators that the importer resolves, so that they need no lowering.
Strings structural_operators();
/// What is refused, or differs from TensorFlow; empty if nothing is known to.
std::string limits_of(std::string_view op);
/// Tells the user, once for the model, if this operator is a check that is left out.
void note_dropped_check(Model& model, std::string_view op);
/// For an operator that ONNX cannot express, a lowering that refuses it and says what to do instead; else null.
Lowering find_explanation(std::string_view op);

}  // namespace tensorferry::tf
