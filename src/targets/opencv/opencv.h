#pragma once

#include "targets/target.h"

namespace tensorferry::opencv {

inline constexpr Release kOldestRelease = {4, 0};

Target target(Release release);

}  // namespace tensorferry::opencv
