// Each file in this folder ends in its table. tests/python/test_tensorrt.py has a test for each row that is kShown.
#pragma once

#include "targets/corners.h"
#include "targets/legalise.h"

namespace tensorferry::tensorrt {

/// The edition that builds engines without a GPU.
inline constexpr Evidence kShown = {Evidence::kTest, "RTX 1.7"};
inline constexpr Evidence kDocumented = {Evidence::kDocuments, "8.6, 10.1, 10.15"};
/// TopK takes fewer than this many.
inline constexpr int64_t kTopKLimit = 3840;

Faults control_flow_faults();
Faults product_faults();
Faults quantization_faults();
Faults selection_faults();

RewriteRules attention_spellings();
/// Whether integers are computed from more than constants and shapes.
bool rests_on_data(Value integers);
/// Whether an operand that decides the node's shape changes with a loop's trips, or comes straight of an input that
/// holds no integers. TensorRT works such operands out before the model runs.
bool has_late_size(const Node& node);
bool is_inner_branch_of_any_size(const Node& branches);
bool scans_without_count(const Node& loop);
Model with_simple_control_flow(Model model);
/// Keeps the quantizers that TensorRT takes, and does the work of the others by arithmetic.
Model with_symmetric_quantizers(Model model);

}  // namespace tensorferry::tensorrt
