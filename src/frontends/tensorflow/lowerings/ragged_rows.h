// The rows of a ragged tensor as variants, which is how tf.map_fn goes through one.
//
// A scalar variant is the dense row itself. A vector of them is a list of rows inside a refusal, so that it stops the
// conversion unless the operators that know it take the list out again.
#pragma once

#include "ops/builder.h"

namespace tensorferry::tf {

Value wrap_rows(Builder& b, Value list);
/// The list, or null if the value is no vector of rows.
Value unwrap_rows(Value variants);

}  // namespace tensorferry::tf
