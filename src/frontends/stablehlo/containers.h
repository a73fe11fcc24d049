// The three places where StableHLO is found: a portable artifact, a serialized jax.export.Exported, and TensorFlow's
// XlaCallModule.
#pragma once

#include "ir/model.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry::hlo {

std::optional<std::string> locate_artifact(const std::string& path, const Bytes& content);
Model read_artifact(const std::string& file, const Options& options);

std::optional<std::string> locate_exported(const std::string& path, const Bytes& content);
Model read_exported(const std::string& file, const Options& options);

/// Replaces each XlaCallModule node by the nodes of its module.
void expand_call_modules(Model& model);

}  // namespace tensorferry::hlo
