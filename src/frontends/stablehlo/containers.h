// The three places where StableHLO is found: a portable artifact, a serialized jax.export.Exported, and TensorFlow's
// XlaCallModule.
#pragma once

#include "containers/source.h"
#include "ir/model.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry::hlo {

std::optional<Member> locate_artifact(const Member& given, const Bytes& content);
Model read_artifact(const Member& file, const Options& options);

std::optional<Member> locate_exported(const Member& given, const Bytes& content);
Model read_exported(const Member& file, const Options& options);

/// Replaces each XlaCallModule node by the nodes of its module.
void expand_call_modules(Model& model, const Options& options);

}  // namespace tensorferry::hlo
