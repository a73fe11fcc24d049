#include "ops/schema_registry.h"

#include <map>
#include <mutex>
#include <unordered_map>

// onnx_schemas.inc, which CMake draws from the library's headers, has a line SCHEMA(set, version, operator) for each.
namespace ONNX_NAMESPACE {
#define SCHEMA(set, version, op) class ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(set, version, op);
#include "onnx_schemas.inc"
#undef SCHEMA
}  // namespace ONNX_NAMESPACE

namespace tensorferry {
namespace {

class LazyRegistry final : public onnx::ISchemaRegistry {
 public:
  LazyRegistry() {
    struct Row {
      const char* set;
      int version;
      const char* op;
      Factory make;
    };
    static constexpr Row kRows[] = {
#define SCHEMA(set, version, op) \
  {#set, version, #op, onnx::GetOpSchema<onnx::ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(set, version, op)>},
#include "onnx_schemas.inc"
#undef SCHEMA
    };
    for (const Row& row : kRows) {
      const char* domain = std::string_view(row.set) == "OnnxML" ? onnx::AI_ONNX_ML_DOMAIN : onnx::ONNX_DOMAIN;
      domains_[domain][row.op][row.version].make = row.make;
    }
  }

  const onnx::OpSchema* GetSchema(const std::string& op, int opset, const std::string& domain) const override {
    const auto operators = domains_.find(domain);
    if (operators == domains_.end()) {
      // The domains for training and previews are too rare to be worth listing.
      return domain.starts_with("ai.onnx.") ? onnx::OpSchemaRegistry::Schema(op, opset, domain) : nullptr;
    }
    const auto versions = operators->second.find(op);
    if (versions == operators->second.end()) return nullptr;
    const auto newest = versions->second.lower_bound(opset);
    return newest == versions->second.end() ? nullptr : &newest->second.schema();
  }

 private:
  using Factory = onnx::OpSchema (*)();

  class Version {
   public:
    Factory make = nullptr;

    const onnx::OpSchema& schema() const {
      std::call_once(is_built_, [this] {
        schema_ = std::make_unique<onnx::OpSchema>(make());
        schema_->Finalize();
      });
      return *schema_;
    }

   private:
    mutable std::once_flag is_built_;
    mutable std::unique_ptr<onnx::OpSchema> schema_;
  };
  using Versions = std::map<int, Version, std::greater<>>;

  std::map<std::string, std::unordered_map<std::string_view, Versions>> domains_;
};

}  // namespace

const onnx::ISchemaRegistry& schema_registry() {
  static const LazyRegistry registry;
  return registry;
}

}  // namespace tensorferry
