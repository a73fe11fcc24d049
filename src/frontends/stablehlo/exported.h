// The FlatBuffer that jax.export.Exported.serialize() writes.
#pragma once

#include "ir/type.h"
#include "support/bytes.h"
#include "support/text.h"

namespace tensorferry::hlo {

struct Exported {
  Bytes artifact;
  Strings platforms;
  /// With the names of symbolic sizes.
  Types inputs;
  /// The positions of the inputs that the artifact takes; JAX drops the others.
  Ints used_inputs;
};

/// The format has no magic number, so this looks for that of the artifact inside.
bool is_exported(const Bytes& content);
Exported parse_exported(const Bytes& content);

/// Refuses a version that is too new. XlaCallModule has the same versions.
void check_calling_convention(int64_t version);

}  // namespace tensorferry::hlo
