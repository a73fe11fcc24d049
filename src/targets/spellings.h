#pragma once

#include "passes/rewrite.h"

namespace tensorferry {

/// What most engines run fastest: Gemm, global pools, and integers moved before they are dequantized.
RewriteRules usual_spellings();

}  // namespace tensorferry
