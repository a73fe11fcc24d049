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

// Those with one reason and one advice are joined, with a list of their operators.
std::vector<Obstacle> by_cause(const std::vector<Obstacle>& obstacles) {
  std::vector<Obstacle> causes;
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (const Obstacle& obstacle : obstacles) {
    const auto [place, is_new] = places.try_emplace({obstacle.reason, obstacle.advice}, causes.size());
    if (is_new) {
      causes.push_back(obstacle);
    } else {
      Obstacle& cause = causes[place->second];
      cause.op += ", " + obstacle.op;
      cause.nodes = concatenated(std::move(cause.nodes), obstacle.nodes);
    }
  }
  return causes;
}

std::string names_within(const Strings& names, size_t room) {
  std::string text = quote(names[0]);
  for (size_t i = 1; i < names.size(); ++i) {
    const std::string next = ", " + quote(names[i]);
    if (text.size() + next.size() > room)
      return fmt::format("{}, and {} more that --json lists", text, names.size() - i);
    text += next;
  }
  return text;
}

}  // namespace

Obstacles find_obstacles(const Model& model) {
  Obstacles refused = collect(model, Op::kRefused);
  return refused.list.empty() ? collect(model, Op::kBlocked) : std::move(refused);
}

std::string describe(const std::string& source, const std::vector<Obstacle>& obstacles) {
  // With the reasons, this fills a screen.
  constexpr size_t kRoomForNames = 1400;
  const std::vector<Obstacle> causes = by_cause(obstacles);
  size_t count = 0;
  size_t wanted = 0;
  for (const Obstacle& cause : causes) {
    count += cause.nodes.size();
    wanted += quote_all(cause.nodes).size();
  }
  std::string details;
  for (const Obstacle& cause : causes) {
    const size_t room = wanted <= kRoomForNames ? wanted : kRoomForNames / causes.size();
    details += fmt::format("\n  {}: {}\n    at {}", printable(cause.op), printable(cause.reason),
                           names_within(cause.nodes, room));
    if (!cause.advice.empty()) details += "\n    try: " + printable(cause.advice);
  }
  return fmt::format("cannot convert {}: {} in the way{}", quote(source),
                     count == 1 ? "1 node stands" : fmt::format("{} nodes stand", count), details);
}

}  // namespace tensorferry
