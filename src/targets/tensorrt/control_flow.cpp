#include "ops/rebuild.h"
#include "targets/tensorrt/faults.h"

namespace tensorferry::tensorrt {
namespace {

// It takes a larger count for none.
constexpr int64_t kMostTrips = INT32_MAX - 1;

bool has_no_count(const Node& loop) {
  return !loop.optional_input(0) || loop.input(0).uniform() > static_cast<double>(kMostTrips);
}
bool has_scan_outputs(const Node& loop) { return loop.outputs().size() + 2 > loop.inputs().size(); }

// Without a count, its parser gives the body no trip number.
bool lacks_trip_number(const Node& loop) {
  return has_no_count(loop) && !has_scan_outputs(loop) && !loop.region(0).arguments()[0].uses().empty();
}

// Its scan outputs have a row for each trip that the count allows.
bool has_rows_too_many(const Node& loop) {
  const Value condition = loop.region(0).results()[0];
  const bool may_end_early = (condition != loop.region(0).arguments()[1] && condition.uniform() != 1.0) ||
                             (loop.optional_input(1) && loop.input(1).uniform() != 1.0);
  return has_scan_outputs(loop) && !has_no_count(loop) && may_end_early;
}

Values with_rows_counted(Rebuilder& rebuilder, const Node& loop, const Values& inputs) {
  Builder& b = rebuilder.builder();
  const int64_t count = std::ssize(inputs) - 2;
  const Values results = b.loop(
      inputs[0], inputs[1], concatenated({b.dim(0)}, sublist(inputs, 2)), [&](Value trip, const Values& carried) {
        const Values next = rebuilder.inline_region(
            loop.region(0), concatenated({trip, b.scalar(1, DType::kBool)}, sublist(carried, 1)));
        return LoopStep{next[0], concatenated({b.add(carried[0], 1)}, sublist(next, 1, count + 1)),
                        sublist(next, count + 1)};
      });
  Values cut = sublist(results, 1);
  for (size_t i = count; i < cut.size(); ++i)
    cut[i] = b.op(Op::kSlice, {cut[i], b.ints({0}), b.unsqueeze(results[0], {0}), b.ints({0})});
  return with_shapes_of(b, loop, cut);
}

// Both branches can run whatever the condition is, and give one shape.
bool is_mere_selection(const Node& branches) {
  bool is_plain = true;
  const auto has_own_sizes = [](Value y) {
    return y.type().is_tensor() && y.has_rank() && std::ranges::all_of(y.shape(), &Dim::is_global);
  };
  for (const Graph* region : branches.regions()) {
    walk(*region, [&](const Node& node) {
      is_plain &= node.op != Op::kLoop && std::ranges::all_of(node.outputs(), has_own_sizes);
    });
  }
  return is_plain && std::ranges::all_of(branches.outputs(), has_own_sizes);
}

Values as_selection(Rebuilder& rebuilder, const Node& branches, Value condition) {
  Builder& b = rebuilder.builder();
  Values results = rebuilder.inline_region(branches.region(0), {});
  const Values others = rebuilder.inline_region(branches.region(1), {});
  for (size_t i = 0; i < results.size(); ++i) results[i] = b.where(b.reshape(condition, {}), results[i], others[i]);
  return results;
}

}  // namespace

bool is_inner_branch_of_any_size(const Node& branches) {
  const Node* outer = branches.graph()->owner();
  const auto is_fixed = [](Value y) { return y.has_rank() && static_values(y.shape()); };
  return outer && outer->op == Op::kIf && !std::ranges::all_of(branches.outputs(), is_fixed);
}

bool scans_without_count(const Node& loop) { return has_scan_outputs(loop) && has_no_count(loop); }

Model with_simple_control_flow(Model model) {
  const auto is_affected = [](const Node& node) {
    if (node.op == Op::kIf) return is_inner_branch_of_any_size(node) && is_mere_selection(node);
    return node.op == Op::kLoop && (lacks_trip_number(node) || has_rows_too_many(node));
  };
  bool is_needed = false;
  walk(model.main(), [&](const Node& node) { is_needed = is_needed || is_affected(node); });
  if (!is_needed) return model;
  return rebuild(model, [&](Rebuilder& rebuilder, const Node& node, Values inputs) -> Legalised {
    if (!is_affected(node)) return std::nullopt;
    if (node.op == Op::kIf) return as_selection(rebuilder, node, inputs[0]);
    if (has_rows_too_many(node)) return with_rows_counted(rebuilder, node, inputs);
    inputs[0] = rebuilder.builder().dim(kMostTrips);
    return rebuilder.copy(node, inputs);
  });
}

Faults control_flow_faults() {
  return {
      {"branches inside branches", kShown, {Op::kIf}, CuredIn{"control-flow"}},
      {"trip number without a count", kShown, {Op::kLoop}, CuredIn{"control-flow"}},
      {"rows of trips that are not made", {Evidence::kDocuments, "10.1"}, {Op::kLoop}, CuredIn{"control-flow"}},
  };
}

}  // namespace tensorferry::tensorrt
