#pragma once

#include <filesystem>
#include <memory>

namespace tensorferry::os {

class Descriptor;

/// Waits until no other process or thread holds the lock of this name. The file exists only while it is held, or
/// after its holder was killed. On a file system without locks, nothing is excluded.
class FileLock {
 public:
  explicit FileLock(std::filesystem::path path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  std::filesystem::path path_;
  std::unique_ptr<Descriptor> file_;
};

}  // namespace tensorferry::os
