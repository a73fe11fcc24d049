#pragma once

#include "writer/model_message.h"

namespace tensorferry {

/// ONNX's full check, with strict shape inference. Only the rank of an input or output may be missing.
void check_message(ModelMessage message);

}  // namespace tensorferry
