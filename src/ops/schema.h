// What the ONNX library knows of an operator, behind an interface without its headers.
#pragma once

#include <map>
#include <set>
#include <string>

#include "ops/call.h"

namespace tensorferry {

/// The opset at which the IR's ONNX operators have their meaning, and the newest that is read. No runtime loads it yet,
/// so it is above kNewestOpset, the newest that is written.
inline constexpr int kIrOpset = 29;

/// Before opset 29, HammingWindow weighed by this and by its difference to 1.
inline constexpr double kOldHammingAlpha = 25.0 / 46;

struct Signature {
  struct Parameter {
    /// Parameters with one variable have one type.
    std::string variable;
    /// As schemas spell them: "tensor(float)".
    std::set<std::string> types;
    bool takes(const Type& type) const;
  };
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  size_t most_inputs = 0;
  /// Each attribute, with its default if it has one.
  std::map<std::string, std::optional<Attribute>, std::less<>> attributes;

  /// The last parameter stands for all further ones.
  const Parameter& input(size_t index) const { return inputs.at(std::min(index, inputs.size() - 1)); }
  const Parameter& output(size_t index) const { return outputs.at(std::min(index, outputs.size() - 1)); }
};

/// Null if the operator does not exist at this version of the default domain.
const Signature* find_signature(Op op, int opset);

/// The version of ai.onnx.ml that was released with this version of the default domain.
int ml_opset_for(int opset);

/// Runs the library's shape inference. Refuses a call that it rejects.
Types infer_with_schema(const Call& call);

/// "ai.onnx.ml.LabelEncoder" is {"ai.onnx.ml", "LabelEncoder"}, and "Add" is {"", "Add"}.
std::pair<std::string, std::string> split_domain(Op op);

}  // namespace tensorferry
