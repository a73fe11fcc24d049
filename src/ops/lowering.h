// Turns a model of source operators into one of ONNX operators.
//
// Readers of every format share these source operators:
//   core.If(condition)          two regions without arguments; the condition is a bool with one element
//   core.Case(index)            regions without arguments; an index that is out of range takes the last
//   core.While(values...)       a condition region and a body region, which both take the values
//   core.ReadVariable()         {name}, and core.AssignVariable(value) {name}, in the order in which they run;
//                               ModelInfo::variables has the saved values
//   core.Refused(inputs...)     attributes_of(refusal), for a node that the reader itself cannot take
// ONNX operators may stand among them, and are copied.
#pragma once

#include <array>
#include <unordered_map>

#include "ops/builder.h"

namespace tensorferry {

class Rebuilder;

/// What a lowering sees of its node. The inputs are values of the new model.
class SourceOp : public SourceCall {
 public:
  /// For a lowering that builds on another.
  explicit SourceOp(SourceCall call) : SourceCall(std::move(call)) {}
  SourceOp(const Node& node, const Values& new_inputs, Rebuilder& rebuilder);

  /// `auto [x, y] = op.first<2>();`
  template <size_t N>
  std::array<Value, N> first() const {
    std::array<Value, N> values;
    for (size_t i = 0; i < N; ++i) values[i] = input(i);
    return values;
  }

  /// Refuses the node unless the input is constant; `what` names it in the message.
  const Tensor& constant_input(size_t index, std::string_view what) const;

  /// The node in the source model, with the types that the source declares and its regions.
  const Node& node() const;
  /// Lowers one of its regions where the builder stands.
  Values inline_region(size_t index, const Values& arguments) const;

 private:
  const Node* node_ = nullptr;
  Rebuilder* rebuilder_ = nullptr;
};

/// Maps values to values. Outputs that it leaves out, or null, are refused if a model uses them.
using Lowering = Values (*)(Builder&, const SourceOp&);
using LoweringTable = std::unordered_map<std::string_view, Lowering>;

/// The operators of one format: those whose name starts with `prefix`, looked up by the rest of their name.
struct Dialect {
  std::string_view prefix;
  Lowering (*find)(std::string_view name);
};

Model lower(const Model& source, const std::vector<Dialect>& dialects);

}  // namespace tensorferry
