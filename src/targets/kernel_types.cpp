// The element types that ONNX Runtime's CPU kernels take, from its registry at release 1.26. ONNX's checker passes
// many more.
#include "ops/schema.h"
#include "targets/legalise.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry {
namespace {

// Which other types give the same result.
enum class Exactness : uint8_t {
  /// A wider type of the same family.
  kWider,
  /// Also the 64-bit integer of the other sign, since the operator wraps around or only moves bits.
  kModular,
  /// Any type that holds the values, since the operator only compares and picks them.
  kOrdering,
};

struct KernelRow {
  std::string_view ops;
  /// float16 goes with float32, for ONNX Runtime inserts the casts itself.
  std::string_view types;
  Exactness exactness = Exactness::kWider;
  int since = 0;
};

constexpr std::string_view kNumbers = "f32 f64 i8 i16 i32 i64 u8 u16 u32 u64";
constexpr std::string_view kAllButBFloat16 = "f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 bool string";

// A later row adds types to an earlier one. An operator without a row takes what its schema takes.
constexpr KernelRow kKernels[] = {
    {"Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sinh Tan Erf Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish PRelu "
     "Selu Softplus Softsign Swish ThresholdedRelu Hardmax Mean",
     "f32"},
    {"Attention AveragePool Col2Im Conv ConvTranspose Det GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample "
     "GroupNormalization InstanceNormalization LRN LpPool MaxRoiPool MaxUnpool MeanVarianceNormalization Multinomial "
     "GRU LSTM RNN RotaryEmbedding",
     "f32"},
    {"BatchNormalization Ceil DFT Exp Floor Gemm IsInf IsNaN LayerNormalization Log LogSoftmax LpNormalization "
     "RMSNormalization Reciprocal RoiAlign Round STFT Sigmoid Sin Softmax Sqrt Sum Tanh Relu",
     "f32 f64"},
    {"Add Sub Mul MatMul CumProd", "f32 f64 i32 i64 u32 u64", Exactness::kModular},
    {"Div", "f32 f64 i32 i64 u32 u64"},
    {"Add Sub Mul Div", kNumbers, Exactness::kWider, 14},
    {"Abs Mod Sign Shrink Greater GreaterOrEqual Less LessOrEqual", kNumbers},
    {"Equal", kAllButBFloat16, Exactness::kModular},
    {"Neg", "f32 f64 i8 i16 i32 i64", Exactness::kModular},
    {"CumSum Einsum ReduceSum ReduceProd ReduceSumSquare", "f32 f64 i32 i64", Exactness::kModular},
    {"Pow Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean", "f32 f64 i32 i64"},
    {"ArgMax ArgMin", "f32 f64 i8 u8 i32 i64", Exactness::kOrdering},
    {"TopK", "f32 f64 i8 u8 i16 i32 i64", Exactness::kOrdering},
    {"ReduceMax ReduceMin", "f32 f64 i32 i64", Exactness::kOrdering},
    {"Max Min MaxPool", "f32 f64", Exactness::kOrdering},
    {"Clip", "f32", Exactness::kOrdering},
    {"Clip Max Min", "f64 i8 u8 i32 i64 u32 u64", Exactness::kOrdering, 12},
    {"MaxPool ReduceMax ReduceMin", "i8 u8", Exactness::kOrdering, 12},
    {"Unique", "f32 f64 i8 i64 string", Exactness::kOrdering},
    {"NonZero", "f32 i32 i64 u8 bool", Exactness::kModular},
    {"BitShift", "u8 u32 u64"},
    {"Where", "f32 f64 i32 i64 u8 string", Exactness::kModular},
    {"Pad", "f32 f64 i8 u8 i32 i64 u32 u64 bool", Exactness::kModular},
    {"Trilu", "f32 f64 i64 bool", Exactness::kModular},
    {"Expand Tile Size ScatterElements ScatterND", kAllButBFloat16},
    {"SplitToSequence", "f32 f64 i32 i64 bool string", Exactness::kModular},
    {"DepthToSpace", "f32 f64 u8", Exactness::kOrdering},
    {"SpaceToDepth", "f32 f64", Exactness::kOrdering},
    {"Resize", "f32 i32 i8 u8"},
};

struct Kernel {
  Exactness exactness;
  std::vector<std::pair<DType, int>> types_since;
};

const Kernel* find_kernel(Op op) {
  static const auto kernels = [] {
    std::map<std::string, Kernel, std::less<>> table;
    for (const KernelRow& row : kKernels) {
      for (const std::string& name : split(row.ops, ' ')) {
        Kernel& kernel = table.try_emplace(name, Kernel{row.exactness, {}}).first->second;
        for (const std::string& type : split(row.types, ' ')) {
          kernel.types_since.emplace_back(*dtype_from_short_name(type), row.since);
        }
      }
    }
    return table;
  }();
  const auto kernel = kernels.find(op.name());
  return kernel == kernels.end() ? nullptr : &kernel->second;
}

size_t main_input(Op op) { return op == Op::kWhere ? 1 : 0; }

bool gives_same_result(DType wide, DType given, Exactness exactness) {
  if (exactness == Exactness::kModular && is_integer(given) && wide == DType::kI64) return true;
  return holds_exactly(wide, given) && (exactness == Exactness::kOrdering || is_float(wide) == is_float(given));
}

std::optional<DType> wider_type(Op op, DType given, const Target& target) {
  const Kernel* kernel = find_kernel(op);
  for (const DType wide : {DType::kU8, DType::kI32, DType::kU32, DType::kI64, DType::kU64, DType::kF32, DType::kF64}) {
    if (gives_same_result(wide, given, kernel ? kernel->exactness : Exactness::kWider) &&
        has_kernel(op, wide, target)) {
      return wide;
    }
  }
  return std::nullopt;
}

// The extremum of no elements is the far end of the wider type's range, which a cast would wrap around.
Value within_range_of(Builder& b, const Call& call, Value result) {
  const Value x = call.input(0);
  if ((call.op != Op::kReduceMax && call.op != Op::kReduceMin) || !is_integer(x.dtype())) return result;
  if (x.type().provably_has_elements()) return result;
  return call.op == Op::kReduceMin ? b.min(result, highest_integer(x.dtype()))
                                   : b.max(result, lowest_integer(x.dtype()));
}

}  // namespace

bool has_kernel(Op op, DType dtype, const Target& target) {
  const Signature* signature = find_signature(op, target.opset);
  if (!signature || !signature->input(main_input(op)).takes(Type::tensor(dtype)) || is_complex(dtype)) return false;
  const Kernel* kernel = find_kernel(op);
  const DType sought = dtype == DType::kF16 ? DType::kF32 : dtype;
  return !kernel || std::any_of(kernel->types_since.begin(), kernel->types_since.end(), [&](const auto& entry) {
    return entry.first == sought && entry.second <= target.opset;
  });
}

Legalised widen_to_kernel(Builder& b, const Call& call, const Types& results, const Target& target) {
  const Signature* signature = find_signature(call.op, target.opset);
  const Value main = call.optional_input(main_input(call.op));
  if (!signature || !main || !main.type().is_tensor() || has_kernel(call.op, main.dtype(), target)) return std::nullopt;
  const auto wide =
      call.op == Op::kCast || call.op == Op::kBitCast ? std::nullopt : wider_type(call.op, main.dtype(), target);
  if (!wide) {
    for (int opset = target.opset + 1; opset <= kNewestOpset; ++opset) {
      if (has_kernel(call.op, main.dtype(), {opset})) refuse_below_opset(opset);
    }
    throw Refusal(fmt::format("ONNX Runtime cannot run {} on {}", call.op.name(), name_of(main.dtype())),
                  main.dtype() == DType::kF64 ? "export the model in float32" : "");
  }
  // Floats of one type widen together, even where the schema lets them differ.
  const std::string& variable = signature->input(main_input(call.op)).variable;
  const auto follows = [&](const Signature::Parameter& parameter, DType dtype) {
    return dtype == main.dtype() && (parameter.variable == variable || is_float(dtype));
  };
  Call widened = call;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    Value& input = widened.inputs[i];
    if (input && follows(signature->input(i), input.dtype())) input = b.cast(input, *wide);
  }
  Values outputs = b.emit(widened);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = b.cast(within_range_of(b, call, outputs[i]), results[i].dtype);
  return outputs;
}

}  // namespace tensorferry
