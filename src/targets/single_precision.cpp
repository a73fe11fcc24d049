#include "targets/single_precision.h"

#include <cmath>

#include "ops/rebuild.h"
#include "targets/legalise.h"

namespace tensorferry {
namespace {

bool is_double(Value x) { return x && x.dtype() == DType::kF64; }

bool needs_its_doubles(const Node& node) {
  const auto is_from_elsewhere = [&](Value x) {
    if (!is_double(x) || x.constant()) return false;
    const Node* producer = x.producer();
    return !producer || !producer->origin || !node.origin || producer->origin->op != node.origin->op;
  };
  if (std::ranges::none_of(node.inputs(), is_double)) return false;
  const bool rounds = node.op.is(Op::kBitCast, Op::kCeil, Op::kFloor, Op::kMod, Op::kRound) ||
                      (node.op == Op::kCast && is_integer(node.output().dtype()));
  return rounds || !node.regions().empty() || std::ranges::any_of(node.inputs(), is_from_elsewhere);
}

// Finite numbers stay finite.
Value narrowed_constant(Builder& b, Value x) {
  const double largest = largest_finite(DType::kF32);
  return b.cast(b.where(b.less(b.abs(x), HUGE_VAL), b.clip(x, -largest, largest), x), DType::kF32);
}

}  // namespace

Model in_single_precision(Model model) {
  bool has_doubles = false;
  bool needs_them = std::ranges::any_of(model.main().results(), is_double);
  walk(model.main(), [&](const Node& node) {
    has_doubles |= std::ranges::any_of(node.outputs(), is_double);
    needs_them |=
        needs_its_doubles(node) || (!node.regions().empty() && std::ranges::any_of(node.outputs(), is_double));
  });
  if (!has_doubles || needs_them) return model;
  return rebuild(model, [](Rebuilder& rebuilder, const Node& node, Values inputs) -> Legalised {
    if (std::ranges::none_of(concatenated(node.inputs(), node.outputs()), is_double)) return std::nullopt;
    Builder& b = rebuilder.builder();
    for (Value& x : inputs) x = is_double(x) && x.constant() ? narrowed_constant(b, x) : x;
    Attributes attrs = node.attrs;
    for (const std::string_view name : {"to", "dtype"}) {
      if (attrs.has(name) && is_double(node.output())) attrs.set(name, DType::kF32);
    }
    if (node.op == Op::kConstantOfShape)
      attrs.set("value", *narrowed_constant(b, b.constant(attrs.tensor("value"))).constant());
    return with_shapes_of(b, node, b.emit({node.op, inputs, attrs, node.outputs().size()}));
  });
}

}  // namespace tensorferry
