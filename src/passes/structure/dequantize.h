#pragma once

#include "ir/model.h"

namespace tensorferry {

/// For --dequantize: quantized constants become floats, and a QuantizeLinear that is undone at once becomes a clamp.
Model remove_quantization(const Model& model);

}  // namespace tensorferry
