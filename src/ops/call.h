#pragma once

#include <string_view>

#include "ir/graph.h"

namespace tensorferry {

/// An operator applied to values, before it is a node.
template <typename Name>
struct CallOf {
  Name op;
  Values inputs;
  Attributes attrs;
  size_t outputs = 1;

  /// Refuses the node if it has no such input.
  Value input(size_t index) const {
    if (!optional_input(index)) refuse("it lacks input {}", index);
    return inputs[index];
  }
  Value optional_input(size_t index) const { return index < inputs.size() ? inputs[index] : Value(); }
};

using Call = CallOf<Op>;
/// With the name that a source gives its operator.
using SourceCall = CallOf<std::string_view>;

inline Call call_of(const Node& node) { return {node.op, node.inputs(), node.attrs, node.outputs().size()}; }

}  // namespace tensorferry
