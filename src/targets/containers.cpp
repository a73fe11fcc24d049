// A container whose contents are known is a node that holds them. Its readers take them from there, which leaves the
// node unused.
#include "ops/rebuild.h"
#include "targets/plain_tensors.h"

namespace tensorferry {
namespace {

/// (is present, value): an optional tensor. The value is arbitrary when it is absent.

constexpr int64_t kMostItems = 1024;

Value maybe(Builder& b, Value is_present, Value value) {
  return b.opaque({Op::kMaybe, {is_present, value}}, {Type::holding(Type::Kind::kOptional, value.type())})[0];
}

bool is_optional_tensor(const Type& type) { return type.kind == Type::Kind::kOptional && type.item->is_tensor(); }

// Zeros, in the shape that the value would have as far as that is known.
Value stand_in(Builder& b, const Type& type) {
  Dims dims = type.shape.value_or(Dims());
  for (Dim& dim : dims) dim = dim.is_global() && b.can_compute({dim}) ? dim : 1;
  return b.full(dims, 0, type.dtype);
}

// What an optional holds on the other path: the other branch, or the later trips of a loop.
Type item_elsewhere(const Node& empty) {
  for (const Use& use : empty.output().uses()) {
    const Node* owner = use.node->is_terminator() ? use.node->graph()->owner() : use.node;
    if (!owner || (owner->op != Op::kIf && (owner != use.node || owner->op != Op::kLoop))) continue;
    for (const Graph* region : owner->regions()) {
      const Node* full = region->results()[owner->op == Op::kIf ? use.index : use.index - 1].produced_by(Op::kOptional);
      if (full && full->optional_input(0) && full->input(0).has_rank()) return full->input(0).type();
    }
  }
  return *empty.output().type().item;
}

std::optional<Values> items_of(Value sequence) {
  if (sequence.produced_by(Op::kSequenceEmpty)) return Values();
  const Node* construct = sequence.produced_by(Op::kSequenceConstruct);
  return construct && std::ssize(construct->inputs()) < kMostItems ? std::optional(construct->inputs()) : std::nullopt;
}

Value sequence_of(Builder& b, const Values& items, DType dtype) {
  return items.empty() ? b.op(Op::kSequenceEmpty, {}, {{"dtype", dtype}}) : b.op(Op::kSequenceConstruct, items);
}

// `last` is the highest position allowed, and what an omitted one means.
std::optional<int64_t> position_in(const Values& items, Value position, int64_t last) {
  const auto given = position ? position.constant_ints() : Ints{last};
  if (!given || given->size() != 1) return std::nullopt;
  const int64_t index = given->front() + (given->front() < 0 ? std::ssize(items) : 0);
  return index >= 0 && index <= last ? std::optional(index) : std::nullopt;
}

Value on_items(Builder& b, const Call& call, Values items) {
  const DType dtype = call.input(0).type().item->dtype;
  if (call.op == Op::kSequenceLength) return b.dim(std::ssize(items));
  if (call.op == Op::kConcatFromSequence && !items.empty()) {
    const int64_t axis = call.attrs.integer("axis");
    return call.attrs.flag("new_axis") ? b.stack(items, axis) : b.concat(items, axis);
  }
  const bool inserts = call.op == Op::kSequenceInsert;
  if (!inserts && call.op != Op::kSequenceAt && call.op != Op::kSequenceErase) return {};
  const auto index = position_in(items, call.optional_input(inserts ? 2 : 1), std::ssize(items) - (inserts ? 0 : 1));
  if (!index || call.op == Op::kSequenceAt) return index ? items[*index] : Value();
  if (inserts) {
    items.insert(items.begin() + *index, call.input(1));
  } else {
    items.erase(items.begin() + *index);
  }
  return sequence_of(b, items, dtype);
}

Value split_into_items(Builder& b, const Call& call) {
  const Value x = call.input(0);
  const Value given = call.optional_input(1);
  const int64_t axis = call.attrs.integer("axis", 0);
  auto sizes = given ? given.constant_ints() : Ints{1};
  if (!sizes || sizes->empty() || !x.has_rank()) return {};
  if (!given || given.rank() == 0) {
    const int64_t step = sizes->front();
    if (step < 1 || !x.dim(axis).is_static() || x.dim(axis) == 0 || x.dim(axis).value() / step >= kMostItems) return {};
    sizes->assign(x.dim(axis).value() / step, step);
    if (const int64_t rest = x.dim(axis).value() % step) sizes->push_back(rest);
  }
  Values items = b.split(x, axis, to_dims(*sizes));
  for (Value& item : items) item = given || call.attrs.flag("keepdims", true) ? item : b.squeeze(item, {axis});
  return sequence_of(b, items, x.dtype());
}

// Takes containers apart on the way into a branch's results or a loop's state, and puts them together again after.
class Packing {
 public:
  /// Thrown if the contents of a container are not known, or differ in number between two calls.
  struct Impossible {};

  Values unpack(const Values& values) {
    Values flat;
    Ints counts;
    types_ = types_of(values);
    for (const Value value : values) {
      const Node* optional = value.produced_by(Op::kMaybe);
      const auto parts = value.type().is_tensor() ? Values{value} : optional ? optional->inputs() : items_of(value);
      if (!parts) throw Impossible();
      counts.push_back(std::ssize(*parts));
      flat = concatenated(std::move(flat), *parts);
    }
    if (!counts_.empty() && counts_ != counts) throw Impossible();
    counts_ = counts;
    return flat;
  }

  /// Values beyond those that were unpacked stay as they are.
  Values pack(Builder& b, const Values& flat) const {
    Values values;
    int64_t next = 0;
    for (size_t i = 0; i < types_.size(); next += counts_[i++]) {
      const Values parts = sublist(flat, next, next + counts_[i]);
      values.push_back(types_[i].is_tensor()           ? parts[0]
                       : is_optional_tensor(types_[i]) ? maybe(b, parts[0], parts[1])
                                                       : sequence_of(b, parts, types_[i].item->dtype));
    }
    return concatenated(std::move(values), sublist(flat, next));
  }

 private:
  Types types_;
  Ints counts_;
};

Values through_branches(Rebuilder& rebuilder, const Node& node, Value condition) {
  Packing packing;
  const auto branch = [&](size_t i) {
    return [&, i] { return packing.unpack(rebuilder.inline_region(node.region(i), {})); };
  };
  const Values flat = rebuilder.builder().if_else(condition, branch(0), branch(1));
  return packing.pack(rebuilder.builder(), flat);
}

Values through_loop(Rebuilder& rebuilder, const Node& node, const Values& inputs) {
  Builder& b = rebuilder.builder();
  Packing packing;
  const int64_t end = std::ssize(inputs) - 1;
  const auto step = [&](Value trip, const Values& flat) {
    const Values arguments = concatenated({trip, b.scalar(1, DType::kBool)}, packing.pack(b, flat));
    const Values results = rebuilder.inline_region(node.region(0), arguments);
    return LoopStep{results[0], packing.unpack(sublist(results, 1, end)), sublist(results, end)};
  };
  const Values flat = b.loop(inputs[0], inputs[1], packing.unpack(sublist(inputs, 2)), step);
  return packing.pack(b, flat);
}

Value without_container(Builder& b, const Node& node, const Call& call) {
  const Value x = call.optional_input(0);
  if (call.op == Op::kOptional && is_optional_tensor(node.output().type())) {
    return maybe(b, b.scalar(x ? 1 : 0, DType::kBool), x ? x : stand_in(b, item_elsewhere(node)));
  }
  if (!x) return {};
  if (call.op == Op::kSplitToSequence) return split_into_items(b, call);
  const Node* optional = x.produced_by(Op::kMaybe);
  const Node* wrapped = x.produced_by(Op::kOptional);
  if (call.op == Op::kOptionalHasElement && (optional || wrapped)) {
    return optional ? optional->input(0) : b.scalar(wrapped->optional_input(0) ? 1 : 0, DType::kBool);
  }
  if (call.op == Op::kOptionalGetElement)
    return optional ? optional->input(1) : wrapped ? wrapped->optional_input(0) : Value();
  const auto items = items_of(x);
  return items ? on_items(b, call, *items) : Value();
}

}  // namespace

Model remove_containers(const Model& model) {
  // A region is tried once, so that failures inside one another do not double the work at each level.
  std::vector<const Node*> given_up;
  return rebuild(model, [&](Rebuilder& rebuilder, const Node& node, const Values& inputs) -> std::optional<Values> {
    if (node.op != Op::kIf && node.op != Op::kLoop) {
      const Value plain = without_container(rebuilder.builder(), node, {node.op, inputs, node.attrs});
      return plain ? std::optional(Values{plain}) : std::nullopt;
    }
    const auto is_tensor = [](Value y) { return y.type().is_tensor(); };
    if (contains(given_up, &node) || std::all_of(node.outputs().begin(), node.outputs().end(), is_tensor)) {
      return std::nullopt;
    }
    try {
      return node.op == Op::kIf ? through_branches(rebuilder, node, inputs[0]) : through_loop(rebuilder, node, inputs);
    } catch (const Packing::Impossible&) {
      given_up.push_back(&node);
      return std::nullopt;
    }
  });
}

}  // namespace tensorferry
