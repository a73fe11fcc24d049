#pragma once

#include "frontends/keras/listed_weights.h"

namespace tensorferry::tfjs {

/// The weights that a "weightsManifest" lists, as views of its shards in `folder`. Quantized ones are decoded as they
/// are read.
std::vector<keras::NamedWeight> read_manifest(const keras::Json& manifest, const std::string& folder);

}  // namespace tensorferry::tfjs
