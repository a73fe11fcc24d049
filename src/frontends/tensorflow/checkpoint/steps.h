// Which of the checkpoints in a folder is meant.
#pragma once

#include <optional>
#include <string>

namespace tensorferry::tf {

/// The folder's file `checkpoint`, if it has one that starts as TensorFlow's list of steps does.
std::optional<std::string> find_step_list(const std::string& folder);

/// The prefix of the step that this list names as the latest. Fails if its weights are missing.
std::string latest_step(const std::string& list);

/// The prefix of the weights that belong to a graph's .meta file.
std::string weights_of_graph(const std::string& meta_file);

}  // namespace tensorferry::tf
