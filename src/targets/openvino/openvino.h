#pragma once

#include "targets/target.h"

namespace tensorferry::openvino {

Target target();

}  // namespace tensorferry::openvino
