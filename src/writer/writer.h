#pragma once

#include "ir/model.h"
#include "sinks/sink.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry {

/// Checks a legalised model and fills the sink with it, streaming its weights. They go to a data file if the options
/// ask for that or the model would be too large for protobuf. The caller commits.
void write_onnx(const Model& model, int opset, Sink& sink, const Options& options);

}  // namespace tensorferry
