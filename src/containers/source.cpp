#include "containers/source.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "containers/zip.h"
#include "support/files.h"
#include "support/source_files.h"

namespace tensorferry {

namespace fs = std::filesystem;

class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  virtual fs::file_type type_of(const std::string& path) const = 0;
  virtual Bytes read(const std::string& path) = 0;
  virtual Strings names_in(const std::string& folder, size_t most) const = 0;
  /// Without links and dots.
  virtual fs::path resolved(const std::string& path) const = 0;
  /// Fails if the source has another checksum for this content.
  virtual void check(const std::string& /*path*/, const Bytes& /*content*/) const {}
  virtual void protect(const std::string& /*path*/) const {}
};

namespace {

class FileSystem : public Source {
 public:
  fs::file_type type_of(const std::string& path) const override {
    std::error_code error;
    const fs::file_type type = fs::status(path, error).type();
    if (type != fs::file_type::not_found) require_readable(path, error);
    return type;
  }

  Bytes read(const std::string& path) override { return Bytes::map_file(path); }

  // A folder that cannot be listed may still let its files be opened, so it counts as empty.
  Strings names_in(const std::string& folder, size_t most) const override {
    Strings names;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end && names.size() < most;
         entry.increment(error)) {
      names.push_back(entry->path().filename().string());
    }
    return names;
  }

  fs::path resolved(const std::string& path) const override {
    std::error_code error;
    fs::path whole = fs::absolute(path, error);
    if (!error) whole = fs::weakly_canonical(whole, error);
    require_readable(path, error);
    return whole;
  }

  void protect(const std::string& path) const override { SourceFiles::add_part(path); }

 private:
  static void require_readable(const std::string& path, const std::error_code& error) {
    if (error) fail("cannot read {}: {}", quote(path), error.message());
  }
};

// The paths of its members start with the archive's own, as if that were a folder.
class ZipSource : public Source {
 public:
  explicit ZipSource(const Member& file) : root_(file.path()), archive_(file.open()) {}

  fs::file_type type_of(const std::string& path) const override {
    if (archive_.entries().contains(key_of(path))) return fs::file_type::regular;
    return names_in(path, 1).empty() ? fs::file_type::not_found : fs::file_type::directory;
  }

  Bytes read(const std::string& path) override {
    if (type_of(path) != fs::file_type::regular) fail("it has no member {}", quote(key_of(path)));
    return archive_.read(key_of(path));
  }

  Strings names_in(const std::string& folder, size_t most) const override {
    const std::string start = folder == root_ ? "" : key_of(folder) + "/";
    std::set<std::string> names;
    for (auto entry = archive_.entries().lower_bound(start);
         entry != archive_.entries().end() && entry->first.starts_with(start) && names.size() < most; ++entry) {
      const std::string name = entry->first.substr(start.size(), entry->first.find('/', start.size()) - start.size());
      if (!name.empty()) names.insert(name);
    }
    return {names.begin(), names.end()};
  }

  fs::path resolved(const std::string& path) const override { return fs::path(path).lexically_normal(); }

  void check(const std::string& path, const Bytes& content) const override {
    naming_file(root_, [&] { archive_.check(key_of(path), content); });
  }

 private:
  std::string key_of(const std::string& path) const {
    return fs::path(path).lexically_relative(root_).lexically_normal().generic_string();
  }

  std::string root_;
  ZipArchive archive_;
};

}  // namespace

Member Member::at_path(std::string path) {
  static const auto file_system = std::make_shared<FileSystem>();
  return {file_system, std::move(path)};
}

Member Member::as_archive() const { return {std::make_shared<ZipSource>(*this), path_}; }

std::string Member::name() const { return fs::path(path_).filename().string(); }
std::string Member::extension() const { return fs::path(path_).extension().string(); }
std::string Member::real_name() const { return source_->resolved(path_).filename().string(); }

bool Member::exists() const { return source_->type_of(path_) != fs::file_type::not_found; }
bool Member::is_file() const { return source_->type_of(path_) == fs::file_type::regular; }
bool Member::is_folder() const { return source_->type_of(path_) == fs::file_type::directory; }

Bytes Member::open() const {
  std::vector<std::function<void()>> checks;
  Bytes content = open(checks);
  for (const auto& check : checks) check();
  return content;
}

Bytes Member::open(std::vector<std::function<void()>>& checks) const {
  Bytes content = source_->read(path_);
  if (content.view().starts_with("version https://git-lfs.github.com/spec/"))
    fail("{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository", quote(path_));
  checks.emplace_back([*this, content] { source_->check(path_, content); });
  return content;
}

std::vector<Member> Member::list(size_t most) const {
  std::vector<Member> members;
  for (const std::string& name : source_->names_in(path_, most)) members.push_back(part(name));
  return members;
}

void Member::protect() const { source_->protect(path_); }

Member Member::folder() const { return {source_, folder_of(path_)}; }
Member Member::part(std::string_view relative) const { return {source_, (fs::path(path_) / relative).string()}; }
Member Member::without_extension() const { return {source_, fs::path(path_).replace_extension().string()}; }

Member Member::inside(std::string_view relative) const {
  const fs::path path(relative);
  const bool climbs = std::find(path.begin(), path.end(), "..") != path.end();
  if (path.empty() || path.has_root_path() || climbs || relative.find('\0') != std::string_view::npos)
    fail("it names the file {}, which is outside the model's folder", quote(relative));
  // A linked folder would let the model choose any file below the link's target.
  Member named = part(relative);
  const fs::path way = source_->resolved(named.folder().path_).lexically_relative(source_->resolved(path_));
  if (way.empty() || *way.begin() == "..")
    fail("it names the file {}, whose folder is a link that leads outside the model's folder", quote(relative));
  return named;
}

}  // namespace tensorferry
