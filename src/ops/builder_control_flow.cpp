// Branches and loops.
#include "ops/builder.h"
#include "ops/builder_scope.h"
#include "ops/complex.h"
#include "support/limits.h"

namespace tensorferry {
namespace {

Type scalar_type(DType dtype) { return Type::of_rank(dtype, 0); }

// A size that a region brings forth means nothing outside it.
Type as_seen_outside(const Builder& b, Type type) {
  if (type.item) type.item = std::make_shared<const Type>(as_seen_outside(b, *type.item));
  if (!type.shape) return type;
  for (Dim& dim : *type.shape) {
    if (!b.can_compute({dim})) dim = Dim::unknown();
  }
  return type;
}

Value as_scalar(Builder& b, Value x, DType dtype) { return x ? b.reshape(b.cast(x, dtype), {}) : x; }

// Empties regions that found no owner, so that they leave no uses behind.
class RegionGuard {
 public:
  explicit RegionGuard(Graph& region) : region_(region) {}
  RegionGuard(const RegionGuard&) = delete;
  RegionGuard& operator=(const RegionGuard&) = delete;
  ~RegionGuard() {
    if (!region_.owner()) region_.clear();
  }

 private:
  Graph& region_;
};

// Widens each type to hold what a trip yields. Returns whether any changed.
bool widen(Types& carried, const Graph& body, const Builder& b) {
  bool changed = false;
  for (size_t i = 0; i < carried.size(); ++i) {
    const Value result = body.results()[i + 1];
    if (!result.type().is_defined() || (result.is_blocked() && !result.has_rank())) continue;
    Type joined = join(carried[i], as_seen_outside(b, result.type()));
    changed |= !identical(joined, carried[i]);
    carried[i] = std::move(joined);
  }
  return changed;
}

}  // namespace

Graph& Builder::region(const Types& arguments, const std::function<Values(const Values&)>& body) {
  Graph& graph = model_->new_region();
  const OriginPtr outer_origin = origin;
  try {
    within(graph, [&] {
      for (const Type& type : arguments) add_argument(type);
      graph.set_results(body(graph.arguments()));
    });
  } catch (...) {
    graph.clear();
    throw;
  }
  origin = outer_origin;
  return graph;
}

Values Builder::if_else(Value condition, const Branch& then_branch, const Branch& else_branch) {
  if (const auto known = condition.uniform()) return *known != 0 ? then_branch() : else_branch();
  RealValues real;
  Graph& yes = region({}, [&](const Values&) { return real.split(*this, then_branch()); });
  const RegionGuard yes_guard(yes);
  Graph& no = region({}, [&](const Values&) { return real.split(*this, else_branch()); });
  const RegionGuard no_guard(no);
  if (yes.results().size() != no.results().size()) refuse("its branches differ in their number of results");

  Types types;
  for (size_t i = 0; i < yes.results().size(); ++i) {
    types.push_back(as_seen_outside(*this, join(yes.results()[i].type(), no.results()[i].type())));
  }
  Values results = opaque({Op::kIf, {condition}, {}, types.size()}, types, {&yes, &no});
  for (size_t i = 0; i < results.size(); ++i) {
    if (yes.results()[i] == no.results()[i]) results[i] = yes.results()[i];
  }
  return real.join(*this, results);
}

Values Builder::switch_case(Value index, const std::vector<Branch>& branches) {
  if (branches.empty()) refuse("it has no branch");
  // By halves, so that many branches do not nest deeply.
  const std::function<Values(int64_t, int64_t)> among = [&](int64_t first, int64_t last) {
    if (last - first == 1) return branches[first]();
    const int64_t middle = (first + last) / 2;
    return if_else(
        less(index, middle), [&] { return among(first, middle); }, [&] { return among(middle, last); });
  };
  const int64_t last = std::ssize(branches) - 1;
  if (last == 0) return branches[0]();
  const Value in_range = last == 1 ? equal(index, 0) : logical_and(greater(index, -1), less(index, last));
  return if_else(
      in_range, [&] { return among(0, last); }, branches.back());
}

Values Builder::loop(Value trip_count, Value condition, const Values& first_values, const LoopBody& body) {
  RealValues real_carried;
  RealValues real_results;
  const Values initial = real_carried.split(*this, first_values);
  trip_count = as_scalar(*this, trip_count, DType::kI64);
  condition = as_scalar(*this, condition, DType::kBool);
  Types carried = types_of(initial);
  const auto build_body = [&](const Values& arguments) {
    const Values current = sublist(arguments, 2);
    for (size_t i = 0; i < initial.size(); ++i) {
      if (initial[i].is_blocked()) current[i].set_blocked();
    }
    const LoopStep step = body(arguments[0], real_carried.join(*this, current));
    if (step.carried.size() != first_values.size()) refuse("its body does not return each carried value");
    const Value keep_going = step.keep_going ? as_scalar(*this, step.keep_going, DType::kBool) : arguments[1];
    return concatenated({keep_going}, real_results.split(*this, concatenated(step.carried, step.scans)));
  };
  int64_t& bodies_built = scopes_.front()->loop_bodies;
  if (scopes_.size() == 1) bodies_built = 0;
  // Types only ever widen, so this ends. Each level of nesting may double the work.
  while (true) {
    if (++bodies_built > limits::kLoopBodies) {
      throw LimitExceeded(
          fmt::format("a nest of loops expands to more than the limit of {} bodies", limits::kLoopBodies));
    }
    Graph& graph = region(concatenated({scalar_type(DType::kI64), scalar_type(DType::kBool)}, carried), build_body);
    const RegionGuard guard(graph);
    if (widen(carried, graph, *this)) continue;

    const Value keep_going = graph.results()[0];
    const bool counted = trip_count && (!condition || condition.uniform() == 1.0) &&
                         (keep_going == graph.arguments()[1] || keep_going.uniform() == 1.0);
    const auto count = counted ? trip_count.elements() : std::nullopt;
    Types results = carried;
    for (const Value scan : sublist(graph.results(), std::ssize(initial) + 1)) {
      Type type = as_seen_outside(*this, scan.type());
      if (type.shape) {
        const Dim trips = count ? tensorferry::max(count->front(), 0) : Dim::unknown();
        // After no trip, there is no row to take the sizes from that are not static.
        if (!provably_less_equal(1, trips)) type = forget_dims(type, [](const Dim& dim) { return dim.is_static(); });
        type = Type::tensor(type.dtype, concatenated({trips}, *type.shape));
      }
      results.push_back(type);
    }
    const Values inputs = concatenated({trip_count, condition ? condition : scalar(1, DType::kBool)}, initial);
    return real_results.join(*this, opaque({Op::kLoop, inputs, {}, results.size()}, results, {&graph}));
  }
}

Values Builder::while_loop(const Values& initial, const std::function<Value(const Values&)>& condition,
                           const std::function<Values(const Values&)>& body) {
  const Value enter = condition(initial);
  if (enter.uniform() == 0.0) return initial;
  return loop({}, enter, initial, [&](Value, const Values& carried) {
    const Values next = body(carried);
    return LoopStep{condition(next), next};
  });
}

}  // namespace tensorferry
