#pragma once

#include "targets/target.h"

namespace tensorferry::tensorrt {

inline constexpr Release kOldestRelease = {8, 5};

Target target(Release release);

}  // namespace tensorferry::tensorrt
