// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tensorferry {

/// The numbers are ONNX's. Types of fewer than 8 bits take a byte each in memory, and are packed on writing.
enum class DType : uint8_t {
  kUndefined = 0,
  kF32 = 1,
  kU8 = 2,
  kI8 = 3,
  kU16 = 4,
  kI16 = 5,
  kI32 = 6,
  kI64 = 7,
  kString = 8,
  kBool = 9,
  kF16 = 10,
  kF64 = 11,
  kU32 = 12,
  kU64 = 13,
  kC64 = 14,
  kC128 = 15,
  kBF16 = 16,
  kF8E4M3FN = 17,
  kF8E4M3FNUZ = 18,
  kF8E5M2 = 19,
  kF8E5M2FNUZ = 20,
  kU4 = 21,
  kI4 = 22,
  kF4E2M1 = 23,
  kF8E8M0 = 24,
  kU2 = 25,
  kI2 = 26,
};

/// Fails if ONNX has no type of this number.
DType dtype_from_onnx(int64_t number);

/// "f32", as in the text form.
std::string_view short_name(DType dtype);
std::optional<DType> dtype_from_short_name(std::string_view name);
/// "float32", for messages.
std::string_view name_of(DType dtype);
/// "float", as in ONNX's schemas.
std::string_view onnx_name(DType dtype);

int bit_width(DType dtype);
/// Bytes per element in memory; 0 for strings.
int byte_size(DType dtype);

bool is_float(DType dtype);
bool is_signed_integer(DType dtype);
bool is_unsigned(DType dtype);
bool is_integer(DType dtype);
bool is_complex(DType dtype);
/// Whether `convert_elements` takes it: bool, the integers, and floats of 16 bits or more.
bool is_computable(DType dtype);
/// Whether every value of `from` is a value of `to`.
bool holds_exactly(DType to, DType from);

/// The range of an integer type. That of uint64 is cut at the largest int64.
int64_t lowest_integer(DType dtype);
int64_t highest_integer(DType dtype);
/// Of a float type of 16 bits or more: its largest finite value, and the gap between 1 and the next one.
double largest_finite(DType dtype);
double epsilon_of(DType dtype);

/// Converts as ONNX's Cast does; a float outside an integer's range saturates. Neither side need be aligned.
void convert_elements(DType from, const char* in, DType to, char* out, int64_t count);

}  // namespace tensorferry
