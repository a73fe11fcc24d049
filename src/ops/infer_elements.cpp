// Follows sizes through the small integer tensors of shape arithmetic.
#include "ir/tensor_views.h"
#include "ops/exact.h"
#include "ops/fold.h"
#include "ops/infer.h"
#include "ops/operators.h"
#include "support/limits.h"

namespace tensorferry {
namespace {

bool holds_sizes(DType dtype) { return dtype == DType::kI32 || dtype == DType::kI64; }

std::optional<Dims> known_elements(Value value) {
  return holds_sizes(value.dtype()) ? vector_elements(value) : std::nullopt;
}

// Runs an operator that only moves elements on their numbers, and looks the result up.
std::optional<Dims> moved(const Call& call, const Type& result) {
  Dims pool;
  std::vector<std::optional<Tensor>> inputs;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Value x = call.inputs[i];
    if (i > 0 && call.op != Op::kConcat) {
      if (x && !x.constant() && !is_reshaping(call.op)) return std::nullopt;
      inputs.push_back(x && x.constant() ? std::optional(*x.constant()) : std::nullopt);
      continue;
    }
    const auto elements = known_elements(x);
    const auto dims = elements ? static_values(x.shape()) : std::nullopt;
    if (!dims) return std::nullopt;
    const Ints numbers = axis_range(std::ssize(pool), std::ssize(pool) + std::ssize(*elements));
    inputs.emplace_back(Tensor::from_ints(x.dtype(), *dims, numbers));
    pool = concatenated(std::move(pool), *elements);
  }
  const auto numbers = evaluate(call, inputs, {result});
  return numbers ? std::optional(pick(pool, numbers->front().ints())) : std::nullopt;
}

std::optional<Dims> broadcast_elements(Value x, const Ints& dims) {
  const auto elements = x.dtype() == DType::kBool && x.constant() ? to_dims(x.constant()->ints()) : known_elements(x);
  const auto own = elements ? static_values(x.shape()) : std::nullopt;
  if (!own) return std::nullopt;
  const Tensor numbers = Tensor::from_ints(DType::kI64, *own, axis_range(0, std::ssize(*elements)));
  return pick(*elements, broadcast_to(numbers, dims).ints());
}

Dim truth(bool provably_true, bool provably_false) {
  return provably_true ? Dim(1) : provably_false ? Dim(0) : Dim::unknown();
}

Dim combined(const Call& call, const Dim& a, const Dim& b) {
  const Op op = call.op;
  if (op == Op::kAdd) return a + b;
  if (op == Op::kSub) return a - b;
  if (op == Op::kMul) return a * b;
  if (op == Op::kPow && call.attrs.has(kExact) && (b == 2 || b == 3 || b == 4)) {
    return product(Dims(b.value(), a));
  }
  if (op == Op::kMax) return max(a, b);
  if (op == Op::kMin) return min(a, b);
  if (op == Op::kEqual) return truth(a == b, provably_differ(a, b));
  if (op == Op::kLess) return truth(provably_less_equal(a + 1, b), provably_less_equal(b, a));
  if (op == Op::kGreater) return truth(provably_less_equal(b + 1, a), provably_less_equal(a, b));
  if (op == Op::kLessOrEqual) return truth(provably_less_equal(a, b), provably_less_equal(b + 1, a));
  if (op == Op::kGreaterOrEqual) return truth(provably_less_equal(b, a), provably_less_equal(a + 1, b));
  if ((op != Op::kDiv && op != Op::kMod) || !b.is_nonnegative() || b == 0) return Dim::unknown();
  if (const auto quotient = exact_div(a, b)) return op == Op::kDiv ? *quotient : 0;
  const bool rounds_down = a.is_nonnegative() || (op == Op::kMod && !call.attrs.flag("fmod"));
  return !rounds_down ? Dim::unknown() : op == Op::kDiv ? floor_div(a, b) : floor_mod(a, b);
}

std::optional<Dims> computed(const Call& call, const Ints& dims) {
  std::vector<Dims> operands;
  for (const Value x : call.inputs) {
    auto elements = broadcast_elements(x, dims);
    if (!elements) return std::nullopt;
    operands.push_back(std::move(*elements));
  }
  if (operands.size() != (call.op == Op::kWhere ? 3 : 2)) return std::nullopt;
  Dims result;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    const Dim& first = operands[0][i];
    result.push_back(call.op == Op::kWhere ? operands[first == 0 ? 2 : 1][i] : combined(call, first, operands[1][i]));
  }
  return result;
}

std::optional<Dims> derive(const Call& call, const Type& result, const Ints& dims) {
  const Op op = call.op;
  const Value x = call.optional_input(0);
  if (!x || !x.has_rank()) return std::nullopt;
  if (op == Op::kShape) return sublist(x.shape(), call.attrs.integer("start", 0), call.attrs.integer("end", x.rank()));
  if (op == Op::kSize) return Dims{product(x.shape())};
  if (is_broadcasting(op)) return computed(call, dims);
  auto elements = result.dtype == DType::kBool ? std::nullopt : known_elements(x);
  if (!elements) return std::nullopt;
  if (op == Op::kCast || op == Op::kIdentity) return elements;
  if (op == Op::kNeg || op == Op::kAbs) {
    for (Dim& element : *elements) element = op == Op::kNeg ? -element : max(element, -element);
    return elements;
  }
  if (op == Op::kReduceProd && element_count(dims) == 1) return Dims{product(*elements)};
  const bool moves = is_reshaping(op) || op == Op::kConcat || op == Op::kSlice || op == Op::kGather ||
                     op == Op::kTranspose || op == Op::kExpand || op == Op::kTile;
  return moves ? moved(call, result) : std::nullopt;
}

// A polynomial does not wrap around as an int32 does, which only large factors bring about.
bool stays_in_range(const Dim& dim, DType dtype) {
  constexpr int64_t kLargestFactor = 1 << 24;
  if (dtype != DType::kI32) return true;
  if (dim.is_static()) return dim.value() == static_cast<int32_t>(dim.value());
  const auto small = [](int64_t factor) { return factor >= -kLargestFactor && factor <= kLargestFactor; };
  return small(dim.constant()) &&
         std::all_of(dim.terms().begin(), dim.terms().end(), [&](const Term& term) { return small(term.coefficient); });
}

}  // namespace

std::optional<Dims> infer_elements(const Call& call, const Type& result) {
  constexpr int64_t kMostAtoms = 48;
  const auto dims = result.shape ? static_values(*result.shape) : std::nullopt;
  if (!dims || !(holds_sizes(result.dtype) || is_comparison(call.op))) return std::nullopt;
  if (element_count(*dims) > 2 * limits::kRank) return std::nullopt;
  auto elements = derive(call, result, *dims);
  if (!elements) return std::nullopt;
  for (Dim& element : *elements) {
    if (!stays_in_range(element, result.dtype) || element.weight() > kMostAtoms) element = Dim::unknown();
  }
  const auto unknown =
      std::count_if(elements->begin(), elements->end(), [](const Dim& dim) { return dim.is_unknown(); });
  const bool useful = result.dtype == DType::kBool ? unknown == 0 : unknown < std::ssize(*elements);
  return useful ? elements : std::nullopt;
}

}  // namespace tensorferry
