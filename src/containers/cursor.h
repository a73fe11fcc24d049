#pragma once

#include "support/bytes.h"
#include "support/error.h"

namespace tensorferry {

/// Reads little-endian fields one after another, and fails at the end of the bytes.
class Cursor {
 public:
  explicit Cursor(Bytes bytes, uint64_t position = 0) : bytes_(std::move(bytes)) { skip(position); }

  uint64_t left() const { return bytes_.size() - position_; }
  Cursor& skip(uint64_t size) {
    if (size > left()) fail("it is cut short or corrupt");
    position_ += size;
    return *this;
  }
  Bytes take(uint64_t size) {
    skip(size);
    return bytes_.slice(position_ - size, size);
  }
  Bytes rest() { return take(left()); }
  uint64_t number(uint64_t size) {
    uint64_t value = 0;
    if (size > sizeof value) fail("it is corrupt: a number has {} bytes", size);
    const Bytes field = take(size);
    if (size > 0) std::memcpy(&value, field.data(), size);
    return value;
  }
  uint64_t u8() { return number(sizeof(uint8_t)); }
  uint64_t u16() { return number(sizeof(uint16_t)); }
  uint64_t u32() { return number(sizeof(uint32_t)); }
  uint64_t u64() { return number(sizeof(uint64_t)); }
  Cursor& expect(std::string_view signature) {
    if (take(signature.size()).view() != signature) fail("it is corrupt: a block lacks its signature");
    return *this;
  }
  /// A block of a fixed size, which counts its signature.
  Bytes record(std::string_view signature, uint64_t size) {
    Cursor(*this).expect(signature);
    return take(size);
  }

 private:
  Bytes bytes_;
  uint64_t position_ = 0;
};

}  // namespace tensorferry
