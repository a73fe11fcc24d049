#pragma once

#include <set>
#include <string>
#include <vector>

#include "support/os/mapping.h"

namespace tensorferry {

/// The files of the model that is being converted: those that this thread maps or names as parts while the object
/// lives, and no later one does. No output may be one of them, and none may change before the output is complete.
class SourceFiles {
 public:
  SourceFiles();
  SourceFiles(const SourceFiles&) = delete;
  SourceFiles& operator=(const SourceFiles&) = delete;
  ~SourceFiles();

  static void add_mapped(const std::string& path, const os::Mapping& mapping);
  /// A file, or all in a folder, that belongs to the model although it may not be read. It need not exist.
  static void add_part(const std::filesystem::path& path);
  /// Lets an output at exactly this path take the model's place.
  static void allow_replacing(const std::filesystem::path& model);

  bool contains(const os::FileIdentity& file) const { return identities_.contains(file); }
  bool may_be_replaced_by(const std::filesystem::path& output) const;

  /// Fails if a file was written to since it was mapped.
  void check_unchanged() const;

  /// Runs `work`. If that fails after a file changed, the error is the change, of which anything else may follow.
  template <typename Work>
  auto blaming_changes(const Work& work) const {
    try {
      return work();
    } catch (const std::exception&) {
      check_unchanged();
      throw;
    }
  }

 private:
  struct Mapped {
    std::string path;
    os::FileStatus status;
    std::shared_ptr<const std::atomic<bool>> lost_pages;
  };

  SourceFiles* outer_;
  std::vector<Mapped> mapped_;
  std::set<os::FileIdentity> identities_;
  std::filesystem::path replaceable_;
};

}  // namespace tensorferry
