// ScatterND with a reduction, which ONNX Runtime spreads over threads that race for a repeated index.
#include "ops/kept_nodes.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

// Far less work than its thread pool divides.
constexpr int64_t kMostOnOneThread = 1024;

bool may_stay(Builder& b, const Call& call, const Target& target) {
  const std::string reduction = call.attrs.text("reduction", "none");
  if (reduction == "none") return true;
  if (target.opset < (reduction == "add" || reduction == "mul" ? 16 : 18) || target.engine != Engine::kOnnxRuntime)
    return false;
  const Value updates = call.input(2);
  return kept::source_opset(b.model()) ||
         (updates.has_rank() && provably_less_equal(product(updates.shape()), kMostOnOneThread));
}

// ScatterElements runs in order. The axes that the indices address become one, of rows.
Legalised by_rows(Builder& b, const Call& call, const Type&, const Target& target) {
  if (may_stay(b, call, target)) return std::nullopt;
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
    // Only ONNX counts indices from the end.
    if (kept::source_opset(b.model())) ids = b.mod(ids, b.dims(addressed));
    ids = b.reduce(Op::kReduceSum, b.mul(ids, b.dims(strides)), {-1}, true);
  }
  ids = b.broadcast_to(b.reshape(ids, concatenated({by_update[0]}, Dims(row.size(), 1))), by_update);
  const Value rows = b.reshape(base, concatenated({product(addressed)}, row));
  const Value combined = b.op(Op::kScatterElements, {rows, ids, b.reshape(call.input(2), by_update)}, call.attrs);
  return Values{b.reshape(combined, base.shape())};
}

}  // namespace

const LegaliseRules& scatter_rules() {
  static const LegaliseRules rules = {{Op::kScatterND, by_rows}};
  return rules;
}

}  // namespace tensorferry
