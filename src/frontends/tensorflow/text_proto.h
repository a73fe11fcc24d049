#pragma once

#include "support/bytes.h"

namespace tensorferry::tf {

enum class MessageKind : uint8_t { kGraph, kMetaGraph, kSavedModel, kStepList };

/// The name of the first field, if `content` starts as a protobuf in text form does; else "".
std::string first_text_field(std::string_view content);

/// `content` in the binary form, whichever form it has.
Bytes as_binary(const Bytes& content, MessageKind kind);

}  // namespace tensorferry::tf
