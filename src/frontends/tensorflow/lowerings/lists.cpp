// Tensor lists, TensorFlow 1's tensor arrays, and optionals.
#include "ops/lists.h"

#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/ragged_rows.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/infer.h"
#include "recipes/indices.h"

namespace tensorferry::tf {
namespace {

bool holds_variants(const SourceOp& op) { return op.attrs.dtype("element_dtype") == DType::kUndefined; }

// An element_shape operand is -1 for any rank, or a vector with -1 for any size.
Type declared_item(const SourceOp& op, size_t shape_input) {
  if (holds_variants(op)) return {};
  const Value shape = op.input(shape_input);
  auto dims = shape.has_rank() && shape.rank() == 1 ? vector_elements(shape) : std::nullopt;
  for (size_t i = 0; dims && i < dims->size(); ++i) {
    if ((*dims)[i] == -1) (*dims)[i] = Dim::unknown();
  }
  return Type::tensor(op.attrs.dtype("element_dtype"), dims);
}

Value new_list(Builder& b, const SourceOp& op, size_t shape_input, Value length) {
  const Type item = declared_item(op, shape_input);
  return lists::make(b, length, item,
                     item.shape && !op.input(shape_input).constant() ? op.input(shape_input) : Value());
}

// Whether the indices are 0, 1, ... up to `count`.
bool counts_to(Value indices, Value count) {
  const auto known = count.elements();
  const Value limit = limit_of_count(indices);
  return (known && counts_up_to(indices) == known->front()) ||
         (limit && before_index_casts(limit) == before_index_casts(count));
}

// Stacks what `item(i)` gives for each i below `count`.
Value stack_each(Builder& b, Value count, const Type& declared, const std::function<Value(Value)>& item) {
  const Values filled = b.loop(count, {}, {lists::make(b, count, declared)}, [&](Value i, const Values& list) {
    return LoopStep{{}, {lists::set(b, list[0], i, item(i), false)}};
  });
  return lists::stack(b, filled[0], declared);
}

Value gathered_items(Builder& b, Value list, Value indices, const Type& declared) {
  indices = b.assume_rank(indices, 1);
  if (counts_to(indices, lists::length(b, list))) return lists::stack(b, list, declared);
  const Type& item = *list.type().item;
  if (list.produced_by(Op::kListFromTensor) || (!list.type().vacant && item.shape && !any_unknown(*item.shape))) {
    return b.gather(lists::stack(b, list, declared), indices);
  }
  return stack_each(b, b.dim(indices.dim(0)), declared,
                    [&](Value i) { return lists::get(b, list, b.gather(indices, i), declared); });
}

Value with_scattered_items(Builder& b, Value list, Value indices, Value rows, bool grows) {
  indices = b.assume_rank(indices, 1);
  const Value length = lists::length(b, list);
  const bool covers_list =
      counts_to(indices, length) || (grows && length.uniform() == 0.0 && !counts_up_to(indices).is_unknown());
  if (covers_list) return lists::from_tensor(b, rows);
  // A shorter or empty list that grows ends with the rows, and a longer one keeps its length.
  if (list.produced_by(Op::kListNew) && !counts_up_to(indices).is_unknown()) {
    return lists::resize(b, lists::from_tensor(b, rows), b.max(length, b.dim(indices.dim(0))));
  }
  return b.loop(b.dim(indices.dim(0)), {}, {list}, [&](Value i, const Values& carried) {
    return LoopStep{{}, {lists::set(b, carried[0], b.gather(indices, i), b.gather(rows, i), grows)}};
  })[0];
}

Value split_into_items(Builder& b, Value x, Value lengths) {
  const Type item = Type::tensor(x.dtype());
  const Value sizes = as_int64(b, b.assume_rank(lengths, 1));
  const Value count = b.dim(sizes.dim(0));
  return b.loop(count, {}, {lists::make(b, count, item), b.ints({0})}, [&](Value i, const Values& carried) {
    const Value end = b.add(carried[1], b.gather(sizes, i));
    return LoopStep{{},
                    {lists::set(b, carried[0], i, b.op(Op::kSlice, {x, carried[1], end, b.ints({0})}), false), end}};
  })[0];
}

// The joined items, and the length of each.
Values joined_items(Builder& b, Value list, const Type& declared) {
  const auto length_of = [&](Value i) { return b.gather(b.shape_of(lists::get(b, list, i, declared)), 0); };
  return {lists::concat(b, list, declared),
          stack_each(b, lists::length(b, list), Type::of_rank(DType::kI64, 0), length_of)};
}

Value length_as_int32(Builder& b, Value list) { return b.cast(lists::length(b, list), DType::kI32); }

Values list_reserve(Builder& b, const SourceOp& op) { return {new_list(b, op, 0, op.input(1))}; }
Values list_empty(Builder& b, const SourceOp& op) { return {new_list(b, op, 0, b.dim(0))}; }
Values list_stack(Builder& b, const SourceOp& op) {
  return {holds_variants(op) ? wrap_rows(b, op.input(0)) : lists::stack(b, op.input(0), declared_item(op, 1))};
}
Values list_get(Builder& b, const SourceOp& op) {
  return {lists::get(b, op.input(0), op.input(1), declared_item(op, 2))};
}
Values list_gather(Builder& b, const SourceOp& op) {
  return {gathered_items(b, op.input(0), op.input(1), declared_item(op, 2))};
}

Values list_from_tensor(Builder& b, const SourceOp& op) {
  if (const Value rows = unwrap_rows(op.input(0))) return {rows};
  const Type item = declared_item(op, 1);
  return {lists::from_tensor(b, item.shape ? b.assume_rank(op.input(0), std::ssize(*item.shape) + 1) : op.input(0))};
}

Values list_set(Builder& b, const SourceOp& op) {
  return {lists::set(b, op.input(0), op.input(1), op.input(2), op.attrs.flag("resize_if_index_out_of_bounds"))};
}

Values list_pop(Builder& b, const SourceOp& op) {
  const Value last = b.sub(lists::length(b, op.input(0)), 1);
  return {lists::resize(b, op.input(0), last), lists::get(b, op.input(0), last, declared_item(op, 1))};
}

Values list_scatter(Builder& b, const SourceOp& op) {
  const Value length = op.optional_input(3) ? b.max(op.input(3), 0) : b.dim(0);
  return {with_scattered_items(b, new_list(b, op, 2, length), op.input(1), op.input(0), true)};
}

Values list_scatter_into(Builder& b, const SourceOp& op) {
  return {with_scattered_items(b, op.input(0), op.input(2), op.input(1), true)};
}

Values list_split(Builder& b, const SourceOp& op) { return {split_into_items(b, op.input(0), op.input(2))}; }

Values list_concat(Builder& b, const SourceOp& op) {
  const DType dtype = op.attrs.dtype("element_dtype");
  return joined_items(b, op.input(0),
                      op.optional_input(1) ? declared_item(op, 1) : op.attrs.type("element_shape").with_dtype(dtype));
}

Values list_element_shape(Builder& b, const SourceOp& op) {
  Value list = op.input(0);
  while (list.produced_by(Op::kListSet) || list.produced_by(Op::kListPush) || list.produced_by(Op::kListResize))
    list = list.producer()->input(0);
  const Node* made = list.produced_by(Op::kListNew);
  if (!made) refuse("the shape that its list was declared with is not known here");
  const Type& item = made->attrs.type("item");
  Dims dims = item.shape.value_or(Dims());
  for (Dim& dim : dims) dim = dim.is_unknown() ? -1 : dim;
  const Value shape = made->optional_input(1) ? made->input(1) : item.shape ? b.dims(dims) : b.dim(-1);
  return {b.cast(shape, op.attrs.dtype("shape_type"))};
}

// An array's flow, which orders its reads and writes, stands for its contents. Its handle only says whether it grows.
Values array_new(Builder& b, const SourceOp& op) {
  const Type item = op.attrs.type("element_shape").with_dtype(op.attrs.dtype("dtype"));
  return {b.scalar(op.attrs.flag("dynamic_size"), DType::kBool), lists::make(b, op.input(0), item)};
}

bool array_grows(const SourceOp& op) { return op.input(0).uniform() != 0.0; }

Type array_item(const SourceOp& op) {
  return (op.attrs.has("element_shape") ? op.attrs.type("element_shape") : Type()).with_dtype(op.attrs.dtype("dtype"));
}

Values array_read(Builder& b, const SourceOp& op) { return {lists::get(b, op.input(2), op.input(1), array_item(op))}; }
Values array_gather(Builder& b, const SourceOp& op) {
  return {gathered_items(b, op.input(2), op.input(1), array_item(op))};
}
Values array_size(Builder& b, const SourceOp& op) { return {length_as_int32(b, op.input(1))}; }
Values array_split(Builder& b, const SourceOp& op) { return {split_into_items(b, op.input(1), op.input(2))}; }

Values array_write(Builder& b, const SourceOp& op) {
  return {lists::set(b, op.input(3), op.input(1), op.input(2), array_grows(op))};
}

Values array_scatter(Builder& b, const SourceOp& op) {
  return {with_scattered_items(b, op.input(3), op.input(1), op.input(2), array_grows(op))};
}

Values array_concat(Builder& b, const SourceOp& op) {
  Type item = op.attrs.type("element_shape_except0").with_dtype(op.attrs.dtype("dtype"));
  if (item.shape) item.shape->insert(item.shape->begin(), Dim::unknown());
  return joined_items(b, op.input(1), item);
}

// An optional is a list of one item or none.
Values optional_none(Builder& b, const SourceOp&) { return {lists::make(b, b.dim(0), {})}; }

Values optional_from_value(Builder& b, const SourceOp& op) {
  if (op.inputs.size() != 1) refuse("it holds {} tensors, and only one is supported", op.inputs.size());
  return {lists::from_tensor(b, b.unsqueeze(op.input(0), {0}))};
}

Value optional_has_value(Builder& b, Value optional) { return b.greater(lists::length(b, optional), 0); }

Values optional_get_value(Builder& b, const SourceOp& op) {
  if (op.outputs != 1) refuse("it holds {} tensors, and only one is supported", op.outputs);
  const Types& shapes = op.attrs.types("output_shapes");
  const DType dtype = dtype_from_onnx(op.attrs.ints("output_types")[0]);
  return {lists::get(b, op.input(0), b.dim(0), (shapes.empty() ? Type() : shapes[0]).with_dtype(dtype))};
}

// The condition of a branch or loop: a scalar that is not zero or empty, or any other tensor with an element.
Value to_bool(Builder& b, Value x) {
  const auto is_set = [&](Value scalar) {
    return scalar.dtype() == DType::kBool ? scalar : b.not_equal(scalar, b.scalar(0, scalar.dtype()));
  };
  const auto has_elements = [&] { return b.greater(b.op(Op::kSize, {x}), 0); };
  if (x.has_rank()) return x.rank() == 0 ? is_set(x) : has_elements();
  const Value is_scalar = b.equal(b.op(Op::kSize, {b.shape_of(x)}), 0);
  return b.if_else(
      is_scalar, [&] { return Values{is_set(as_scalar(b, x))}; }, [&] { return Values{has_elements()}; })[0];
}

}  // namespace

LoweringTable list_lowerings() {
  return {
      {"EmptyTensorList", list_empty},
      {"OptionalFromValue", optional_from_value},
      {"OptionalGetValue", optional_get_value},
      {"OptionalHasValue", unary<optional_has_value>},
      {"OptionalNone", optional_none},
      {"TensorArrayConcatV3", array_concat},
      {"TensorArrayGatherV3", array_gather},
      {"TensorArrayReadV3", array_read},
      {"TensorArrayScatterV3", array_scatter},
      {"TensorArraySizeV3", array_size},
      {"TensorArraySplitV3", array_split},
      {"TensorArrayV3", array_new},
      {"TensorArrayWriteV3", array_write},
      {"TensorListConcat", list_concat},
      {"TensorListConcatV2", list_concat},
      {"TensorListElementShape", list_element_shape},
      {"TensorListFromTensor", list_from_tensor},
      {"TensorListGather", list_gather},
      {"TensorListGetItem", list_get},
      {"TensorListLength", unary<length_as_int32>},
      {"TensorListPopBack", list_pop},
      {"TensorListPushBack", binary<lists::push>},
      {"TensorListReserve", list_reserve},
      {"TensorListResize", binary<lists::resize>},
      {"TensorListScatter", list_scatter},
      {"TensorListScatterIntoExistingList", list_scatter_into},
      {"TensorListScatterV2", list_scatter},
      {"TensorListSetItem", list_set},
      {"TensorListSplit", list_split},
      {"TensorListStack", list_stack},
      {"ToBool", unary<to_bool>},
  };
}

}  // namespace tensorferry::tf
