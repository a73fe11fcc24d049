#pragma once

#include "passes/rewrite.h"

namespace tensorferry::onnxruntime {

RewriteRules crop_spellings();
RewriteRules resize_spellings();

}  // namespace tensorferry::onnxruntime
