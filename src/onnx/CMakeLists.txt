tensorferry_library(onnx PUBLIC tensorferry_ops tensorferry_sinks PRIVATE ONNX::onnx)
