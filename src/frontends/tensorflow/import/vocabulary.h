#pragma once

#include "ir/attributes.h"

namespace tensorferry::tf {

/// The keys and values that InitializeTableFromTextFile, with these attributes, reads from `text`.
std::pair<Tensor, Tensor> parse_vocabulary(std::string_view text, const Attributes& attrs, DType key, DType value);

}  // namespace tensorferry::tf
