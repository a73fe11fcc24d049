#include "frontends/tensorflow/lowerings/ragged_rows.h"

#include "frontends/tensorflow/lowerings/indexing.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/lists.h"

namespace tensorferry::tf {
namespace {

Values to_variant(Builder& b, const SourceOp& op) {
  const bool is_batched = op.attrs.flag("batched_input");
  if (op.inputs.size() != (is_batched ? 2 : 1)) refuse("its rows are ragged themselves");
  if (!is_batched) return {op.input(0)};
  const Value values = op.input(1);
  return {wrap_rows(b, emit(b, "TensorListSplit", {values, b.dim(-1), lengths_from_splits(b, op.input(0))},
                            {{"element_dtype", values.dtype()}}))};
}

Values from_variant(Builder& b, const SourceOp& op) {
  const Value list = unwrap_rows(op.input(0));
  const DType dtype = op.attrs.dtype("Tvalues");
  if (op.attrs.integer("input_ragged_rank") > 0 || op.attrs.integer("output_ragged_rank") != (list ? 1 : 0)) {
    refuse("its rows are ragged themselves");
  }
  if (!list && op.input(0).dtype() != dtype) refuse("its input is not made from a ragged tensor in this model");
  if (!list) return {op.input(0)};
  const Values joined = emit_all(b, "TensorListConcatV2", {list, b.dim(-1), b.ints({})}, {{"element_dtype", dtype}});
  return {b.cast(splits_from_lengths(b, joined[1]), op.attrs.dtype("Tsplits")), joined[0]};
}

}  // namespace

Value wrap_rows(Builder& b, Value list) {
  const Attributes attrs =
      attributes_of(Refusal("the rows of its ragged tensor are used other than by tf.map_fn")).with("rows", 1);
  return b.opaque({Op::kRefused, {list}, attrs}, {Type::tensor(DType::kUndefined, b.sizes(lists::length(b, list)))})[0];
}

Value unwrap_rows(Value variants) {
  const Node* node = variants.produced_by(Op::kRefused);
  return node && node->attrs.has("rows") ? node->input(0) : Value();
}

LoweringTable ragged_row_lowerings() {
  return {
      {"RaggedTensorFromVariant", from_variant},
      {"RaggedTensorToVariant", to_variant},
  };
}

}  // namespace tensorferry::tf
