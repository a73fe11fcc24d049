// Local rewrites. A rule matches, may decline with a reason, and only then builds.
#pragma once

#include <string>

#include "ops/builder.h"

namespace tensorferry {

/// What a rule returns: the values that replace the root's outputs, `{}` for no match, or `decline(reason)`.
struct Rewrite {
  Rewrite() = default;
  Rewrite(Value value) : replacement{value} {}
  Rewrite(Values values) : replacement(std::move(values)) {}

  /// A null entry stands for an output that is unused.
  Values replacement;
  std::string reason;
};

/// For a near miss that a user may want to hear of under --verbose.
Rewrite decline(std::string reason);

/// The same from deep inside a rule.
[[noreturn]] void decline_because(std::string reason);

struct RewriteRule {
  /// The operator of the pattern's last node.
  Op::Id root;
  std::string_view name;
  /// The builder stands in front of the root. What is Unknowable is no match, and any other refusal is a bug in the
  /// rule.
  Rewrite (*apply)(Builder&, const Node& root);
};
using RewriteRules = std::vector<RewriteRule>;
RewriteRules joined(std::initializer_list<RewriteRules> tables);

/// One sweep in the order of the nodes, so a rule sees what was rewritten before its root. Returns whether anything
/// changed.
bool apply_rewrites(Model& model, const RewriteRules& rules);

/// The producer of `value`, if it runs `op` and `value` has a single user in the same graph: then the producer goes
/// away with that user, and no work is done twice.
const Node* inner_node(Value value, Op op);

}  // namespace tensorferry
