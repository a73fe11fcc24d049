// Builtins that are TensorFlow operators under another name.
#include "frontends/tflite/lowerings/tables.h"

namespace tensorferry::tflite {
namespace {

struct Borrowed {
  std::string_view builtin;
  std::string_view tensorflow;
  /// The attribute that takes the element type of the last output.
  std::string_view type_attribute;
  /// The inputs that TensorFlow wants as scalars, and TFLite takes in any shape with one element.
  std::string_view scalars;
};

constexpr Borrowed kBorrowed[] = {
    {"ABS", "Abs"},
    {"ADD", "AddV2"},
    {"ADD_N", "AddN"},
    {"ARG_MAX", "ArgMax", "output_type", "1"},
    {"ARG_MIN", "ArgMin", "output_type", "1"},
    {"ATAN2", "Atan2"},
    {"BATCH_TO_SPACE_ND", "BatchToSpaceND"},
    {"BITCAST", "Bitcast", "type"},
    {"BITWISE_XOR", "BitwiseXor"},
    {"BROADCAST_ARGS", "BroadcastArgs"},
    {"BROADCAST_TO", "BroadcastTo"},
    {"BUCKETIZE", "Bucketize"},
    {"CEIL", "Ceil"},
    {"COMPLEX_ABS", "ComplexAbs", "Tout"},
    {"COS", "Cos"},
    {"CUMSUM", "Cumsum", "", "1"},
    {"DEPTH_TO_SPACE", "DepthToSpace"},
    {"ELU", "Elu"},
    {"EQUAL", "Equal"},
    {"EXP", "Exp"},
    {"EXPAND_DIMS", "ExpandDims", "", "1"},
    {"FAKE_QUANT", "FakeQuantWithMinMaxArgs"},
    {"FILL", "Fill", "", "1"},
    {"FLOOR", "Floor"},
    {"FLOOR_DIV", "FloorDiv"},
    {"FLOOR_MOD", "FloorMod"},
    {"GATHER_ND", "GatherNd"},
    {"GREATER", "Greater"},
    {"GREATER_EQUAL", "GreaterEqual"},
    {"IMAG", "Imag", "Tout"},
    {"LEAKY_RELU", "LeakyRelu"},
    {"LESS", "Less"},
    {"LESS_EQUAL", "LessEqual"},
    {"LOCAL_RESPONSE_NORMALIZATION", "LRN"},
    {"LOG", "Log"},
    {"LOGICAL_AND", "LogicalAnd"},
    {"LOGICAL_NOT", "LogicalNot"},
    {"LOGICAL_OR", "LogicalOr"},
    {"LOGISTIC", "Sigmoid"},
    {"LOG_SOFTMAX", "LogSoftmax"},
    {"MATRIX_DIAG", "MatrixDiag"},
    {"MATRIX_SET_DIAG", "MatrixSetDiag"},
    {"MAXIMUM", "Maximum"},
    {"MEAN", "Mean"},
    {"MINIMUM", "Minimum"},
    {"MUL", "Mul"},
    {"MULTINOMIAL", "Multinomial", "output_dtype", "1"},
    {"NEG", "Neg"},
    {"NOT_EQUAL", "NotEqual"},
    {"ONE_HOT", "OneHot", "", "123"},
    {"PACK", "Pack"},
    {"POW", "Pow"},
    {"RANDOM_STANDARD_NORMAL", "RandomStandardNormal", "dtype"},
    {"RANDOM_UNIFORM", "RandomUniform", "dtype"},
    {"RANGE", "Range", "", "012"},
    {"RANK", "Rank"},
    {"REAL", "Real", "Tout"},
    {"REDUCE_ALL", "All"},
    {"REDUCE_ANY", "Any"},
    {"REDUCE_MAX", "Max"},
    {"REDUCE_MIN", "Min"},
    {"REDUCE_PROD", "Prod"},
    {"RELU", "Relu"},
    {"RELU6", "Relu6"},
    {"RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"},
    {"REVERSE_SEQUENCE", "ReverseSequence"},
    {"REVERSE_V2", "ReverseV2"},
    {"RFFT2D", "RFFT2D", "Tcomplex"},
    {"RIGHT_SHIFT", "RightShift"},
    {"ROUND", "Round"},
    {"RSQRT", "Rsqrt"},
    {"SCATTER_ND", "ScatterNd"},
    {"SEGMENT_SUM", "SegmentSum"},
    {"SELECT", "Select"},
    {"SELECT_V2", "SelectV2"},
    {"SHAPE", "Shape", "out_type"},
    {"SIGN", "Sign"},
    {"SIN", "Sin"},
    {"SLICE", "Slice"},
    {"SPACE_TO_BATCH_ND", "SpaceToBatchND"},
    {"SPACE_TO_DEPTH", "SpaceToDepth"},
    {"SPARSE_TO_DENSE", "SparseToDense", "", "3"},
    {"SPLIT", "Split", "", "0"},
    {"SPLIT_V", "SplitV", "", "2"},
    {"SQRT", "Sqrt"},
    {"SQUARE", "Square"},
    {"SQUARED_DIFFERENCE", "SquaredDifference"},
    {"SQUEEZE", "Squeeze"},
    {"SUB", "Sub"},
    {"SUM", "Sum"},
    {"TANH", "Tanh"},
    {"TILE", "Tile"},
    {"TOPK_V2", "TopKV2", "index_type", "1"},
    {"TRANSPOSE", "Transpose"},
    {"UNIQUE", "Unique", "out_idx"},
    {"UNPACK", "Unpack"},
    {"UNSORTED_SEGMENT_MAX", "UnsortedSegmentMax", "", "2"},
    {"UNSORTED_SEGMENT_MIN", "UnsortedSegmentMin", "", "2"},
    {"UNSORTED_SEGMENT_PROD", "UnsortedSegmentProd", "", "2"},
    {"UNSORTED_SEGMENT_SUM", "UnsortedSegmentSum", "", "2"},
    {"WHERE", "Where"},
    {"ZEROS_LIKE", "ZerosLike"},
};

Values lower_borrowed(Builder& b, const SourceOp& op) {
  const Borrowed& row = *std::find_if(std::begin(kBorrowed), std::end(kBorrowed),
                                      [&](const Borrowed& entry) { return entry.builtin == op.op; });
  Values inputs = op.inputs;
  for (const char digit : row.scalars) {
    const Value scalar = b.reshape(op.input(digit - '0'), {});
    inputs[digit - '0'] = scalar;
  }
  Attributes attrs = op.attrs;
  if (!row.type_attribute.empty()) attrs.set(row.type_attribute, declared_dtype(op, op.outputs - 1));
  return tf::emit_all(b, row.tensorflow, inputs, attrs);
}

}  // namespace

LoweringTable borrowed_lowerings() {
  LoweringTable table;
  for (const Borrowed& row : kBorrowed) table[row.builtin] = lower_borrowed;
  return table;
}

}  // namespace tensorferry::tflite
