find_package(Flatbuffers CONFIG REQUIRED NAMES FlatBuffers Flatbuffers flatbuffers)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Snappy CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_library(ISAL_LIBRARY isal REQUIRED)

tensorferry_library(containers PUBLIC tensorferry_ir
  PRIVATE flatbuffers::flatbuffers nlohmann_json::nlohmann_json Snappy::snappy ZLIB::ZLIB ${ISAL_LIBRARY})
