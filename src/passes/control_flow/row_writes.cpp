#include "passes/control_flow/row_writes.h"

#include <unordered_map>

#include "ops/builder.h"
#include "ops/operators.h"
#include "recipes/indices.h"

namespace tensorferry {
namespace {

// Clamping it to the rows changes nothing.
bool is_trip_number(Value index, Value trip, const Dim& rows) {
  while (const Node* node = (index = before_index_casts(index)).producer()) {
    const bool clamps = node->op == Op::kClip && node->inputs().size() == 3 && node->inputs()[1] &&
                        node->input(1).uniform() == 0.0 && node->input(2).elements() == Dims{rows - 1};
    if (!clamps && !is_reshaping(node->op)) break;
    index = node->input(0);
  }
  return index == trip;
}

// Repeats integer arithmetic on the trip number with a symbol in its place.
class TripArithmetic {
 public:
  explicit TripArithmetic(Value trip) : trip_(trip), b_(scratch_) {
    b_.add_argument(Type::tensor(DType::kF32, Dims{symbol}));
  }

  std::optional<Dims> elements_of(Value value) {
    constexpr int kDeepest = 12;
    const Value replayed = replay(value, kDeepest);
    return replayed ? replayed.elements() : std::nullopt;
  }

  const Dim symbol = Dim::fresh();

 private:
  Value replay(Value value, int depth) {
    if (value == trip_) return b_.dim(symbol);
    if (value.constant()) return b_.constant(*value.constant());
    const Node* node = value.producer();
    if (!node || depth == 0 || !is_integer(value.dtype()) || !is_standard(node->op) || !node->regions().empty())
      return {};
    if (const auto known = replayed_.find(value); known != replayed_.end()) return known->second;
    Call call = call_of(*node);
    for (Value& input : call.inputs) {
      if (!input) continue;
      input = replay(input, depth - 1);
      if (!input) return {};
    }
    return replayed_[value] = b_.emit(call)[value.index()];
  }

  Value trip_;
  Model scratch_;
  Builder b_;
  std::unordered_map<Value, Value, ValueHash> replayed_;
};

// Concat(before[:trip], row, before[trip + 1:]), which is how TFLite's converter writes to a list.
std::optional<RowWrite> find_spliced_row(Value before, const Node& concat, Value trip) {
  if (concat.inputs().size() != 3 || concat.attrs.integer("axis") != 0 || before.uses().size() != 2)
    return std::nullopt;
  const Value row = concat.input(1);
  if (!row.has_rank() || row.dim(0) != 1) return std::nullopt;
  TripArithmetic arithmetic(trip);
  const auto is_slice = [&](Value part, const Dim& start, const Dim& end) {
    const Node* slice = part.produced_by(Op::kSlice);
    return slice && slice->input(0) == before && part.uses().size() == 1 && slice->inputs().size() == 4 &&
           slice->input(3).constant_ints() == Ints{0} && arithmetic.elements_of(slice->input(1)) == Dims{start} &&
           arithmetic.elements_of(slice->input(2)) == Dims{end};
  };
  if (!is_slice(concat.input(0), 0, arithmetic.symbol) || !is_slice(concat.input(2), arithmetic.symbol + 1, INT64_MAX))
    return std::nullopt;
  return RowWrite{row, 0};
}

}  // namespace

std::optional<RowWrite> find_row_write(Value before, Value after, Value trip) {
  if (const Node* concat = after.produced_by(Op::kConcat)) return find_spliced_row(before, *concat, trip);
  const Node* scatter = after.produced_by(Op::kScatterND);
  if (!scatter || scatter->input(0) != before || before.uses().size() != 1 || !before.has_rank()) return std::nullopt;
  const Value index = scatter->input(1);
  const bool replaces_row = scatter->attrs.text("reduction", "none") == "none" && index.has_rank() && index.rank() <= 2;
  if (!replaces_row || !is_trip_number(index, trip, before.dim(0))) return std::nullopt;
  return RowWrite{scatter->input(2), 0};
}

}  // namespace tensorferry
