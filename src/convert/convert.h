#pragma once

#include "tensorferry/tensorferry.h"

namespace tensorferry {

/// What the public interface throws for an internal error.
class FailedByBug : public ConversionError {
 public:
  using ConversionError::ConversionError;
};

/// What a user is told of an exception that ended the work. One that neither the input nor the system explains is a
/// bug.
std::string describe_failure(const std::exception& error);

/// As `convert`. `announce` runs when the output is in place, and if it throws, the earlier output is put back.
void convert_and_announce(const std::string& model, const std::string& output, const Options& options,
                          const std::function<void(const Report&)>& announce);

}  // namespace tensorferry
