// Keras's .keras and HDF5 files. convert/formats.cpp says what `locate` and `read` do.
#pragma once

#include "ir/model.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry::keras {

std::optional<std::string> locate_model(const std::string& path, const Bytes& content);
Model read_model(const std::string& file, const Options& options);

}  // namespace tensorferry::keras
