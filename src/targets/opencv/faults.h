// Each file in this folder ends in its table. tests/python/test_opencv.py has a test for each row that is kShown.
#pragma once

#include "targets/equivalents.h"
#include "targets/legalise.h"

namespace tensorferry::opencv {

inline constexpr Evidence kShown = {Evidence::kTest, "5.1"};

Target target_of_release_4();

Faults fusion_faults();
Faults indexing_faults();
Faults layer_faults();
Faults number_faults();
Faults region_faults();

/// The parts of Target::finish. They edit a legalised model in place, since a Builder would drop what they add.
void fence_off_wrong_fusions(Model& legal);
void fence_off_regions(Model& legal);
void hide_constants(Model& legal);
void spell_out_defaults(Model& legal);
/// Puts an Identity in front of an operand. OpenCV fuses nothing across it, and copies only what has other readers.
void fence(Node& user, size_t operand);

bool has_slopes_by_channel(const Call& prelu);
/// Whether an LSTM, GRU or RNN has more than OpenCV's layer reads.
bool is_unusual_recurrence(const Node& layer);

}  // namespace tensorferry::opencv
