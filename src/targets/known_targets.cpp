#include <cstdlib>

#include "targets/onnxruntime/onnxruntime.h"
#include "targets/spellings.h"
#include "targets/tensorrt/tensorrt.h"
#include "targets/tvm/tvm.h"

namespace tensorferry {
namespace {

Target plain_target() {
  return {.name = "plain", .title = "ONNX", .has_fused_attention = true, .spellings = usual_spellings()};
}

}  // namespace

const Target* find_target(std::string_view name) {
  static const Target targets[] = {onnxruntime::target(), tensorrt::target(), tvm::target(), plain_target()};
  const Target* found = std::ranges::find(targets, name, &Target::name);
  return found == std::end(targets) ? nullptr : found;
}

const Target& target_for(Engine engine) {
  const char* name = std::getenv("TENSORFERRY_TARGET");
  if (!name) name = engine == Engine::kTensorRt ? "tensorrt" : engine == Engine::kTvm ? "tvm" : "onnxruntime";
  const Target* target = find_target(name);
  if (!target) fail("TENSORFERRY_TARGET is {}, which is no target", quote(name));
  return *target;
}

}  // namespace tensorferry
