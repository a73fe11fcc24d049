#include "ops/window_attributes.h"

#include "ir/axes.h"
#include "support/error.h"

namespace tensorferry {

WindowAttributes::WindowAttributes(const Attributes& attrs, size_t spatial)
    : strides(attrs.ints("strides", Ints(spatial, 1))),
      dilations(attrs.ints("dilations", Ints(spatial, 1))),
      pads(attrs.ints("pads", Ints(2 * spatial, 0))),
      auto_pad(attrs.text("auto_pad", "NOTSET")) {
  if (strides.size() != spatial || dilations.size() != spatial || pads.size() != 2 * spatial) {
    refuse("its strides, dilations or pads do not fit {} spatial axes", spatial);
  }
  for (const int64_t step : concatenated(strides, dilations)) {
    if (step < 1) refuse("it has a stride or dilation of {}", step);
  }
}

}  // namespace tensorferry
