#include "frontends/tensorflow/checkpoint/steps.h"

#include <algorithm>
#include <filesystem>

#include "containers/wire.h"
#include "frontends/tensorflow/checkpoint/checkpoint.h"
#include "frontends/tensorflow/text_proto.h"
#include "ir/axes.h"
#include "support/files.h"

namespace tensorferry::tf {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kLatestPathField = 1;

// The checkpoints from before TensorFlow 0.12 are one file with the name of the prefix.
bool has_weights(const std::string& prefix) { return fs::exists(prefix + ".index") || fs::is_regular_file(prefix); }

// An absolute path is one on its author's machine, so only its end counts: what follows the folder's own name, or if
// the folder was renamed, the longest end that leads to weights.
std::string relative_step_path(std::string path, const std::string& folder) {
  std::replace(path.begin(), path.end(), '\\', '/');
  const Strings parts = split(path, '/');
  const bool is_absolute = parts.size() > 1 && (parts[0].empty() || parts[0].ends_with(':'));
  if (!is_absolute) return path;
  const auto tail_from = [&](size_t first) { return join(sublist(parts, first), "/"); };
  const auto own_name = std::find(parts.rbegin() + 1, parts.rend(), fs::canonical(folder).filename().string());
  if (own_name != parts.rend()) return tail_from(parts.rend() - own_name);
  constexpr size_t kMostFolders = 64;
  for (size_t first = parts.size() - std::min(parts.size() - 1, kMostFolders); first + 1 < parts.size(); ++first) {
    const bool stays_inside = !parts[first].empty() && !contains(sublist(parts, first), "..");
    if (stays_inside && has_weights(fs::path(folder) / tail_from(first))) return tail_from(first);
  }
  return parts.back();
}

// Saver.save appends "-STEP" to its prefix.
bool names_a_step(const std::string& prefix) {
  const size_t last = prefix.find_last_not_of("0123456789");
  return last != std::string::npos && last + 1 < prefix.size() && prefix[last] == '-';
}

}  // namespace

std::optional<std::string> find_step_list(const std::string& folder) {
  const std::string list = fs::path(folder) / "checkpoint";
  if (!fs::is_regular_file(list)) return std::nullopt;
  const Strings fields = {"model_checkpoint_path", "all_model_checkpoint_paths", "all_model_checkpoint_timestamps",
                          "last_preserved_timestamp"};
  return contains(fields, first_text_field(open_model_file(list).view())) ? std::optional(list) : std::nullopt;
}

std::string latest_step(const std::string& list) {
  return naming_file(list, [&] {
    const Bytes state = as_binary(open_model_file(list), MessageKind::kStepList);
    const std::string named = find_field(state.view(), kLatestPathField).text();
    if (named.empty()) fail("it has no model_checkpoint_path; name the .meta file of the step to convert");
    std::string prefix = path_inside(folder_of(list), relative_step_path(named, folder_of(list)));
    if (!has_weights(prefix)) {
      fail("it names the step {}, but {} is missing; restore that, or name the file to convert", quote(named),
           quote(prefix + ".index"));
    }
    return prefix;
  });
}

// A graph that was saved once serves the weights of every step. One whose own weights were lost takes no others.
std::string weights_of_graph(const std::string& meta_file) {
  std::string own = fs::path(meta_file).replace_extension();
  if (own == meta_file ? fs::exists(own + ".index") : has_weights(own)) return own;
  const auto list = find_step_list(folder_of(meta_file));
  if (!list || names_a_step(own) || !data_files_of(own).empty()) return own;
  const std::string latest = latest_step(*list);
  return fs::exists(latest + ".meta") ? own : latest;
}

}  // namespace tensorferry::tf
