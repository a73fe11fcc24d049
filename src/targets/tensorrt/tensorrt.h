#pragma once

#include "targets/target.h"

namespace tensorferry::tensorrt {

Target target();

}  // namespace tensorferry::tensorrt
