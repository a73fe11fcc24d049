// What a Value points to. Only graph.cpp and model.cpp need this.
#pragma once

#include "ir/graph.h"

namespace tensorferry {

struct ValueData {
  size_t id = 0;
  Type type;
  std::string name;
  std::unique_ptr<Strings> aliases;
  Node* producer = nullptr;
  Graph* argument_of = nullptr;
  size_t index = 0;
  std::vector<Use> uses;
  std::unique_ptr<const Tensor> constant;
  std::unique_ptr<const Dims> elements;
  bool blocked = false;
};

}  // namespace tensorferry
