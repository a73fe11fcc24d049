// Lists of tensors, with TensorFlow's meaning: an item that was never written reads as zeros.
//
// They are internal operators until passes/lists.cpp turns them into tensors or, as the last resort, into ONNX's
// sequences. Lengths and indices are integer scalars.
#pragma once

#include "ops/builder.h"
#include "ops/operators.h"

namespace tensorferry::lists {

//   New(length, [shape]) {item}    FromTensor(x)       Length(list)           Get(list, index)    Stack(list)
//   Set(list, index, item) {grows}   Push(list, item)    Resize(list, length)   Concat(list)

inline bool is_list_op(Op op) { return has_trait(op, kOnLists); }

/// `item` is what the source declares. `shape`, if not null, gives sizes at run time, with -1 for any.
Value make(Builder& b, Value length, const Type& item, Value shape = {});
Value from_tensor(Builder& b, Value x);
/// An int64 scalar.
Value length(Builder& b, Value list);
/// `declared` serves while nothing is known to have been written.
Value get(Builder& b, Value list, Value index, const Type& declared = {});
/// With `grows`, an index past the end lengthens the list.
Value set(Builder& b, Value list, Value index, Value item, bool grows);
Value push(Builder& b, Value list, Value item);
Value resize(Builder& b, Value list, Value length);
Value stack(Builder& b, Value list, const Type& declared = {});
Value concat(Builder& b, Value list, const Type& declared = {});

/// Builds one of these operators anew, so that it is inferred and simplified again.
Value emit(Builder& b, const Call& call);

}  // namespace tensorferry::lists
