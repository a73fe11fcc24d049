// The regions of reduce, scatter, sort and their kin, which StableHLO calls on scalars.
#pragma once

#include "ops/lowering.h"

namespace tensorferry::hlo {

/// The ways of combining two values for which ONNX has operators. On bools, kMax is "or" and kMin is "and".
enum class Combiner : uint8_t { kAdd, kMul, kMax, kMin, kReplace, kOther };

/// A region as ONNX operators, whichever format it came from. It can be examined, and applied to whole tensors.
class ScalarFunction {
 public:
  /// The region takes a scalar of the element type of each of `like`.
  ScalarFunction(Builder& b, const SourceOp& op, size_t region, const Values& like, size_t results);
  ScalarFunction(const ScalarFunction&) = delete;
  ScalarFunction& operator=(const ScalarFunction&) = delete;
  ~ScalarFunction() { graph_.clear(); }

  /// Applies it element by element. The arguments broadcast, and each result has their common shape.
  Values operator()(const Values& arguments) const;

  /// For a function of n old and n new values: how result `index` combines its own two.
  Combiner combiner(size_t index) const;
  bool uses_argument(size_t index) const { return !graph_.arguments()[index].uses().empty(); }

  /// Whether it only compares and picks values, each within one of the `groups` that the arguments belong to, and
  /// with no constant other than 0 and NaN. A few probes then show all that it does.
  bool only_compares(const Ints& groups) const;
  /// Its results for these columns of numbers; nothing if they cannot be computed beforehand.
  std::optional<std::vector<Floats>> probe(const std::vector<Floats>& columns) const;

 private:
  Builder& b_;
  Graph& graph_;
};

/// Numbers of a type that stand in every relation to one another and to 0, with -0 and NaN for floats.
Floats probe_values(DType dtype);

/// Null for kReplace and kOther.
Value identity_of(Builder& b, Combiner combiner, DType dtype);
/// Combines `init` into `x`, unless it is the identity.
Value with_initial_value(Builder& b, Combiner combiner, Value x, Value init);
/// With one of ONNX's reductions.
Value reduce_with(Builder& b, Combiner combiner, Value x, const Ints& axes);
/// With any associative function, in the order of the elements.
Values reduce_with(Builder& b, const std::function<Values(const Values&)>& function, const Values& inputs,
                   const Values& inits, const Ints& axes);

}  // namespace tensorferry::hlo
