tensorferry_library(onnx PUBLIC tensorferry_containers tensorferry_recipes PRIVATE ONNX::onnx)
