#pragma once

#include <onnx/defs/schema.h>

#include <map>
#include <optional>

namespace tensorferry {

/// The schemas of another registry. The library's shape inference copies the types of all outer values for each
/// subgraph, which takes quadratic time. With these schemas it copies those that the subgraph names, and finds the
/// same.
class NarrowedScopes : public onnx::ISchemaRegistry {
 public:
  explicit NarrowedScopes(const onnx::ISchemaRegistry& registry) : registry_(registry) {}

  const onnx::OpSchema* GetSchema(const std::string& op, int opset, const std::string& domain) const override;

 private:
  const onnx::ISchemaRegistry& registry_;
  mutable std::map<const onnx::OpSchema*, std::optional<onnx::OpSchema>> narrowed_;
};

}  // namespace tensorferry
