// Follows axes through reshapes, transposes and repeats, so that a pattern is found in any order of axes.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// An axis as the factors that run through it, the outermost first. One of size 1 has none.
using Axis = Ints;
using Layout = std::vector<Axis>;

struct Arranged {
  Value value;
  Layout layout;
};

bool reshapes_or_transposes(const Node& node);

/// A factor is split when a reshape parts it, and lists that name it stay valid.
class AxisFactors {
 public:
  /// New factors, one for each axis.
  Layout of_shape(const Dims& shape);
  Dim size(const Axis& axis) const;
  /// In factors that have not been split.
  Axis finest(const Axis& axis) const;
  Axis flat(const Layout& layout) const;

  /// Unset if the shape cuts across a factor.
  std::optional<Layout> reshaped(const Layout& layout, const Dims& shape);
  /// Of the result of a reshape or a transpose.
  std::optional<Layout> after(const Node& move, const Layout& input);
  /// An operand that broadcasts against something of this layout.
  static Arranged aligned(Value operand, const Layout& layout);
  /// What `x` was before reshapes, transposes and repeats. It lacks the factors along which it was repeated.
  Arranged source_of(Arranged x);

  /// Of a value that reshapes, transposes and float casts make of the same source as `known`; unset for any other.
  std::optional<Layout> layout_of(Value value, const Arranged& known);

  /// `x` in another layout, with at most one transpose. It is repeated along factors that it lacks, but with
  /// `may_broadcast` an axis of which it has no factor keeps size 1.
  Value arranged(Builder& b, const Arranged& x, const Layout& layout, bool may_broadcast = false) const;

 private:
  struct Factor {
    Dim size;
    Axis parts = {};
  };

  int64_t add(const Dim& size);
  std::optional<Layout> before(const Node& node, const Layout& output);

  std::vector<Factor> factors_;
};

/// `x` reshaped and then transposed, in one step with the reshapes and transposes that made it.
Value moved_at_once(Builder& b, Value x, const Dims& shape, const Ints& perm);

}  // namespace tensorferry
