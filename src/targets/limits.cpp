#include <unordered_set>

#include "ops/operators.h"
#include "targets/limits.h"

namespace tensorferry {
namespace {

std::optional<Refusal> obstacle_in(const Node& node, const Target& target) {
  const auto lacks = [&](std::string_view what, std::string_view advice = {}) {
    return Refusal(fmt::format("{} cannot take {}", target.title, what), std::string(advice));
  };
  if (!target.has_containers && has_value(node, [](const Type& type) { return !type.is_tensor(); })) {
    return lacks("an optional, sequence or map that exists at run time");
  }
  if (!is_standard(node.op)) {
    const auto is_its_domain = [&](std::string_view domain) { return node.op.name().starts_with(domain); };
    return std::ranges::any_of(target.lacking_domains, is_its_domain) ? std::optional(lacks(node.op.name()))
                                                                      : std::nullopt;
  }
  if (!target.has_operator(node.op)) {
    const bool loops = node.op.is(Op::kLoop, Op::kScan);
    return loops ? lacks("a loop, and only a short one of known length is unrolled", kFixSizes) : lacks(node.op.name());
  }
  for (const Limit& limit : target.limits) {
    if ((limit.ops.empty() || contains(limit.ops, node.op.id())) && limit.is_passed_by(node)) {
      return lacks(limit.what, limit.advice);
    }
  }
  return std::nullopt;
}

}  // namespace

bool has_value(const Node& node, bool (*matches)(const Type&)) {
  const Values values = concatenated(node.inputs(), node.outputs());
  return std::any_of(values.begin(), values.end(), [&](Value x) { return x && matches(x.type()); });
}

void refuse_what_target_lacks(Model& legal, const Target& target) {
  // A constant output has no node, and must pass too.
  Graph& main = legal.main();
  for (size_t i = 0; i < main.results().size(); ++i) {
    const Value result = main.results()[i];
    if (!result.constant() || i >= legal.info.output_names.size()) continue;
    Node& copy =
        main.add_node(Op::kIdentity, {result}, {}, {result.type()}, make_origin(legal.info.output_names[i], "output"));
    if (obstacle_in(copy, target)) {
      main.terminator().set_input(i, copy.output());
    } else {
      main.erase(copy);
    }
  }
  // A rank that is unknown behind an obstacle is no second obstacle.
  std::unordered_set<const Node*> in_doubt;
  const auto is_in_doubt = [&](Value x) { return x && !x.has_rank() && in_doubt.contains(x.producer()); };
  walk(legal.main(), [&](Node& node) {
    if (node.op.is(Op::kRefused, Op::kBlocked) || std::ranges::any_of(node.inputs(), is_in_doubt)) {
      in_doubt.insert(&node);
    } else if (const auto refusal = obstacle_in(node, target)) {
      node.op = Op::kRefused;
      node.attrs = attributes_of(*refusal);
    }
  });
}

}  // namespace tensorferry
