#include "sinks/sink.h"

#include "sinks/kinds.h"

namespace tensorferry {

std::unique_ptr<Sink> open_sink(const std::string& output, const SourceFiles& source) {
  if (output == kStandardOutput) return open_standard_output_sink(source);
  return lower_case(output).ends_with(".zip") ? open_zip_sink(output, source) : open_file_sink(output, source);
}

}  // namespace tensorferry
