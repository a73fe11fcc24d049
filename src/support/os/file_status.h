// This folder is the only code that includes an operating system's headers. Its interfaces are plain C++.
#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace tensorferry::os {

/// The same for all paths and links that lead to one file.
struct FileIdentity {
  uint64_t device = 0;
  uint64_t number = 0;

  auto operator<=>(const FileIdentity&) const = default;
};

struct FileStatus {
  FileIdentity identity;
  uint64_t size = 0;
  /// In nanoseconds.
  int64_t modified = 0;
  bool is_regular = false;

  bool operator==(const FileStatus&) const = default;
};

/// Follows links. Unset if there is no such file.
std::optional<FileStatus> status_of(const std::filesystem::path& path);
std::optional<FileStatus> status_of_standard_output();

}  // namespace tensorferry::os
