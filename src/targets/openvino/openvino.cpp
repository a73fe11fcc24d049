#include "targets/openvino/openvino.h"

#include "targets/limits.h"
#include "targets/onnxruntime/onnxruntime.h"

namespace tensorferry::openvino {

Target target() {
  Target t = compiler_target("openvino", "OpenVINO", {Evidence::kDocuments, "2026.5"});
  onnxruntime::presume_like_kernels(t);
  return t;
}

}  // namespace tensorferry::openvino
