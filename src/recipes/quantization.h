// Integers that stand for real numbers, for every format that has them.
#pragma once

#include "ops/builder.h"

namespace tensorferry {

/// real = (integer - zero_point) * scale
struct Quantization {
  /// float32: a scalar, a vector along `axis`, or one for each run of `block_size` elements along `axis`, of which
  /// the last may be shorter.
  Tensor scale;
  /// In the shape of the scale. Integers, or float32 if any is no level of the quantized type.
  Tensor zero_point;
  int64_t axis = 0;
  int64_t block_size = 0;

  /// Each integer stands for itself.
  static Quantization whole_numbers();
  bool is_per_tensor() const { return scale.rank() == 0; }
  bool operator==(const Quantization& other) const;
  /// The real value of an integer. For a per-tensor quantization only.
  double real(int64_t integer) const;
};

/// For the nodes of a reader, which come before there is a Builder.
Attributes attributes_of(const Quantization& quantization);
Quantization quantization_of(const Attributes& attrs);

/// Rounds half to even and saturates. Gives QuantizeLinear for the types that it has.
Value quantize(Builder& b, Value x, const Quantization& quantization, DType dtype);
/// Gives float32, by DequantizeLinear for the types that it has.
Value dequantize(Builder& b, Value x, const Quantization& quantization);
/// The same two in plain arithmetic.
Value quantize_by_arithmetic(Builder& b, Value x, const Quantization& quantization, DType dtype);
Value dequantize_by_arithmetic(Builder& b, Value x, const Quantization& quantization);
/// Limits real values to the range of the integers, without rounding them.
Value saturate(Builder& b, Value x, const Quantization& quantization, DType dtype);
/// Integers of fewer than 8 bits as int8 or uint8, which is how they lie in memory.
Tensor in_whole_bytes(const Tensor& tensor);
/// The real values of a constant, computed when they are read.
Tensor dequantized(const Tensor& tensor, const Quantization& quantization);

/// The parameters of a QuantizeLinear or DequantizeLinear, if they are constant and of a form that Quantization has.
std::optional<Quantization> quantization_of(const Call& call);

struct QuantizedValue {
  Value integers;
  Quantization quantization;
};
/// What `x` was dequantized from, if anything.
std::optional<QuantizedValue> quantized_source(Value x);
/// The same, if that has 8 bits and one scale.
std::optional<QuantizedValue> dequantized_bytes(Value x);
/// The bytes that `real` was dequantized from, if this QuantizeLinear would give them back. Null otherwise.
Value levels_kept_by(const Node& quantizer, Value real);

/// A dequantized constant as a plain one, for operands too small to be worth a node. Any other value is returned.
Value folded(Builder& b, Value x);

/// Concatenates along the first axis and adds an axis of 1 in front. Quantized constants become one.
Value join_weights(Builder& b, const Values& parts);

/// A transposition that goes into the stored constant where `weights` widens or dequantizes one.
Value transpose_weights(Builder& b, Value weights, const Ints& perm);

}  // namespace tensorferry
