// What the ONNX importers of compilers take, which is less than ONNX Runtime does.
#pragma once

#include "ir/model.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry {

int newest_opset_of(Engine engine);
/// Whether it imports this operator of the default domain in some form.
bool engine_has_operator(Engine engine, Op op);

/// Turns each node of a legalised model that the engine cannot take into core.Refused.
void refuse_what_engine_lacks(Model& legal, Engine engine);

}  // namespace tensorferry
