// Keras's .keras and HDF5 files. convert/formats.cpp says what `locate` and `read` do.
#pragma once

#include "containers/source.h"
#include "ir/model.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry::keras {

std::optional<Member> locate_model(const Member& given, const Bytes& content);
Model read_model(const Member& file, const Options& options);

}  // namespace tensorferry::keras
