// LSTM, GRU and RNN as loops of plain cells, for engines that lack them or some of their attributes.
#pragma once

#include "targets/target.h"

namespace tensorferry {

/// One Loop for each direction. It serves as the `build` of a BeforeOptimising cure only if the loop is then unrolled,
/// since the optimiser would find the cell again. Otherwise call it from a late pass or a LegaliseRule.
Values recurrence_as_loops(Builder& b, const Call& call);

/// The same for each recurrent node of the model that `is_wanted`. Follow it with unroll_short_loops to have no Loop.
Model with_recurrences_as_loops(Model model, NodeTest is_wanted);

}  // namespace tensorferry
