// Forms of ONNX operators that the IR spells in another way, since passes or runtimes would misread them.
#pragma once

#include "ops/builder.h"

namespace tensorferry::onnx_input {

/// Each edits the call and returns nothing, or builds its results.
using Built = std::optional<Values>;
inline constexpr std::nullopt_t kEdited = std::nullopt;

/// LSTM, GRU and RNN with the batch first.
Built steps_first(Builder& b, Call& call);
/// Einsum on axes of size 1 that broadcast.
Built einsum_without_broadcasts(Builder& b, Call& call);
/// Resize by scales that give one size in float32 and another in float64.
Built resize_to_one_size(Builder& b, Call& call);
/// ScatterElements and ScatterND by the mean.
Built scatter_means_by_sums(Builder& b, Call& call);
/// Gemm on other ranks than 2.
Built gemm_of_matrices(Builder& b, Call& call);

}  // namespace tensorferry::onnx_input
