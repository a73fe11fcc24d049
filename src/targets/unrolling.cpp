#include "ops/rebuild.h"
#include "targets/plain_tensors.h"

namespace tensorferry {
namespace {

constexpr int64_t kMostTrips = 64;
// For the whole model, so that loops inside loops cannot multiply without end.
constexpr int64_t kMostAddedNodes = 100'000;

class Unroller {
 public:
  std::optional<Values> operator()(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
    if (node.op == Op::kLoop) return loop(rebuilder, node, inputs);
    return node.op == Op::kScan ? scan(rebuilder, node, inputs) : std::nullopt;
  }

 private:
  bool can_afford(double trips, const Graph& body) {
    if (trips < 1 || trips > kMostTrips) return false;
    added_nodes_ += static_cast<int64_t>(trips) * (count_nodes(body) + 1);
    return added_nodes_ <= kMostAddedNodes;
  }

  std::optional<Values> loop(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
    Builder& b = rebuilder.builder();
    const Graph& body = node.region(0);
    const double trips = inputs[0] ? inputs[0].uniform().value_or(0) : 0;
    const bool never_breaks = body.results()[0] == body.arguments()[1] || body.results()[0].uniform() == 1.0;
    if (!never_breaks || (inputs[1] && inputs[1].uniform() != 1.0) || !can_afford(trips, body)) return std::nullopt;
    Values carried = sublist(inputs, 2);
    std::vector<Values> rows(node.outputs().size() - carried.size());
    for (int64_t trip = 0; trip < static_cast<int64_t>(trips); ++trip) {
      const Values counters = {b.dim(trip), b.scalar(1, DType::kBool)};
      collect(sublist(rebuilder.inline_region(body, concatenated(counters, carried)), 1), carried, rows);
    }
    for (const Values& scanned : rows) carried.push_back(b.stack(scanned, 0));
    return carried;
  }

  std::optional<Values> scan(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
    Builder& b = rebuilder.builder();
    const auto entry = [&](std::string_view name, size_t index) {
      const Ints list = node.attrs.ints(name, {});
      return index < list.size() ? list[index] : 0;
    };
    const int64_t count = node.attrs.integer("num_scan_inputs");
    const Values scanned = sublist(inputs, -count);
    const Dim trips = scanned[0].has_rank() ? scanned[0].dim(entry("scan_input_axes", 0)) : Dim::unknown();
    if (!trips.is_static() || !can_afford(static_cast<double>(trips.value()), node.region(0))) return std::nullopt;
    Values states = sublist(inputs, 0, -count);
    std::vector<Values> rows(node.outputs().size() - states.size());
    for (int64_t trip = 0; trip < trips.value(); ++trip) {
      Values arguments = states;
      for (size_t i = 0; i < scanned.size(); ++i) {
        const int64_t row = entry("scan_input_directions", i) ? trips.value() - 1 - trip : trip;
        arguments.push_back(b.gather(scanned[i], row, entry("scan_input_axes", i)));
      }
      collect(rebuilder.inline_region(node.region(0), arguments), states, rows);
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      if (entry("scan_output_directions", i)) std::reverse(rows[i].begin(), rows[i].end());
      states.push_back(b.stack(rows[i], entry("scan_output_axes", i)));
    }
    return states;
  }

  static void collect(const Values& results, Values& carried, std::vector<Values>& rows) {
    carried = sublist(results, 0, std::ssize(carried));
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(results[carried.size() + i]);
  }

  int64_t added_nodes_ = 0;
};

}  // namespace

Model unroll_short_loops(const Model& model) { return rebuild(model, Unroller()); }

}  // namespace tensorferry
