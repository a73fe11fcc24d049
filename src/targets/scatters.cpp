// Scatters with a reduction, where the opset or the target lacks it.
#include "ops/exact.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

Legalised before_its_reduction(Builder& b, const Call& call, const Type&, const Goal& goal) {
  return goal.opset < first_opset_of_scatter(call.attrs) ? Legalised(scatter_by_rows(b, call)) : std::nullopt;
}

}  // namespace

int first_opset_of_scatter(const Attributes& attrs) {
  const std::string reduction = attrs.text("reduction", "none");
  return reduction == "none" ? 0 : reduction == "add" || reduction == "mul" ? 16 : 18;
}

// The axes that the indices address become one, of rows.
Values scatter_by_rows(Builder& b, const Call& call) {
  const Value base = call.input(0);
  const Value indices = call.input(1);
  const int64_t depth = indices.dim(-1).value();
  const Dims addressed = sublist(base.shape(), 0, depth);
  const Dims row = sublist(base.shape(), depth);
  const Dims by_update = concatenated({product(sublist(indices.shape(), 0, -1))}, row);
  Value ids = indices;
  if (depth != 1) {
    Dims strides;
    Dims divisors;
    for (const Dim& size : addressed) divisors.push_back(max(size, 1));
    for (int64_t i = 0; i < depth; ++i) strides.push_back(product(sublist(addressed, i + 1)));
    if (!call.attrs.has(kNoNegativeIndex)) ids = b.mod(ids, b.dims(divisors));
    ids = b.reduce(Op::kReduceSum, b.mul(ids, b.dims(strides)), {-1}, true);
  }
  ids = b.broadcast_to(b.reshape(ids, concatenated({by_update[0]}, Dims(row.size(), 1))), by_update);
  const Value rows = b.reshape(base, concatenated({product(addressed)}, row));
  const Value combined = b.op(Op::kScatterElements, {rows, ids, b.reshape(call.input(2), by_update)},
                              {{"reduction", call.attrs.text("reduction", "none")}});
  return {b.reshape(combined, base.shape())};
}

// Each place is compared with every index. The places are those of the base, or where those are known to be more, the
// indices themselves: then equal ones write the same total.
Values scatter_without_combining(Builder& b, const Call& call) {
  const Value base = call.input(0);
  const int64_t axis = normalize_axis(call.attrs.integer("axis", 0), base.rank());
  const std::string reduction = call.attrs.text("reduction");
  const DType dtype = base.dtype();
  if (dtype == DType::kBool) {
    const Attributes attrs = call.attrs.with("reduction", reduction == "add" || reduction == "max" ? "max" : "min");
    const Values numbers = {b.cast(base, DType::kI32), call.input(1), b.cast(call.input(2), DType::kI32)};
    return {b.cast(scatter_without_combining(b, {call.op, numbers, attrs})[0], dtype)};
  }
  const Value indices = b.mod(b.cast(call.input(1), DType::kI64), b.dim(max(base.dim(axis), 1)));
  const Ints others = other_axes({axis}, base.rank());
  const bool covers_base = pick(base.shape(), others) == pick(indices.shape(), others) &&
                           !provably_less_equal(indices.dim(axis), base.dim(axis));
  const Value places = covers_base ? b.unsqueeze(b.iota(base.dim(axis)), others) : indices;
  const auto [combine, total] = reduction == "add"   ? std::pair(Op::kAdd, Op::kReduceSum)
                                : reduction == "mul" ? std::pair(Op::kMul, Op::kReduceProd)
                                : reduction == "max" ? std::pair(Op::kMax, Op::kReduceMax)
                                                     : std::pair(Op::kMin, Op::kReduceMin);
  const Value old = covers_base ? base : b.op(Op::kGatherElements, {base, indices}, {{"axis", axis}});
  const Value neutral =
      combine == Op::kAdd || combine == Op::kMul ? b.scalar(combine == Op::kMul, dtype) : b.unsqueeze(old, {axis + 1});
  const Value listed = b.unsqueeze(indices, {axis});
  const Value meets = b.equal(b.unsqueeze(places, {axis + 1}), listed);
  const Value terms = b.where(meets, b.unsqueeze(call.input(2), {axis}), neutral);
  const Value combined = b.op(combine, {old, b.reduce(total, terms, {axis + 1})});
  return {covers_base ? combined : b.op(Op::kScatterElements, {base, indices, combined}, {{"axis", axis}})};
}

const LegaliseRules& scatter_rules() {
  static const LegaliseRules rules = {{Op::kScatterND, before_its_reduction}};
  return rules;
}

}  // namespace tensorferry
