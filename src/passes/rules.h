// Each file of rules ends in its table. optimise/optimise.cpp says when each table runs.
#pragma once

#include "passes/rewrite.h"

namespace tensorferry {

RewriteRules activation_rules();
RewriteRules arithmetic_rules();
RewriteRules attention_rules();
RewriteRules block_rules();
RewriteRules convolution_rules();
RewriteRules dense_layer_rules();
RewriteRules dilation_rules();
RewriteRules einsum_rules();
RewriteRules movement_rules();
RewriteRules normalization_folding_rules();
RewriteRules normalization_rules();
RewriteRules piecewise_rules();
RewriteRules recurrent_direction_rules();
RewriteRules recurrent_loop_rules();
RewriteRules resizing_rules();
RewriteRules rotary_rules();
RewriteRules sign_bit_rules();
RewriteRules softmax_rules();
RewriteRules upsampling_rules();
RewriteRules weight_folding_rules();
/// Also by filters that only some engines and opsets have.
RewriteRules wide_filter_resizing_rules();

}  // namespace tensorferry
