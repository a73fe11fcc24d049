// The element types that ONNX Runtime's CPU kernels take, from its registry at release 1.26. ONNX's checker passes
// many more.
#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {

void add_kernel_types(Target& target) {
  using enum DType;
  using enum Op::Id;
  using DTypes = std::vector<DType>;
  // It inserts the casts for float16 itself.
  const auto float32_and = [](const DTypes& more) { return concatenated({kF16, kF32}, more); };
  const DTypes numbers = float32_and({kF64, kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64});
  const DTypes wide_numbers = float32_and({kF64, kI32, kI64});

  target.add_kernels({kAcos,  kAcosh, kAsin,     kAsinh,    kAtan,  kAtanh,           kCos,       kCosh,      kSinh,
                      kTan,   kErf,   kCelu,     kElu,      kGelu,  kHardSigmoid,     kHardSwish, kLeakyRelu, kMish,
                      kPRelu, kSelu,  kSoftplus, kSoftsign, kSwish, kThresholdedRelu, kHardmax,   kMean},
                     float32_and({}));
  target.add_kernels({kAttention,
                      kAveragePool,
                      kCol2Im,
                      kConv,
                      kConvTranspose,
                      kDet,
                      kGlobalAveragePool,
                      kGlobalLpPool,
                      kGlobalMaxPool,
                      kGridSample,
                      kGroupNormalization,
                      kInstanceNormalization,
                      kLRN,
                      kLpPool,
                      kMaxRoiPool,
                      kMaxUnpool,
                      kMeanVarianceNormalization,
                      kMultinomial,
                      kGRU,
                      kLSTM,
                      kRNN,
                      kRotaryEmbedding},
                     float32_and({}));
  target.add_kernels({kBatchNormalization,
                      kCeil,
                      kDFT,
                      kExp,
                      kFloor,
                      kGemm,
                      kIsInf,
                      kIsNaN,
                      kLayerNormalization,
                      kLog,
                      kLogSoftmax,
                      kLpNormalization,
                      kRMSNormalization,
                      kReciprocal,
                      kRoiAlign,
                      kRound,
                      kSTFT,
                      kSigmoid,
                      kSin,
                      kSoftmax,
                      kSqrt,
                      kSum,
                      kTanh,
                      kRelu},
                     float32_and({kF64}));

  target.add_kernels({kAdd, kSub, kMul, kDiv, kMatMul, kCumProd}, concatenated(wide_numbers, {kU32, kU64}));
  target.add_kernels({kAdd, kSub, kMul, kDiv}, numbers, 14);
  target.add_kernels({kAbs, kMod, kSign, kShrink, kGreater, kGreaterOrEqual, kLess, kLessOrEqual}, numbers);
  target.add_kernels({kNeg}, concatenated(wide_numbers, {kI8, kI16}));
  target.add_kernels({kBitShift}, {kU8, kU32, kU64});
  target.add_kernels({kCumSum, kEinsum, kPow, kRange, kReduceL1, kReduceL2, kReduceLogSum, kReduceLogSumExp, kReduceMax,
                      kReduceMean, kReduceMin, kReduceProd, kReduceSum, kReduceSumSquare},
                     wide_numbers);

  target.add_kernels({kArgMax, kArgMin}, concatenated(wide_numbers, {kI8, kU8}));
  target.add_kernels({kTopK}, concatenated(wide_numbers, {kI8, kU8, kI16}));
  target.add_kernels({kMax, kMin, kMaxPool}, float32_and({kF64}));
  target.add_kernels({kClip}, float32_and({}));
  target.add_kernels({kClip, kMax, kMin}, {kF64, kI8, kU8, kI32, kI64, kU32, kU64}, 12);
  target.add_kernels({kMaxPool, kReduceMax, kReduceMin}, {kI8, kU8}, 12);
  target.add_kernels({kUnique}, float32_and({kF64, kI8, kI64, kString}));

  target.add_kernels({kEqual, kExpand, kTile, kSize, kScatterElements, kScatterND},
                     concatenated(numbers, {kBool, kString}));
  target.add_kernels({kNonZero}, float32_and({kI32, kI64, kU8, kBool}));
  target.add_kernels({kWhere}, concatenated(wide_numbers, {kU8, kString}));
  target.add_kernels({kPad}, concatenated(wide_numbers, {kI8, kU8, kU32, kU64, kBool}));
  target.add_kernels({kTrilu}, float32_and({kF64, kI64, kBool}));
  target.add_kernels({kSplitToSequence}, concatenated(wide_numbers, {kBool, kString}));
  target.add_kernels({kDepthToSpace}, float32_and({kF64, kU8}));
  target.add_kernels({kSpaceToDepth}, float32_and({kF64}));
  target.add_kernels({kResize}, float32_and({kI32, kI8, kU8}));
}

}  // namespace tensorferry::onnxruntime
