#pragma once

#include "frontends/keras/layer.h"
#include "ir/model.h"

namespace tensorferry::keras {

/// The source graph, with nested models inlined and a node for each call of a layer. Values are named after layers.
Model build_graph(const Layer& model, Version version);

}  // namespace tensorferry::keras
