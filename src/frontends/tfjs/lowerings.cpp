#include "frontends/tfjs/lowerings.h"

#include "frontends/tensorflow/lowerings/operands.h"

namespace tensorferry::tfjs {
namespace {

Value prelu(Builder& b, Value x, Value slope) { return b.op(Op::kPRelu, {x, slope}); }

// The inputs after the first two belong to the fused operators, in their order.
template <tf::Name OpName>
Values fused(Builder& b, const SourceOp& op) {
  if (op.attrs.text("filter_format", "HWIO") != "HWIO") refuse("its filter is not in the order HWIO");
  Value y = tf::emit(b, OpName, {op.input(0), op.input(1)}, op.attrs);
  size_t next = 2;
  for (const std::string& step : op.attrs.texts("fused_ops")) {
    if (step == "BiasAdd") {
      y = tf::emit(b, step, {y, op.input(next++)}, {{"data_format", op.attrs.text("data_format", "NHWC")}});
    } else if (step == "Add") {
      y = b.add(y, op.input(next++));
    } else if (step == "Prelu") {
      y = prelu(b, y, op.input(next++));
    } else if (step == "LeakyRelu") {
      y = tf::emit(b, step, {y}, {{"alpha", op.attrs.real("leakyrelu_alpha", 0.2)}});
    } else if (step == "GeluExact" || step == "GeluApproximate") {
      y = b.op(Op::kGelu, {y}, {{"approximate", step == "GeluExact" ? "none" : "tanh"}});
    } else if (contains(Strings{"Relu", "Relu6", "Elu", "Sigmoid", "Tanh"}, step)) {
      y = tf::emit(b, step, {y});
    } else if (step != "NoOp") {
      refuse("it has {} fused into it", quote(step));
    }
  }
  return {y};
}

}  // namespace

Lowering find_lowering(std::string_view op) {
  static const LoweringTable table = {
      {"FusedDepthwiseConv2dNative", fused<"DepthwiseConv2dNative">},
      {"Prelu", tf::binary<prelu>},
      {"_FusedConv2D", fused<"Conv2D">},
      {"_FusedDepthwiseConv2dNative", fused<"DepthwiseConv2dNative">},
      {"_FusedMatMul", fused<"MatMul">},
  };
  const auto entry = table.find(op);
  return entry == table.end() ? tf::find_lowering(op) : entry->second;
}

}  // namespace tensorferry::tfjs
