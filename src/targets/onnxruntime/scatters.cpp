#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

// Its threads race for a repeated index. ScatterElements runs in order.
Legalised scatter_in_order(Builder& b, const Call& call, const Type&, const Goal&) {
  // Far less work than its thread pool divides.
  constexpr int64_t kMostOnOneThread = 1024;
  const Value updates = call.input(2);
  const bool is_small = updates.has_rank() && provably_less_equal(product(updates.shape()), kMostOnOneThread);
  if (!scatter_combines(call.attrs) || is_small) return std::nullopt;
  return scatter_by_rows(b, call);
}

}  // namespace

Faults scatter_faults() {
  return {
      {"ScatterND races", kShown, {Op::kScatterND}, scatter_in_order},
  };
}

}  // namespace tensorferry::onnxruntime
