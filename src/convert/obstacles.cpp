#include "convert/obstacles.h"

#include <set>

#include "ops/builder.h"

namespace tensorferry {
namespace {

std::string advice_on_ranks(const Model& model) {
  Strings specs;
  for (const Value input : model.main().arguments()) {
    if (input.type().is_tensor() && !input.has_rank()) specs.push_back(input.name() + "[-1,...]");
  }
  if (specs.empty()) return "give the tensor a rank in the source, for instance with tf.ensure_shape";
  return fmt::format("give each input's shape, with -1 for a size that varies: --inputs {}", quote(join(specs, ",")));
}

Obstacles collect(const Model& model, Op marker) {
  Obstacles obstacles;
  std::map<std::pair<std::string, std::string>, Obstacle> groups;
  std::set<std::tuple<std::string, std::string, std::string>> listed;
  walk(model.main(), [&](const Node& node) {
    if (node.op != marker) return;
    const Origin origin = node.origin ? *node.origin : Origin();
    const std::string& reason = node.attrs.text("reason");
    Obstacle& group = groups[{origin.op, reason}];
    if (group.nodes.empty()) {
      group = {
          origin.op, reason, node.attrs.flag("about_rank") ? advice_on_ranks(model) : node.attrs.text("advice"), {}};
    }
    if (listed.emplace(origin.op, reason, origin.name).second) group.nodes.push_back(origin.name);
    obstacles.needed_opset = std::max<int>(obstacles.needed_opset, node.attrs.integer("opset"));
  });
  for (auto& entry : groups) obstacles.list.push_back(std::move(entry.second));
  return obstacles;
}

}  // namespace

Obstacles find_obstacles(const Model& model) {
  Obstacles refused = collect(model, Op::kRefused);
  return refused.list.empty() ? collect(model, Op::kBlocked) : std::move(refused);
}

std::string describe(const std::string& source, const std::vector<Obstacle>& obstacles) {
  size_t count = 0;
  std::string details;
  for (const Obstacle& obstacle : obstacles) {
    count += obstacle.nodes.size();
    details += fmt::format("\n  {}: {}\n    at {}", printable(obstacle.op), printable(obstacle.reason),
                           quote_all(obstacle.nodes));
    if (!obstacle.advice.empty()) details += "\n    try: " + printable(obstacle.advice);
  }
  return fmt::format("cannot convert {}: {} in the way{}", quote(source),
                     count == 1 ? "1 node stands" : fmt::format("{} nodes stand", count), details);
}

}  // namespace tensorferry
