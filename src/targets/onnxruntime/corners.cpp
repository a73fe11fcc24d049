#include "targets/onnxruntime/corners.h"

#include "ops/exact.h"
#include "ops/kept_nodes.h"
#include "ops/operators.h"

namespace tensorferry {
namespace {

const std::vector<Guard>* guards_of(Op op) {
  static const auto by_op = [] {
    std::unordered_map<Op::Id, std::vector<Guard>> table;
    for (const Guards& guards :
         {draw_guards(), empty_tensor_guards(), extremum_guards(), integer_reduction_guards(), near_zero_guards()}) {
      for (const auto& [name, guard] : guards) table[name].push_back(guard);
    }
    return table;
  }();
  const auto entry = by_op.find(op.id());
  return entry == by_op.end() ? nullptr : &entry->second;
}

}  // namespace

Legalised Corners::guard(Builder& b, const Node& node, const Values& inputs) {
  const std::vector<Guard>* guards = guards_of(node.op);
  const auto is_unusable = [](Value x) { return x && (x.is_blocked() || !x.type().is_defined()); };
  if (!guards) return std::nullopt;
  Call call{node.op, inputs, node.attrs, node.outputs().size()};
  call.attrs.erase(kExact);
  Legalised results;
  for (size_t i = 0; i < guards->size() && !results && std::ranges::none_of(inputs, is_unusable); ++i) {
    results = (*guards)[i](b, call, node, *this);
  }
  if (!results && !node.attrs.has(kExact)) return std::nullopt;
  if (!results) results = b.emit(call);
  for (const Value output : node.outputs()) {
    const Type known = forget_dims(output.type(), [](const Dim& dim) { return dim.is_global(); });
    if (known.shape) (*results)[output.index()] = b.assume((*results)[output.index()], *known.shape);
  }
  return results;
}

bool Corners::is_from_onnx() const { return kept::source_opset(model_).has_value(); }

// A convolution or a pool fails rather than yield an empty image.
bool Corners::may_be_zero(const Dim& size) {
  if (provably_less_equal(1, size)) return false;
  if (!window_counts_) {
    window_counts_.emplace();
    for (const Node* node : model_.main().nodes()) {
      const bool slides = has_trait(node->op, kSlides);
      if (!slides || !node->output().has_rank()) continue;
      for (const Dim& count : sublist(node->output().shape(), 2)) window_counts_->insert(count);
    }
  }
  return !window_counts_->contains(size);
}

bool Corners::shows_sign_of_zero(Value value) {
  if (!zero_signs_) zero_signs_.emplace(model_, attention_to_sign_of_zero);
  return zero_signs_->has(value);
}

bool Corners::shows_tiny_numbers(Value value) {
  if (!tiny_numbers_) {
    tiny_numbers_.emplace(model_,
                          [&](const Node& node, size_t i) { return attention_to_tiny_numbers(node, i, facts_); });
  }
  return tiny_numbers_->has(value);
}

}  // namespace tensorferry
