// The sinks that open_sink chooses from.
#pragma once

#include "sinks/sink.h"

namespace tensorferry {

std::unique_ptr<Sink> open_file_sink(const std::string& output, const SourceFiles& source);
std::unique_ptr<Sink> open_zip_sink(const std::string& output, const SourceFiles& source);
std::unique_ptr<Sink> open_standard_output_sink(const SourceFiles& source);

}  // namespace tensorferry
