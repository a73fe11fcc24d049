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

std::span<const KnownTarget> known_targets() {
  static const KnownTarget targets[] = {
      {Engine::kOnnxRuntime, onnxruntime::target()},
      {Engine::kTensorRt, tensorrt::target()},
      {Engine::kTvm, tvm::target()},
      {std::nullopt, plain_target()},
  };
  return targets;
}

const Target* find_target(std::string_view name) {
  for (const KnownTarget& known : known_targets()) {
    if (known.target.name == name) return &known.target;
  }
  return nullptr;
}

const Target& target_for(Engine engine) {
  if (const char* name = std::getenv("TENSORFERRY_TARGET")) {
    const Target* target = find_target(name);
    if (!target) fail("TENSORFERRY_TARGET is {}, which is no target", quote(name));
    return *target;
  }
  for (const KnownTarget& known : known_targets()) {
    if (known.engine == engine) return known.target;
  }
  internal_error("the engine {} has no target", static_cast<int>(engine));
}

}  // namespace tensorferry
