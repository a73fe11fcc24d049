// The operators that TF.js's converter fuses, and that TensorFlow's graphs otherwise lack.
#pragma once

#include "ops/lowering.h"

namespace tensorferry::tfjs {

/// Takes the name of a node "tf.NAME", and also finds TensorFlow's own operators.
Lowering find_lowering(std::string_view op);

}  // namespace tensorferry::tfjs
