// ScatterND with a reduction, where the opset or the target lacks it.
#include "ops/exact.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

Legalised before_its_reduction(Builder& b, const Call& call, const Type&, const Goal& goal) {
  const std::string reduction = call.attrs.text("reduction", "none");
  if (reduction == "none" || goal.opset >= (reduction == "add" || reduction == "mul" ? 16 : 18)) return std::nullopt;
  return scatter_by_rows(b, call);
}

}  // namespace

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
    for (int64_t i = 0; i < depth; ++i) strides.push_back(product(sublist(addressed, i + 1)));
    if (!call.attrs.has(kNoNegativeIndex)) ids = b.mod(ids, b.dims(addressed));
    ids = b.reduce(Op::kReduceSum, b.mul(ids, b.dims(strides)), {-1}, true);
  }
  ids = b.broadcast_to(b.reshape(ids, concatenated({by_update[0]}, Dims(row.size(), 1))), by_update);
  const Value rows = b.reshape(base, concatenated({product(addressed)}, row));
  const Value combined = b.op(Op::kScatterElements, {rows, ids, b.reshape(call.input(2), by_update)},
                              {{"reduction", call.attrs.text("reduction")}});
  return {b.reshape(combined, base.shape())};
}

const LegaliseRules& scatter_rules() {
  static const LegaliseRules rules = {{Op::kScatterND, before_its_reduction}};
  return rules;
}

}  // namespace tensorferry
