#pragma once

#include "containers/source.h"
#include "frontends/keras/listed_weights.h"

namespace tensorferry::tfjs {

/// The weights that a "weightsManifest" lists, as views of its shards in `folder`. Quantized ones are decoded as they
/// are read.
std::vector<keras::NamedWeight> read_manifest(const Json& manifest, const Member& folder);

}  // namespace tensorferry::tfjs
