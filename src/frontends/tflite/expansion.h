// Subgraphs are read anew for each call, so a small file can stand for a huge model.
#pragma once

#include "containers/flat_table.h"

namespace tensorferry::tflite {

/// Fails if the subgraph, with its calls inlined, nests too deeply or has too many nodes. Builds nothing.
void check_expansion(const FlatTable& model, int64_t subgraph);

}  // namespace tensorferry::tflite
