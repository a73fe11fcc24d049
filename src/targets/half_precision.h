#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Stores float32 weights and computes in float16. The model's ends keep their types, and so does whatever may
/// leave float16's range.
Model to_half_precision(const Model& model);

}  // namespace tensorferry
