// OpenCV fuses nodes by their operators, and mostly checks neither constants nor shapes, nor that two operands are one.
#include <span>

#include "ops/operators.h"
#include "targets/opencv/faults.h"
#include "targets/quantization.h"

namespace tensorferry::opencv {
namespace {

// Whether the value ends a chain of these operators, of which the first is the nearest.
bool comes_of(Value x, std::span<const Op::Id> chain) {
  if (chain.empty()) return true;
  return x && x.produced_by(chain[0]) &&
         std::ranges::any_of(x.producer()->inputs(), [&](Value y) { return comes_of(y, chain.subspan(1)); });
}

// Its importer takes these for Mish, Celu, Gelu, Softplus, a softmax or a normalization, whatever the other operands
// are.
bool resembles_function(const Node& user, Value x) {
  using enum Op::Id;
  static const std::pair<Op::Id, Ops> kPatterns[] = {{kMul, {kTanh, kSoftplus}},
                                                     {kMul, {kElu, kDiv}},
                                                     {kLog, {kAdd, kExp}},
                                                     {kDiv, {kReduceSum, kExp}},
                                                     {kLog, {kReduceSum, kExp}},
                                                     {kDiv, {kReduceL2}},
                                                     {kClip, {kReduceL2}},
                                                     {kMax, {kReduceSum, kMul}},
                                                     {kClip, {kReduceSum, kMul}},
                                                     {kSqrt, {kReduceSum, kPow}},
                                                     {kAdd, {kTanh, kMul, kAdd}},
                                                     {kAdd, {kErf, kDiv}},
                                                     {kAdd, {kReduceMean, kPow, kSub}}};
  return std::ranges::any_of(kPatterns,
                             [&](const auto& row) { return user.op == row.first && comes_of(x, row.second); });
}

// It draws a chain of elementwise operators into the layer in front of them.
bool ends_chain_from(Value x, bool (*is_head)(Op), int steps_left = 8) {
  const Node* node = x ? x.producer() : nullptr;
  if (!node || x.uses().size() > 1 || steps_left == 0) return false;
  if (is_head(node->op)) return true;
  const bool is_link = is_unary_elementwise(node->op) || is_broadcasting(node->op) ||
                       node->op.is(Op::kBatchNormalization, Op::kClip, Op::kPRelu);
  return is_link && node->op != Op::kIdentity &&
         std::ranges::any_of(node->inputs(), [&](Value y) { return ends_chain_from(y, is_head, steps_left - 1); });
}

bool have_one_shape(Value x, Value y) { return x.has_rank() && y.has_rank() && x.shape() == y.shape(); }

// The fused layer keeps its own shape, wants a residual of that shape, and reads any bias along the last axis.
bool broadcasts_wrongly(const Node& user, size_t operand) {
  if (!is_broadcasting(user.op) || user.inputs().size() != 2) return false;
  const Value x = user.input(operand);
  const Value other = user.input(1 - operand);
  const bool adds = user.op.is(Op::kAdd, Op::kSum);
  if (!other.constant())
    return adds && !have_one_shape(x, other) && ends_chain_from(x, [](Op op) { return op == Op::kConv; });
  if (adds && x.produced_by(Op::kMatMul) && (other.rank() > 1 || x.dtype() != DType::kF32)) return true;
  const bool may_widen = other.rank() > 0 && !have_one_shape(x, user.output());
  return may_widen && ends_chain_from(x, [](Op op) { return is_layer(op) || has_trait(op, kNormalizes); });
}

// It scales after it has subtracted the maximum.
bool is_scaled_by_negative(Value x) {
  const Node* node = x.producer();
  return node && node->op.is(Op::kMul, Op::kDiv) &&
         std::ranges::any_of(node->inputs(), [](Value factor) { return factor.uniform().value_or(1) <= 0; });
}

bool is_fused_wrongly(const Node& user, size_t operand) {
  const Value x = user.input(operand);
  if (user.op == Op::kMatMul) return x.produced_by(Op::kSoftmax);
  if (user.op == Op::kSoftmax) return is_scaled_by_negative(x);
  return resembles_function(user, x) || broadcasts_wrongly(user, operand);
}

// Between two quantizers it takes integer kernels, of which some fail and some are wrong. Only weights stay quantized.
Legalised quantize_in_floats(Builder& b, const Call& call, const Type& result, const Goal&) {
  auto quantizer = LinearQuantizer::of(call, result);
  if (!quantizer) {
    if (auto computed = computed_quantizer_by_arithmetic(b, call, result)) return computed;
    refuse("OpenCV cannot take this form of {}", call.op.name());
  }
  if (const Tensor* weights = quantizer->quantizes ? nullptr : quantizer->x.constant()) {
    if (bit_width(quantizer->integer) >= 8 && quantizer->quantization.block_size == 0) return std::nullopt;
    quantizer->x = b.constant(in_whole_bytes(*weights));
  }
  return Values{quantizer->by_arithmetic(b)};
}

}  // namespace

void fence(Node& user, size_t operand) {
  const Value x = user.input(operand);
  const OriginPtr origin = x.producer()  ? x.producer()->origin
                           : user.origin ? user.origin
                                         : make_origin(x.name(), "output");
  user.set_input(operand, user.graph()->add_node(Op::kIdentity, {x}, {}, {x.type()}, origin, &user).output());
}

void fence_off_wrong_fusions(Model& legal) {
  walk(legal.main(), [](Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value x = node.inputs()[i];
      if (x && x.producer() && !x.is_blocked() && is_standard(node.op) && is_fused_wrongly(node, i)) fence(node, i);
    }
  });
}

Faults fusion_faults() {
  using enum Op::Id;
  constexpr CuredIn kFences = {"finish"};
  return {
      {"any gate as HardSwish", kShown, {kHardSigmoid}, CuredIn{"legalise"}},
      {"any gate as Mish", kShown, {kMul}, kFences},
      {"any sum as Softplus", kShown, {kLog}, kFences},
      {"crash in Celu", kShown, {kMul}, kFences},
      {"any cubic as Gelu", kShown, {kAdd}, kFences},
      {"norm over all axes", kShown, {kDiv}, kFences},
      {"residual that broadcasts", kShown, {kAdd}, kFences},
      {"bias by rows", kShown, {kAdd}, kFences},
      {"constant that widens a layer", kShown, {kMul}, kFences},
      {"negative scale of Softmax", kShown, {kSoftmax}, kFences},
      {"any attention as the usual one", {Evidence::kDocuments, "5.1"}, {kMatMul}, kFences},
      {"quantized layers", kShown, {kDequantizeLinear, kQuantizeLinear}, quantize_in_floats},
  };
}

}  // namespace tensorferry::opencv
