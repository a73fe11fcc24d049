#pragma once

#include "frontends/tensorflow/checkpoint/checkpoint.h"
#include "ir/model.h"
#include "tensorferry/tensorferry.h"

#include "frontends/tensorflow/meta_graph.h"

namespace tensorferry::tf {

/// The source model between the ends that `signature` and the options name. With neither, the ends are the
/// placeholders and the tensors that nothing consumes. `signature` and `checkpoint` may be null.
Model build_serving_model(const MetaGraph& meta, const SignatureDef* signature, Checkpoint* checkpoint,
                          const Member& folder, const Options& options);

}  // namespace tensorferry::tf
