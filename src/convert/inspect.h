#pragma once

#include <map>

#include "tensorferry/tensorferry.h"

namespace tensorferry {

struct Verdict {
  /// Set if the model converts.
  std::optional<int> opset;
  std::vector<Obstacle> obstacles;
};

struct Inspection {
  std::string format;
  std::string file;
  std::vector<std::string> signatures;
  /// The one that the rest describes.
  std::optional<std::string> signature;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Of the constants with more than one element, and the variables.
  int64_t weight_tensors = 0;
  uint64_t weight_elements = 0;
  uint64_t weight_bytes = 0;
  /// The source's operators that compute something, with their counts.
  std::map<std::string, int64_t> operators;
  /// For the target of the options, and for the newest release of each.
  Verdict verdict;
  std::vector<std::pair<std::string, Verdict>> targets;
};

/// Converts without writing. Throws only if the model cannot be read.
Inspection inspect(const std::string& model, Options options);

}  // namespace tensorferry
