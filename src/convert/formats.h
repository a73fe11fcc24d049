// The formats that can be read, and how a path is recognised as one of them.
#pragma once

#include "containers/source.h"
#include "ops/lowering.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry {

struct LocatedModel {
  std::string_view format;
  /// The file that the format's reader starts from.
  Member file;
};

/// Fails unless the file or folder at `path` is one model of a known format.
LocatedModel locate_model(const std::string& path);
/// Empty for a format that has none.
Strings list_signatures(const LocatedModel& model, const Options& options);

/// Reads the file or folder at `path` as a model of source operators.
Model read_model(const std::string& path, const Options& options);

/// The lowerings of every format.
const std::vector<Dialect>& all_dialects();

}  // namespace tensorferry
