// The calls that connect the layers of a functional model, in the spelling of any version of Keras.
#pragma once

#include "frontends/keras/layer.h"

namespace tensorferry::keras {

/// One output of one call of a layer.
struct Source {
  size_t layer;
  int64_t call;
  int64_t output;
};

/// `arguments` is {"args": [...], "kwargs": {...}}, where {"tensor": i} stands for `sources[i]`.
struct LayerUse {
  Json arguments;
  std::vector<Source> sources;
};

struct Wiring {
  /// For each child of the model.
  std::vector<std::vector<LayerUse>> uses;
  std::vector<Source> inputs, outputs;
};
Wiring read_wiring(const Layer& model, Version version);

/// The items of a list, or those of a dictionary in the order of their keys.
std::vector<const Json*> flattening_order(const Json& container);

Json tensor_reference(size_t index);
/// The indices of the tensors in an argument, in the order in which Keras flattens it.
Ints tensors_in(const Json& argument);

}  // namespace tensorferry::keras
