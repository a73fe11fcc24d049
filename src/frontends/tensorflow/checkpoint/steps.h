// Which of the checkpoints in a folder is meant.
#pragma once

#include <optional>

#include "containers/source.h"

namespace tensorferry::tf {

/// The folder's file `checkpoint`, if it has one that starts as TensorFlow's list of steps does.
std::optional<Member> find_step_list(const Member& folder);

/// The prefix of the step that this list names as the latest. Fails if its weights are missing.
Member latest_step(const Member& list);

/// The prefix of the weights that belong to a graph's .meta file.
Member weights_of_graph(const Member& meta_file);

}  // namespace tensorferry::tf
