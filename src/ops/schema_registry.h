// The ONNX library's schemas, each built when it is first asked for. The library's own registry builds all of them on
// first use, which takes several times as long as converting a small model.
#pragma once

#include <onnx/defs/schema.h>

namespace tensorferry {

const onnx::ISchemaRegistry& schema_registry();

}  // namespace tensorferry
