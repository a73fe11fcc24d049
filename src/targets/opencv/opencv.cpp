#include "targets/opencv/opencv.h"

#include "targets/limits.h"
#include "targets/onnxruntime/onnxruntime.h"

namespace tensorferry::opencv {

Target target(Release release) {
  Target t = compiler_target("opencv", "OpenCV", {Evidence::kDocuments, "5.1"});
  t.release = release;
  onnxruntime::presume_like_kernels(t);
  return t;
}

}  // namespace tensorferry::opencv
