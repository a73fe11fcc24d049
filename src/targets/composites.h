// How composites (ops/composites.h) are spelt for a target.
#pragma once

#include "targets/target.h"

namespace tensorferry {

/// The target's own spellings, then ONNX's operators where they mean the same, then the reference decompositions.
RewriteRules composite_spellings(const Target& target, int opset);

void expand_composites(Model& model, const Target& target, int opset);

}  // namespace tensorferry
