#include "ops/op_traits.h"

#include <unordered_set>

namespace tensorferry {

using Names = std::unordered_set<std::string_view>;

bool is_unary_elementwise(std::string_view op) {
  static const Names names = {"Abs",        "Acos",     "Acosh",    "Asin",
                              "Asinh",      "Atan",     "Atanh",    "BitCast",
                              "BitwiseNot", "Cast",     "Ceil",     "Celu",
                              "Cos",        "Cosh",     "Elu",      "Erf",
                              "Exp",        "Floor",    "Gelu",     "HardSigmoid",
                              "HardSwish",  "IsInf",    "IsNaN",    "LeakyRelu",
                              "Log",        "Mish",     "Neg",      "Not",
                              "Reciprocal", "Relu",     "Round",    "Selu",
                              "Shrink",     "Sigmoid",  "Sign",     "Sin",
                              "Sinh",       "Softplus", "Softsign", "Sqrt",
                              "Swish",      "Tan",      "Tanh",     "ThresholdedRelu",
                              "Expm1",      "Log1p"};
  return names.contains(op);
}

bool is_broadcasting(std::string_view op) {
  static const Names names = {"BitShift", "Div", "Mod", "Pow", "Sub", "Where"};
  return names.contains(op) || is_commutative(op) || is_comparison(op);
}

bool is_comparison(std::string_view op) {
  return op == "Equal" || op == "Less" || op == "LessOrEqual" || op == "Greater" || op == "GreaterOrEqual";
}

bool is_commutative(std::string_view op) {
  static const Names names = {"Add",  "And", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Max",
                              "Mean", "Min", "Mul",        "Or",        "Sum",        "Xor"};
  return names.contains(op);
}

bool is_reduction(std::string_view op) { return op.starts_with("Reduce") && is_standard(op); }

bool is_reshaping(std::string_view op) {
  return op == "Reshape" || op == "Squeeze" || op == "Unsqueeze" || op == "Flatten";
}

bool moves_elements(std::string_view op) {
  static const Names names = {"Compress", "DepthToSpace", "Expand",          "Gather", "GatherElements",
                              "GatherND", "Identity",     "ReverseSequence", "Slice",  "SpaceToDepth",
                              "Split",    "Tile",         "Transpose"};
  return names.contains(op) || is_reshaping(op);
}

bool picks_elements(std::string_view op) {
  return op == "ReduceMax" || op == "ReduceMin" || op == "MaxPool" || op == "GlobalMaxPool" || op == "TopK";
}

bool is_layer(std::string_view op) {
  static const Names names = {"Attention", "Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN"};
  return names.contains(op);
}

bool is_random(std::string_view op) {
  return op.starts_with("Random") || op == "Multinomial" || op == "Bernoulli" || op == "Dropout";
}

bool is_standard(std::string_view op) { return op.find('.') == std::string_view::npos; }

}  // namespace tensorferry
