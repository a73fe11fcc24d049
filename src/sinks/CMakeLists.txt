find_package(ZLIB REQUIRED)

tensorferry_library(sinks PUBLIC tensorferry_support PRIVATE ZLIB::ZLIB)
