#include "passes/optimise/shared_tables.h"

#include <unordered_map>

#include "ops/rebuild.h"
#include "ops/region_edges.h"

namespace tensorferry {
namespace {

using Lookups = std::vector<Node*>;

// Merging takes a few nodes for each look-up, which a small table is not worth.
bool reads_large_table(const Node& node) {
  constexpr size_t kFewestKeys = 256;
  const Attributes& attrs = node.attrs;
  return node.op == Op::kLabelEncoder &&
         (attrs.has("keys_strings") ? attrs.texts("keys_strings").size() : attrs.ints("keys_int64s", {}).size()) >=
             kFewestKeys;
}

// A row has the look-ups in one table that follow as many earlier ones. The nodes are reordered so that the keys of
// a whole row come before its first look-up.
void line_up(Graph& graph, std::vector<Lookups>& rows) {
  // Even stages hold what is computed between two odd ones, which hold look-ups.
  std::unordered_map<const Node*, int64_t> stages;
  std::vector<Node*> nodes = graph.nodes();
  std::unordered_multimap<size_t, size_t> rows_by_hash;
  std::vector<Lookups> own;
  for (Node* node : nodes) {
    for (Graph* region : node->regions()) line_up(*region, rows);
    int64_t stage = 0;
    for (const Value x : values_read_by(*node)) {
      if (x.producer() && x.graph() == &graph) stage = std::max(stage, (stages.at(x.producer()) + 1) / 2 * 2);
    }
    stages[node] = stage + (reads_large_table(*node) ? 1 : 0);
    if (!reads_large_table(*node)) continue;
    const size_t hash = node->attrs.hash() + stage;
    const auto [first, last] = rows_by_hash.equal_range(hash);
    const auto row = std::find_if(first, last, [&](const auto& entry) {
      const Node* other = own[entry.second][0];
      return stages.at(other) == stage + 1 && other->attrs == node->attrs;
    });
    if (row == last) {
      rows_by_hash.emplace(hash, own.size());
      own.push_back({node});
    } else {
      own[row->second].push_back(node);
    }
  }
  std::erase_if(own, [](const Lookups& row) { return row.size() == 1; });
  if (own.empty()) return;
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) { return stages.at(node); });
  for (Node* node : nodes) graph.move_before(*node, graph.terminator());
  rows.insert(rows.end(), own.begin(), own.end());
}

Values looked_up_at_once(Rebuilder& rebuilder, const Lookups& row) {
  Builder& b = rebuilder.builder();
  Values keys, flat;
  Dims sizes;
  for (const Node* lookup : row) {
    keys.push_back(rebuilder.mapped(lookup->input(0)));
    flat.push_back(b.reshape(keys.back(), {-1}));
    sizes.push_back(flat.back().dim(0));
  }
  const Value all = b.concat(flat, 0);
  Values found = b.split(b.assume(b.op(Op::kLabelEncoder, {all}, row[0]->attrs), all.shape()), 0, sizes);
  for (size_t i = 0; i < row.size(); ++i)
    found[i] = keys[i].has_rank() ? b.reshape(found[i], keys[i].shape()) : b.reshape_to(found[i], b.shape_of(keys[i]));
  return found;
}

}  // namespace

void merge_lookups(Model& model) {
  if (count_nodes(model.main(), Op::kLabelEncoder) < 2) return;
  std::vector<Lookups> rows;
  line_up(model.main(), rows);
  if (rows.empty()) return;
  std::unordered_map<const Node*, std::pair<size_t, size_t>> places;
  for (size_t row = 0; row < rows.size(); ++row) {
    for (size_t i = 0; i < rows[row].size(); ++i) places[rows[row][i]] = {row, i};
  }
  std::vector<Values> results(rows.size());
  model = rebuild(model, [&](Rebuilder& rebuilder, const Node& node, const Values&) -> std::optional<Values> {
    const auto place = places.find(&node);
    if (place == places.end()) return std::nullopt;
    const auto [row, i] = place->second;
    if (i == 0) results[row] = looked_up_at_once(rebuilder, rows[row]);
    return Values{results[row].at(i)};
  });
}

}  // namespace tensorferry
