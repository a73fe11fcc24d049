// TFLite's builtin and custom operators.
//
// A node "tfl.NAME" has the builtin's inputs, as real numbers, and the attributes that options.cpp lists. A recurrent
// one has a further output for each input in its attribute "updated_inputs". A node "tfl.custom.NAME" has its bytes in
// the attribute "options". Names in lower case are the reader's own.
#pragma once

#include "ops/lowering.h"

namespace tensorferry::tflite {

extern const Dialect kDialect;
/// Sorted, without the reader's own.
Strings supported_operators();

}  // namespace tensorferry::tflite
