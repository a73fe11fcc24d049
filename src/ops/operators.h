// What the columns of ir/operators.inc say of an operator.
#pragma once

#include "ops/call.h"

namespace tensorferry {

enum Trait : uint32_t {
  kNoTrait = 0,
  /// Maps each element of its only input to one element, whatever the shape.
  kUnary = 1 << 0,
  /// Works element by element on inputs that broadcast.
  kBroadcasts = 1 << 1,
  kCommutes = 1 << 2,
  kCompares = 1 << 3,
  /// ReduceSum and its kin; not ArgMax.
  kReduces = 1 << 4,
  /// Changes the shape and keeps the order of the elements.
  kReshapes = 1 << 5,
  /// Its result is made of elements of its first operand, at places that do not depend on their values.
  kMoves = 1 << 6,
  /// The same for places that do: maxima and minima over axes or windows.
  kPicks = 1 << 7,
  /// Sums products of its first two operands, of which one is usually weights.
  kLayer = 1 << 8,
  kRecurs = 1 << 9,
  /// Two runs on the same inputs may differ.
  kDraws = 1 << 10,
  kNormalizes = 1 << 11,
  /// A convolution or a pool, on [batch, channels, image...].
  kSlides = 1 << 12,
  kScatters = 1 << 13,
  kOnSequences = 1 << 14,
  kComposite = 1 << 15,
  kInternal = 1 << 16,
  kOnLists = 1 << 17,
};

/// How the axes of the result follow from those of the operands, which says how a transpose passes through.
enum class Axes : uint8_t {
  /// Each has a role by its position.
  kFixed,
  /// Those of the first operand, none of which is special.
  kKept,
  kBroadcast,
  /// As kBroadcast, but for the one that `axis` names.
  kJoined,
  /// As kKept, but for the one that `axis` names, which is split, read along, searched, indexed, or has a scale each.
  kSplit,
  kReadAlong,
  kSearched,
  kGathered,
  kScaled,
  /// An operand names axes, or has an entry or two for each.
  kReduced,
  kSliced,
  kResized,
  kExpanded,
  kReshaped,
  /// `batch_axis` and `time_axis` name two.
  kTimed,
};

struct Evaluation;

struct Operator {
  uint32_t traits;
  Types (*infer)(const Call&);
  std::optional<Tensor> (*fold)(const Evaluation&);
  Axes axes;
};

/// An operator outside the table has no trait.
const Operator& operator_of(Op op);
inline bool has_trait(Op op, uint32_t any_of) { return (operator_of(op).traits & any_of) != 0; }

inline bool is_unary_elementwise(Op op) { return has_trait(op, kUnary); }
inline bool is_broadcasting(Op op) { return has_trait(op, kBroadcasts); }
inline bool is_comparison(Op op) { return has_trait(op, kCompares); }
inline bool is_commutative(Op op) { return has_trait(op, kCommutes); }
inline bool is_reduction(Op op) { return has_trait(op, kReduces); }
inline bool is_reshaping(Op op) { return has_trait(op, kReshapes); }
inline bool moves_elements(Op op) { return has_trait(op, kMoves); }
inline bool picks_elements(Op op) { return has_trait(op, kPicks); }
inline bool is_layer(Op op) { return has_trait(op, kLayer); }
inline bool is_random(Op op) { return has_trait(op, kDraws); }
/// Belongs to ONNX's default domain.
inline bool is_standard(Op op) { return op.id() < Op::kLabelEncoder; }

}  // namespace tensorferry
