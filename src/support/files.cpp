#include "support/files.h"

#include <filesystem>

namespace tensorferry {

std::string folder_of(const std::string& path) {
  const std::filesystem::path parent = std::filesystem::path(path).parent_path();
  return parent.empty() ? "." : parent.string();
}

}  // namespace tensorferry
