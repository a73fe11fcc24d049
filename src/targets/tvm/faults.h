// Each file in this folder ends in its table. tests/python/test_tvm.py has a test for each row, by its name.
#pragma once

#include "ops/exact.h"
#include "targets/equivalents.h"
#include "targets/legalise.h"

namespace tensorferry::tvm {

inline constexpr Evidence kShown = {Evidence::kTest, "0.27"};

Faults computed_size_faults();
Faults operator_faults();
Faults resize_faults();
Faults selection_faults();
Faults size_faults();
Faults special_value_faults();
Faults window_faults();

/// Guards against NaN, infinities, empty axes and long shifts.
Model with_special_values(Model model);
/// Makes every size one that the importer can follow.
void spell_sizes(Model& legal);

/// Gives a value that a cure has just built the sizes of what it replaces, which inference may spell otherwise.
Value with_type(Builder& b, Value built, const Type& type);
/// A Gather of `count` elements from `first` on.
Value take_run(Builder& b, Value x, int64_t axis, Operand first, const Dim& count, int64_t step = 1);

}  // namespace tensorferry::tvm
