#include "ops/lists.h"

namespace tensorferry::lists {
namespace {

Type list_of(Type item, bool vacant = false) { return Type::holding(Type::Kind::kSequence, std::move(item), vacant); }

const Type& checked_list(Value list) {
  if (list.type().kind != Type::Kind::kSequence) refuse("it needs a list, and has {}", to_string(list.type()));
  return list.type();
}

Value as_index(Builder& b, Value x) { return b.reshape(b.cast(x, DType::kI64), {}); }

// `known`, with what `declared` adds.
Type refined(Type known, const Type& declared) {
  if (known.dtype == DType::kUndefined) known.dtype = declared.dtype;
  if (!known.shape) known.shape = declared.shape;
  for (size_t i = 0; declared.shape && declared.shape->size() == known.shape->size() && i < known.shape->size(); ++i) {
    Dim& dim = (*known.shape)[i];
    if (dim.is_unknown() || (!dim.is_static() && (*declared.shape)[i].is_static())) dim = (*declared.shape)[i];
  }
  return known;
}

Type item_type(Value list, const Type& declared) {
  const Type& type = checked_list(list);
  return type.vacant || !type.item->shape ? refined(*type.item, declared) : *type.item;
}

Type after_writing(Value list, Value item) {
  const Type& type = checked_list(list);
  if (!item.type().is_tensor()) refuse("it puts {} into a list", to_string(item.type()));
  return list_of(type.vacant ? refined(item.type(), *type.item) : join(*type.item, item.type()));
}

Attributes declaring(const Type& declared) {
  return {{"item", forget_dims(declared, [](const Dim& dim) { return dim.is_global(); })}};
}

// An earlier list of the same length.
Value length_source(Value list) {
  while (const Node* node = list.producer()) {
    if (node->op == Op::kListSet && !node->attrs.flag("grows")) {
      list = node->input(0);
    } else if (node->op == Op::kLoop && length_source(node->region(0).results()[list.index() + 1]) ==
                                            node->region(0).arguments()[list.index() + 2]) {
      list = node->input(list.index() + 2);
    } else {
      break;
    }
  }
  return list;
}

}  // namespace

Value make(Builder& b, Value length, const Type& item, Value shape) {
  Values inputs = {as_index(b, length)};
  if (shape) inputs.push_back(b.cast(shape, DType::kI64));
  return b.opaque({Op::kListNew, inputs, declaring(item)}, {list_of(declaring(item).type("item"), true)})[0];
}

Value from_tensor(Builder& b, Value x) {
  if (!x.type().is_tensor() || !x.type().is_defined()) refuse("it makes a list of {}", to_string(x.type()));
  const Type item = x.has_rank() ? Type::tensor(x.dtype(), sublist(x.shape(), 1)) : x.type();
  return b.opaque({Op::kListFromTensor, {x}}, {list_of(item)})[0];
}

Value length(Builder& b, Value list) {
  checked_list(list);
  list = length_source(list);
  if (const Node* node = list.produced_by(Op::kListNew)) return node->input(0);
  if (const Node* node = list.produced_by(Op::kListResize)) return node->input(1);
  if (const Node* node = list.produced_by(Op::kListFromTensor)) return b.gather(b.shape_of(node->input(0)), 0);
  return b.opaque({Op::kListLength, {list}}, {Type::of_rank(DType::kI64, 0)})[0];
}

Value get(Builder& b, Value list, Value index, const Type& declared) {
  const Type item = item_type(list, declared);
  index = as_index(b, index);
  if (const Node* node = list.produced_by(Op::kListFromTensor)) {
    const Value row = b.gather(node->input(0), index);
    return item.shape ? b.assume(row, *item.shape) : row;
  }
  if (const Node* node = list.produced_by(Op::kListSet); node && node->input(1) == index) return node->input(2);
  return b.opaque({Op::kListGet, {list, index}, declaring(declared)}, {item})[0];
}

Value set(Builder& b, Value list, Value index, Value item, bool grows) {
  return b.opaque({Op::kListSet, {list, as_index(b, index), item}, {{"grows", grows}}}, {after_writing(list, item)})[0];
}

Value push(Builder& b, Value list, Value item) {
  return b.opaque({Op::kListPush, {list, item}}, {after_writing(list, item)})[0];
}

Value resize(Builder& b, Value list, Value new_length) {
  if (as_index(b, new_length) == length(b, list)) return list;
  return b.opaque({Op::kListResize, {list, as_index(b, new_length)}}, {checked_list(list)})[0];
}

Value stack(Builder& b, Value list, const Type& declared) {
  if (const Node* node = list.produced_by(Op::kListFromTensor)) return node->input(0);
  Type type = item_type(list, declared);
  if (type.shape)
    type =
        Type::tensor(type.dtype, concatenated(length(b, list).elements().value_or(Dims{Dim::unknown()}), *type.shape));
  return b.opaque({Op::kListStack, {list}, declaring(declared)}, {type})[0];
}

Value concat(Builder& b, Value list, const Type& declared) {
  Type type = item_type(list, declared);
  if (type.shape && type.shape->empty()) refuse("it concatenates scalars");
  if (type.shape) type.shape->front() = Dim::unknown();
  return b.opaque({Op::kListConcat, {list}, declaring(declared)}, {type})[0];
}

Value emit(Builder& b, const Call& call) {
  const Value first = call.input(0);
  if (call.op == Op::kListNew) return make(b, first, call.attrs.type("item"), call.optional_input(1));
  if (call.op == Op::kListFromTensor) return from_tensor(b, first);
  if (call.op == Op::kListLength) return length(b, first);
  if (call.op == Op::kListGet) return get(b, first, call.input(1), call.attrs.type("item"));
  if (call.op == Op::kListSet) return set(b, first, call.input(1), call.input(2), call.attrs.flag("grows"));
  if (call.op == Op::kListPush) return push(b, first, call.input(1));
  if (call.op == Op::kListResize) return resize(b, first, call.input(1));
  return (call.op == Op::kListStack ? stack : concat)(b, first, call.attrs.type("item"));
}

}  // namespace tensorferry::lists
