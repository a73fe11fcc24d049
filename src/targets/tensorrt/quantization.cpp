// TensorRT's int8 and int4 exist only as quantized numbers with a zero point of 0.
#include "targets/quantization.h"
#include "ir/tensor_views.h"
#include "ops/rebuild.h"
#include "targets/tensorrt/faults.h"

namespace tensorferry::tensorrt {
namespace {

constexpr int64_t kMiddleOfByte = 128;

bool is_quantizer(const Node& node) { return node.op.is(Op::kQuantizeLinear, Op::kDequantizeLinear); }
DType levels_of(const Node& quantizer) {
  return (quantizer.op == Op::kQuantizeLinear ? quantizer.output() : quantizer.input(0)).dtype();
}

// Bytes without a sign whose zero lies in the middle are int8 by another name.
bool is_symmetric(const Node& quantizer) {
  const DType dtype = levels_of(quantizer);
  const Value zero_point = quantizer.optional_input(2);
  const Floats scales = quantizer.input(1).constant() ? quantizer.input(1).constant()->floats() : Floats{0};
  const bool is_narrow_weight =
      dtype == DType::kI4 && quantizer.input(0).constant() && quantizer.input(0).constant()->count() % 2 == 0;
  const bool has_blocks = quantizer.attrs.integer("block_size", 0) != 0;
  if (!std::ranges::all_of(scales, [](double scale) { return scale > 0; }) || (has_blocks && !is_narrow_weight))
    return false;
  const auto is_everywhere = [&](int64_t level) {
    if (!zero_point || !zero_point.constant()) return !zero_point && level == 0;
    const Ints levels = in_whole_bytes(*zero_point.constant()).ints();
    return std::ranges::count(levels, level) == std::ssize(levels);
  };
  return dtype == DType::kU8 ? is_everywhere(kMiddleOfByte)
                             : (dtype == DType::kI8 || is_narrow_weight) && is_everywhere(0);
}

// A pair stays or goes as a whole.
bool is_kept(const Node& quantizer) {
  if (!is_symmetric(quantizer)) return false;
  const bool is_signed = levels_of(quantizer) != DType::kU8;
  if (quantizer.op == Op::kQuantizeLinear) {
    return std::ranges::all_of(quantizer.output().uses(), [&](const Use& use) {
      if (use.node->is_terminator()) return is_signed && !use.node->graph()->owner();
      return use.node->op == Op::kDequantizeLinear && use.index == 0 && is_symmetric(*use.node);
    });
  }
  const Value x = quantizer.input(0);
  if (const Node* before = x.produced_by(Op::kQuantizeLinear)) return is_kept(*before);
  return x.constant() || (is_signed && !x.producer() && !x.graph()->owner());
}

Value centred(Builder& b, Value bytes) { return b.cast(b.sub(bytes, kMiddleOfByte), DType::kI8); }

Legalised in_symmetric_form(Rebuilder& rebuilder, const Node& node, Values inputs) {
  if (!is_quantizer(node) || !is_integer(levels_of(node))) return std::nullopt;
  Builder& b = rebuilder.builder();
  if (is_kept(node)) {
    if (levels_of(node) != DType::kU8) return std::nullopt;
    inputs[2] = centred(b, inputs[2]);
    if (node.op == Op::kDequantizeLinear && inputs[0].constant()) inputs[0] = centred(b, inputs[0]);
    Attributes attrs = node.attrs;
    if (node.op == Op::kQuantizeLinear) attrs.erase("output_dtype");
    return b.emit({node.op, inputs, attrs});
  }
  const Call call{node.op, inputs, node.attrs};
  const auto quantizer = LinearQuantizer::of(call, node.output().type());
  return quantizer ? Values{quantizer->by_arithmetic(b)}
                   : computed_quantizer_by_arithmetic(b, call, node.output().type());
}

// Steps of 1 make a quantizer a cast.
Legalised cast_by_quantizer(Builder& b, const Call& call, const Type& result, const Goal& goal) {
  constexpr int kFirstOpsetWithFourBits = 21;
  Value x = call.input(0);
  if (goal.opset < kFirstOpsetWithQuantizers && (result.dtype == DType::kI8 || bit_width(x.dtype()) <= 8) &&
      x.dtype() != DType::kBool) {
    refuse_below_opset(kFirstOpsetWithQuantizers);
  }
  const Value step = b.scalar(1, DType::kF32);
  if (result.dtype == DType::kI8) {
    const Value whole = is_float(x.dtype()) ? b.cast(x, DType::kI32) : x;
    return Values{b.op(Op::kQuantizeLinear, {b.cast(whole, DType::kF32), step, b.scalar(0, DType::kI8)})};
  }
  if (x.constant() && x.dtype() == DType::kU8) {
    return Values{b.cast(b.add(b.op(Op::kDequantizeLinear, {centred(b, x), step}), kMiddleOfByte), result.dtype)};
  }
  if (x.constant() && is_integer(x.dtype()) && bit_width(x.dtype()) < 8) {
    const bool stays_packed =
        x.dtype() == DType::kI4 && goal.opset >= kFirstOpsetWithFourBits && x.constant()->count() % 2 == 0;
    if (!stays_packed) x = b.constant(in_whole_bytes(*x.constant()).reinterpreted(DType::kI8));
  }
  if (x.dtype() != DType::kI8 && x.dtype() != DType::kI4) return std::nullopt;
  return Values{b.cast(b.op(Op::kDequantizeLinear, {x, step}), result.dtype)};
}

}  // namespace

Model with_symmetric_quantizers(Model model) {
  bool has_any = false;
  walk(model.main(), [&](const Node& node) { has_any |= is_quantizer(node); });
  return has_any ? rebuild(model, in_symmetric_form) : std::move(model);
}

Faults quantization_faults() {
  return {
      {"zero points", kShown, {Op::kDequantizeLinear, Op::kQuantizeLinear}, CuredIn{"symmetric-quantizers"}},
      {"casts of quantized types", kShown, {Op::kCast}, cast_by_quantizer},
  };
}

}  // namespace tensorferry::tensorrt
