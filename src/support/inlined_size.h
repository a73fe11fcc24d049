// Calls are inlined, so a small file can stand for a huge model: functions that each call the next one twice would fill
// the memory long before building them reached a limit. So readers count first.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "support/error.h"
#include "support/limits.h"
#include "support/text.h"

namespace tensorferry {

/// Fails past the limits on nodes and nesting. `Function` identifies a function; each `count` adds one body's content.
template <typename Function>
class InlinedSize {
 public:
  void add_nodes(int64_t count) {
    nodes_ += count;
    if (nodes_ > limits::kNodes)
      throw LimitExceeded(fmt::format("with its calls inlined, it exceeds the limit of {} nodes", limits::kNodes));
  }

  template <typename Count>
  void add_region(const Count& count) {
    reach(++depth_);
    count();
    --depth_;
  }

  /// Runs `count` only for the first call of each function.
  template <typename Count>
  void add_call(const Function& function, std::string_view name, const Count& count) {
    const auto [entry, is_new] = extents_.try_emplace(function);
    Extent& extent = entry->second;
    if (!is_new) {
      if (!extent.is_complete) fail("its function {} calls itself, and ONNX has no recursion", quote(name));
      reach(depth_ + extent.depth);
      return add_nodes(extent.nodes);
    }
    const int64_t nodes_before = nodes_;
    const int64_t deepest_before = std::exchange(deepest_, depth_);
    add_region(count);
    extent = {nodes_ - nodes_before, deepest_ - depth_, true};
    reach(deepest_before);
  }

  bool is_inside(const Function& function) const {
    const auto entry = extents_.find(function);
    return entry != extents_.end() && !entry->second.is_complete;
  }

 private:
  struct Extent {
    int64_t nodes = 0;
    int64_t depth = 0;
    bool is_complete = false;
  };

  void reach(int64_t depth) {
    if (depth > limits::kNesting)
      throw LimitExceeded(fmt::format("its calls and regions nest deeper than the limit of {}", limits::kNesting));
    deepest_ = std::max(deepest_, depth);
  }

  std::unordered_map<Function, Extent> extents_;
  int64_t nodes_ = 0;
  int64_t depth_ = 0;
  int64_t deepest_ = 0;
};

}  // namespace tensorferry
