#pragma once

#include "ir/attributes.h"

namespace tensorferry {

/// The attributes that ONNX's convolutions and pools share.
struct WindowAttributes {
  Ints strides, dilations, pads;
  std::string auto_pad;

  WindowAttributes(const Attributes& attrs, size_t spatial);
  bool same() const { return auto_pad.starts_with("SAME"); }
  Dim padding(size_t i) const { return Dim(pads[i]) + pads[i + strides.size()]; }
  Dim reach(size_t i, const Dim& kernel) const { return (kernel - 1) * dilations[i] + 1; }
};

}  // namespace tensorferry
