#include "sinks/kinds.h"
#include "support/error.h"
#include "support/os/process.h"
#include "support/os/staged_file.h"

namespace tensorferry {
namespace {

// The model gathers in a temporary file, since it is written out of order and may yet fail its checks.
class StandardOutputSink : public Sink {
 public:
  explicit StandardOutputSink(const std::filesystem::path& folder)
      : file_(folder, "a temporary file in " + quote(folder.string())) {}

  void begin_whole_model(uint64_t size) override {
    file_.reserve(size);
    size_ = size;
  }

  void begin_data_file(uint64_t, ModelForData) override {
    fail("its weights go to a second file, and standard output takes only one; name a file or a .zip with -o");
  }

  void write_at(uint64_t offset, std::string_view bytes) const override { file_.write_at(offset, bytes); }

  void commit(const Confirm& confirm) override {
    file_.read(0, size_, os::write_standard_output);
    confirm({size_});
  }

 private:
  os::StagedFile file_;
  uint64_t size_ = 0;
};

}  // namespace

std::unique_ptr<Sink> open_standard_output_sink(const SourceFiles& source) {
  const auto status = os::status_of_standard_output();
  if (!status) fail("cannot write to standard output: it is closed");
  if (os::is_terminal(stdout)) fail("cannot write to standard output: it is a terminal; redirect it");
  if (source.contains(status->identity)) fail("cannot write to standard output: it is a part of the source model");
  return std::make_unique<StandardOutputSink>(std::filesystem::temp_directory_path());
}

}  // namespace tensorferry
