#pragma once

#include "ir/model.h"

namespace tensorferry {

/// For an engine without float64. Where that type lives only inside single operators of the source, such as a
/// spectrogram or a sort, and nothing there rounds to whole numbers, it becomes float32. Any other model is returned.
Model in_single_precision(Model model);

}  // namespace tensorferry
