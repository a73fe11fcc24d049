#pragma once

#include "targets/target.h"

namespace tensorferry::tensorrt {

inline constexpr Release kOldestRelease = {8, 6};

Target target(Release release);

}  // namespace tensorferry::tensorrt
