// Zip archives, and deflated data.
#pragma once

#include <map>

#include "support/bytes.h"

namespace tensorferry {

/// What the compressed parts of one file may inflate to in all. They are held in memory.
class InflationBudget {
 public:
  explicit InflationBudget(uint64_t file_size);
  /// Fails, with this advice, before the bytes are inflated.
  void charge(uint64_t bytes, std::string_view advice);

 private:
  uint64_t limit_;
  uint64_t spent_ = 0;
};

enum class Framing : uint8_t { kRaw, kZlib };
/// Fails unless the data gives exactly `size` bytes.
std::string inflated(std::string_view data, uint64_t size, Framing framing);

class ZipArchive {
 public:
  static bool has_signature(const Bytes& file);
  explicit ZipArchive(Bytes file);

  struct Entry {
    uint64_t flags, method, checksum, stored_size, size, header;
  };
  /// By path, with forward slashes.
  const std::map<std::string, Entry>& entries() const { return entries_; }
  /// A stored member is a view of the archive.
  Bytes read(const std::string& name);
  /// Fails unless `content` has the member's checksum.
  void check(const std::string& name, const Bytes& content) const;

 private:
  Bytes file_;
  InflationBudget budget_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tensorferry
