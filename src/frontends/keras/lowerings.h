// Keras's layers and operations.
//
// A node "keras.CLASS" is one call of a layer. Its attributes are `version`, the JSON texts `config` and `call`, and
// `weights`, the roles of its last inputs. `call` is {"args": [...], "kwargs": {...}}, where {"tensor": i} stands for
// input i. If `masked` is set, its tensors are followed by a mask for each, and so are its outputs.
#pragma once

#include "ops/lowering.h"

namespace tensorferry::keras {

/// Null if the layer is not supported.
Lowering find_lowering(std::string_view name);

/// The output that stands for no mask.
inline Tensor no_mask() { return Tensor::from_strings({0}, {}); }

}  // namespace tensorferry::keras
