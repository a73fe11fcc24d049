#include "sinks/sink.h"

#include <filesystem>

#include "sinks/kinds.h"
#include "support/error.h"

namespace tensorferry {

namespace {

// What the file system denies is no bug of ours.
template <typename Work>
auto writing(const std::string& output, const Work& work) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    fail("cannot write {}: {}", quote(error.path1().empty() ? output : error.path1().string()), error.code().message());
  }
}

std::unique_ptr<Sink> open_sink_of_kind(const std::string& output, const SourceFiles& source) {
  if (is_standard_output(output)) return open_standard_output_sink(source);
  return lower_case(output).ends_with(".zip") ? open_zip_sink(output, source) : open_file_sink(output, source);
}

class ReportingSink : public Sink {
 public:
  ReportingSink(const std::string& output, const SourceFiles& source)
      : output_(output), sink_(writing(output, [&] { return open_sink_of_kind(output, source); })) {}

  void begin_whole_model(uint64_t size) override {
    writing(output_, [&] { sink_->begin_whole_model(size); });
  }
  void begin_data_file(uint64_t size, ModelForData model) override {
    writing(output_, [&] { sink_->begin_data_file(size, std::move(model)); });
  }
  void write_at(uint64_t offset, std::string_view bytes) const override { sink_->write_at(offset, bytes); }
  void commit(const Confirm& confirm) override {
    writing(output_, [&] { sink_->commit(confirm); });
  }

 private:
  std::string output_;
  std::unique_ptr<Sink> sink_;
};

}  // namespace

bool is_standard_output(const std::string& output) {
  if (output == "-") return true;
  std::error_code unreadable;
  if (!std::filesystem::is_symlink(output, unreadable)) return false;
  const auto target = os::status_of(output);
  const auto stream = os::status_of_standard_output();
  return target && stream && target->identity == stream->identity;
}

std::unique_ptr<Sink> open_sink(const std::string& output, const SourceFiles& source) {
  return std::make_unique<ReportingSink>(output, source);
}

}  // namespace tensorferry
