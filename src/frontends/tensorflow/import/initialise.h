#pragma once

#include "frontends/tensorflow/import/body.h"
#include "frontends/tensorflow/import/resources.h"
#include "frontends/tensorflow/meta_graph.h"

namespace tensorferry::tf {

/// Evaluates the graph's own restore and init operators, which is the one way to tell which saved tensor belongs to
/// which variable. `checkpoint` may be null. Vocabulary files are sought in `folder`.
SavedState initialise(const MetaGraph& meta, const Body& top, Checkpoint* checkpoint, const Member& folder);

}  // namespace tensorferry::tf
