// TFLite's FlatBuffer files. convert/formats.cpp says what `locate` and `read` do.
#pragma once

#include "ir/model.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry::tflite {

std::optional<std::string> locate_model(const std::string& path, const Bytes& content);
Model read_model(const std::string& file, const Options& options);
Strings list_signatures(const std::string& file, const Options& options);

}  // namespace tensorferry::tflite
