#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// A cheaper way to the results of a call, found from the call and its operands' producers alone. Rewrites that
/// depend on who else uses a value are in passes/.
std::optional<Values> simplify(Builder& b, const Call& call, const Types& results);

/// The constant that reshapes `from` to `to` without `allowzero`, even when a symbolic size is 0.
std::optional<Ints> constant_reshape_target(const Type& from, const Dims& to);

/// Keeps the time linear when each layer of a tall stack is read.
inline constexpr int64_t kMostLayers = 128;
/// Whether a Concat joins parts of size 1. Taking one out again is then free.
bool is_stack_of_layers(const Node& concat);
/// A stack along the first axis with one layer replaced, as such a Concat. The layer has that axis too.
Value with_layer(Builder& b, Value stack, int64_t index, Value layer);
/// The constant index along `axis`, if the call is a Gather or a Slice that takes just that.
std::optional<int64_t> layer_taken_by(const Call& call, int64_t axis);

}  // namespace tensorferry
