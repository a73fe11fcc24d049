#include "passes/rewrite.h"

#include <unordered_map>

namespace tensorferry {
namespace {

// Erases a node and what only it used, so that later rules count users rightly.
void erase_if_unused(Node& start) {
  std::vector<Node*> pending = {&start};
  while (!pending.empty()) {
    Node& node = *pending.back();
    pending.pop_back();
    if (!node.graph() || !node.is_unused()) continue;
    for (const Value input : node.inputs()) {
      if (input && input.producer()) pending.push_back(input.producer());
    }
    node.graph()->erase(node);
  }
}

struct Declined {
  std::string reason;
};

class Driver {
 public:
  Driver(Model& model, const RewriteRules& rules) : builder_(model) {
    for (const RewriteRule& rule : rules) rules_[rule.root].push_back(&rule);
  }

  bool sweep(const Graph& graph) {
    bool changed = false;
    for (Node* node : graph.nodes()) {
      if (!node->graph()) continue;
      builder_.insert_before(node);
      for (Graph* region : node->regions()) builder_.within(*region, [&] { changed |= sweep(*region); });
      if (rewrite(*node)) {
        changed = true;
      } else {
        builder_.remember(*node);
      }
    }
    return changed;
  }

 private:
  bool rewrite(Node& root) {
    const auto candidates = rules_.find(root.op.id());
    if (candidates == rules_.end()) return false;
    builder_.origin = root.origin;
    for (const RewriteRule* rule : candidates->second) {
      const Node* const last_old = root.previous();
      const Rewrite result = attempt(*rule, root);
      for (size_t i = 0; i < result.replacement.size(); ++i) {
        const Value value = result.replacement[i];
        if (!value) continue;
        if (value.name().empty() && value.producer()) value.set_name(root.output(i).name());
        root.output(i).replace_all_uses_with(value);
      }
      // What the rule built and left unused would count as a user.
      for (Node* node = root.previous(); node != last_old;) {
        Node* const previous = node->previous();
        if (node->is_unused()) node->graph()->erase(*node);
        node = previous;
      }
      if (!result.replacement.empty()) {
        erase_if_unused(root);
        return true;
      }
      if (const auto& trace = builder_.model().info.trace; trace && !result.reason.empty()) {
        trace(fmt::format("{} declined at {}: {}", rule->name, place_of(root), result.reason));
      }
    }
    return false;
  }

  Rewrite attempt(const RewriteRule& rule, const Node& root) {
    try {
      return rule.apply(builder_, root);
    } catch (const Declined& declined) {
      return decline(declined.reason);
    } catch (const Unknowable&) {
      return {};
    } catch (const Refusal& refusal) {
      internal_error("the rule \"{}\" failed at {}: {}", rule.name, place_of(root), refusal.what());
    }
  }

  Builder builder_;
  std::unordered_map<Op::Id, std::vector<const RewriteRule*>> rules_;
};

}  // namespace

Rewrite decline(std::string reason) {
  Rewrite declined;
  declined.reason = std::move(reason);
  return declined;
}

void decline_because(std::string reason) { throw Declined{std::move(reason)}; }

RewriteRules joined(std::initializer_list<RewriteRules> tables) {
  RewriteRules rules;
  for (const RewriteRules& table : tables) rules.insert(rules.end(), table.begin(), table.end());
  return rules;
}

bool apply_rewrites(Model& model, const RewriteRules& rules) { return Driver(model, rules).sweep(model.main()); }

const Node* inner_node(Value value, Op op) {
  const Node* producer = value.produced_by(op);
  const Node* user = producer ? value.sole_user() : nullptr;
  return user && user->graph() == producer->graph() ? producer : nullptr;
}

}  // namespace tensorferry
