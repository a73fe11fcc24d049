// Padding and empty tensors.
#include "targets/openvino/faults.h"

namespace tensorferry::openvino {
namespace {

Legalised wrap_by_gathering(Builder& b, const Call& call, const Type&, const Goal&) {
  if (call.attrs.text("mode", "") != "wrap") return std::nullopt;
  if (call.optional_input(3)) return Values{pad_all_axes(b, call)};
  Value x = call.input(0);
  const Dims pads = b.integers(call.input(1));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim& before = pads[axis];
    const Dim& after = pads[axis + x.rank()];
    if (before == 0 && after == 0) continue;
    if (provably_less_equal(before, -1) || provably_less_equal(after, -1)) return std::nullopt;
    const Value places = b.sub(b.iota(before + x.dim(axis) + after), b.dim(before));
    x = b.gather(x, b.mod(places, b.dim(x.dim(axis))), axis);
  }
  return Values{x};
}

}  // namespace

// OpenVINO reads an empty initializer as a scalar. It does see an empty list of sizes or axes, and Resize's.
void compute_empty_constants(Model& legal, int) {
  const auto compute_inputs = [&](Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value x = node.inputs()[i];
      const Tensor* tensor = x ? x.constant() : nullptr;
      if (!tensor || tensor->count() != 0 || node.op == Op::kResize) continue;
      const bool is_list = i > 0 && tensor->rank() == 1 && tensor->dtype() == DType::kI64;
      if (is_list && !node.is_terminator() && !node.op.is(Op::kConcat, Op::kGather)) continue;
      if (node.op == Op::kConstantOfShape) continue;
      const Value shape = legal.constant(Tensor::from_ints(DType::kI64, {tensor->rank()}, tensor->dims()));
      const Values operands = {legal.constant(Tensor::zeros(tensor->dtype(), {})), shape};
      const OriginPtr origin = node.origin ? node.origin : make_origin("empty", "constant");
      node.set_input(i, node.graph()->add_node(Op::kExpand, operands, {}, {x.type()}, origin, &node).output());
    }
  };
  walk(legal.main(), [&](Node& node) {
    compute_inputs(node);
    for (const Graph* region : node.regions()) compute_inputs(region->terminator());
  });
  compute_inputs(legal.main().terminator());
}

Faults shape_faults() {
  return {
      {"no wrapping Pad", kShown, {Op::kPad}, wrap_by_gathering},
      {"empty constants", kShown, {}, CuredIn{"tune"}},
  };
}

}  // namespace tensorferry::openvino
