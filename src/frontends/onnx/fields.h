// The numbers of the fields that we read in ONNX's protobuf messages, with a namespace for each message.
#pragma once

#include <cstdint>

namespace tensorferry::onnx_input::fields {

namespace model {
inline constexpr uint32_t kIrVersion = 1, kDomain = 4, kModelVersion = 5, kDocString = 6, kMainGraph = 7,
                          kOpsetImport = 8, kMetadata = 14, kTrainingInfo = 20, kFunction = 25;
}
namespace opset {
inline constexpr uint32_t kDomain = 1, kVersion = 2;
}
namespace graph {
inline constexpr uint32_t kNode = 1, kName = 2, kInitializer = 5, kDocString = 10, kInput = 11, kOutput = 12,
                          kValueInfo = 13, kSparseInitializer = 15, kMetadata = 16;
}
namespace function {
inline constexpr uint32_t kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpsets = 9, kDomain = 10, kDefault = 11,
                          kValueInfo = 12, kOverload = 13;
}
namespace node {
inline constexpr uint32_t kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8;
}
namespace attribute {
inline constexpr uint32_t kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6, kFloats = 7, kInts = 8,
                          kStrings = 9, kTensors = 10, kGraphs = 11, kType = 14, kTypes = 15, kKind = 20,
                          kReference = 21, kSparse = 22, kSparses = 23;
}
namespace value_info {
inline constexpr uint32_t kName = 1, kType = 2;
}
namespace tensor {
inline constexpr uint32_t kDims = 1, kDataType = 2, kFloatData = 4, kInt32Data = 5, kStringData = 6, kInt64Data = 7,
                          kName = 8, kRawData = 9, kDoubleData = 10, kUint64Data = 11, kExternalData = 13,
                          kDataLocation = 14;
}
namespace sparse_tensor {
inline constexpr uint32_t kValues = 1, kIndices = 2, kDims = 3;
}
namespace type {
inline constexpr uint32_t kTensor = 1, kSequence = 4, kMap = 5, kOpaque = 7, kSparse = 8, kOptional = 9;
}
namespace tensor_type {
inline constexpr uint32_t kDataType = 1, kShape = 2;
}
namespace sequence_type {
inline constexpr uint32_t kItem = 1;
}
namespace optional_type {
inline constexpr uint32_t kItem = 1;
}
namespace map_type {
inline constexpr uint32_t kKey = 1, kItem = 2;
}
namespace shape {
inline constexpr uint32_t kDims = 1;
}
namespace dim {
inline constexpr uint32_t kSize = 1, kName = 2;
}

}  // namespace tensorferry::onnx_input::fields
