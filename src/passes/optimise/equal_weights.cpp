#include "passes/optimise/equal_weights.h"

#include <unordered_set>

#include "passes/optimise/weight_relations.h"

namespace tensorferry {
namespace {

// Weights that differ nearly always do so in a few elements already, and then are not read any further.
std::string fingerprint(const Tensor& tensor) {
  constexpr int64_t kSampled = 4;
  std::string sample;
  for (const int64_t first : {int64_t{0}, tensor.count() / 2, tensor.count() - kSampled}) {
    tensor.with_block(first, kSampled, [&](std::string_view bytes) { sample += bytes; });
  }
  tensor.evict();
  return sample;
}

}  // namespace

void share_equal_weights(Model& model) {
  std::map<std::pair<DType, Ints>, Values> by_type;
  std::unordered_set<Value, ValueHash> seen;
  walk(model.main(), [&](const Node& node) {
    for (const Value input : node.inputs()) {
      const Tensor* tensor = input ? input.constant() : nullptr;
      if (!tensor || tensor->count() <= kSmallTensor || tensor->is_splat() || tensor->dtype() == DType::kString)
        continue;
      if (seen.insert(input).second) by_type[{tensor->dtype(), tensor->dims()}].push_back(input);
    }
  });
  for (const auto& [type, weights] : by_type) {
    if (weights.size() == 1) continue;
    std::map<std::string, Value> kept;
    for (const Value weight : weights) {
      const auto [first, added] = kept.try_emplace(fingerprint(*weight.constant()), weight);
      if (!added && RelationFinder(*weight.constant()).equals(*first->second.constant()))
        weight.replace_all_uses_with(first->second);
    }
  }
}

}  // namespace tensorferry
