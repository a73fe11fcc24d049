#include "passes/control_flow/unrolling.h"

#include "ops/operators.h"
#include "ops/rebuild.h"
#include "ops/value_facts.h"

namespace tensorferry {
namespace {

constexpr int64_t kMostTrips = 128;
// For the whole model, so that loops inside loops cannot multiply without end.
constexpr int64_t kMostAddedNodes = 100'000;

// Whether the value is a matrix that this trip takes from a stack of weights, perhaps cast, scaled or rearranged.
bool is_from_stack(Value value, const Graph& body, int depth = 6) {
  const Node* node = value.producer();
  if (depth == 0 || value.graph() != &body || !value.has_rank() || value.rank() < 2) return false;
  const Node* scan = !node && body.owner()->op == Op::kScan ? body.owner() : nullptr;
  if (scan)
    return std::ssize(scan->inputs()) - value.index() <= scan->attrs.integer("num_scan_inputs") &&
           scan->input(value.index()).constant();
  if (!node) return false;
  if (node->op.is(Op::kGather, Op::kSlice) && !body.defines(node->input(0)))
    return ValueFacts().is_fixed(value) &&
           std::ranges::any_of(node->inputs(), [&](Value x) { return x && body.defines(x); });
  const bool passes_on = moves_elements(node->op) || node->op.is(Op::kCast, Op::kDequantizeLinear, Op::kMul, Op::kSub);
  return passes_on && is_from_stack(node->input(0), body, depth - 1);
}

bool is_costly(const Node& loop) {
  if (loop.op == Op::kLoop && loop.optional_input(0) && loop.input(0).uniform() == 1.0) return true;
  const Graph& body = loop.region(0);
  return std::ranges::any_of(body.nodes(), [&](const Node* node) {
    if (!is_layer(node->op) || node->inputs().size() < 2) return false;
    const auto varies = [&](size_t i) { return body.defines(node->input(i)); };
    return varies(0) && varies(1) && (is_from_stack(node->input(0), body) || is_from_stack(node->input(1), body));
  });
}

bool is_loop(const Node& node) { return node.op.is(Op::kLoop, Op::kScan) && !node.regions().empty(); }

// Copies of such a node would all draw the same numbers.
bool has_seeded_draw(const Graph& body) {
  bool found = false;
  walk(body, [&](const Node& node) { found |= is_random(node.op) && node.attrs.has("seed"); });
  return found;
}

class Unroller {
 public:
  explicit Unroller(bool (*is_wanted)(const Node&)) : is_wanted_(is_wanted) {}

  std::optional<Values> operator()(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
    if (!is_loop(node) || !is_wanted_(node)) return std::nullopt;
    return node.op == Op::kLoop ? loop(rebuilder, node, inputs) : scan(rebuilder, node, inputs);
  }

 private:
  bool can_afford(double trips, const Graph& body) {
    if (trips < 1 || trips > kMostTrips || (trips > 1 && has_seeded_draw(body))) return false;
    added_nodes_ += static_cast<int64_t>(trips) * (count_nodes(body) + 1);
    return added_nodes_ <= kMostAddedNodes;
  }

  std::optional<Values> loop(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
    Builder& b = rebuilder.builder();
    const Graph& body = node.region(0);
    const double trips = inputs[0] ? inputs[0].uniform().value_or(0) : 0;
    const bool never_breaks =
        trips == 1 || body.results()[0] == body.arguments()[1] || body.results()[0].uniform() == 1.0;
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

  bool (*is_wanted_)(const Node&);
  int64_t added_nodes_ = 0;
};

}  // namespace

Model unroll_short_loops(const Model& model) { return rebuild(model, Unroller(is_loop)); }

void unroll_costly_loops(Model& model) {
  bool has_any = false;
  walk(model.main(), [&](const Node& node) { has_any = has_any || (is_loop(node) && is_costly(node)); });
  if (has_any) model = rebuild(model, Unroller(is_costly));
}

}  // namespace tensorferry
