#pragma once

#include "ir/model.h"

namespace tensorferry {

/// Throws InternalError if a value's type contradicts what inference gives for its node, or what a branch or a loop
/// hands over. It infers every node anew, so only tests and fuzzers run it after each pass.
void verify_types(const Model& model);

}  // namespace tensorferry
