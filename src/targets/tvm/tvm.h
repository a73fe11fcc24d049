#pragma once

#include "targets/target.h"

namespace tensorferry::tvm {

Target target();

}  // namespace tensorferry::tvm
