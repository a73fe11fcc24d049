// Moving and looking up elements, where TFLite's operands differ from TensorFlow's.
#include <cfloat>

#include "frontends/tflite/lowerings/tables.h"
#include "ir/tensor_views.h"

namespace tensorferry::tflite {
namespace {

// Old files have the shape in the options, where [0] means a scalar.
Values reshape(Builder& b, const SourceOp& op) {
  Value shape = op.optional_input(1);
  if (!shape || (shape.has_rank() && shape.rank() != 1) || !is_integer(shape.dtype())) {
    const Ints& sizes = op.attrs.ints("new_shape");
    shape = b.ints(sizes == Ints{0} ? Ints{} : sizes);
  }
  return {tf::emit(b, "Reshape", {op.input(0), shape})};
}

Values concatenation(Builder& b, const SourceOp& op) {
  return {
      tf::emit(b, "ConcatV2", concatenated(op.inputs, {b.dim(op.attrs.integer("axis"))}), {{"N", op.inputs.size()}})};
}

// See list_writes.h.
Values write_row(Builder& b, const SourceOp& op) {
  const auto [before, row, after, list, index] = op.first<5>();
  if (!row.has_rank() || !list.has_rank() || row.dim(0) != 1) return {b.concat({before, row, after}, 0)};
  return {b.op(Op::kScatterND, {list, b.reshape(b.cast(index, DType::kI64), {1, 1}), row})};
}

Values pad(Builder& b, const SourceOp& op) {
  const auto [x, paddings] = op.first<2>();
  if (!op.optional_input(2)) return {tf::emit(b, "Pad", {x, paddings})};
  return {tf::emit(b, "PadV2", {x, paddings, b.reshape(folded(b, op.input(2)), {})})};
}

Values mirror_pad(Builder& b, const SourceOp& op) {
  return {tf::emit(b, "MirrorPad", op.inputs, {{"mode", op.attrs.flag("symmetric") ? "SYMMETRIC" : "REFLECT"}})};
}

Values strided_slice(Builder& b, const SourceOp& op) {
  const auto [x, begin, end, strides] = op.first<4>();
  return {
      tf::emit(b, "StridedSlice", {x, begin, op.attrs.flag("offset") ? b.add(begin, end) : end, strides}, op.attrs)};
}

// Picks from a quantized table before dequantizing, so that the work does not grow with the table.
Value gather_rows(Builder& b, Value table, Value indices) {
  const auto stored = quantized_source(table);
  const Node* widening = table.produced_by(Op::kCast);
  if (widening && widening->input(0).constant()) return b.cast(b.gather(widening->input(0), indices), table.dtype());
  if (!stored || !stored->integers.constant()) return b.gather(table, indices);
  const int64_t block = stored->quantization.block_size;
  if (block && (stored->quantization.axis != table.rank() - 1 ||
                table.dim(-1) != Dim(stored->quantization.scale.dims().back()) * block))
    return b.gather(table, indices);
  const Tensor integers = in_whole_bytes(*stored->integers.constant());
  Quantization quantization = stored->quantization;
  const Value rows = b.gather(b.constant(integers), indices);
  if (quantization.is_per_tensor()) return dequantize(b, rows, quantization);
  if (quantization.axis != 0 && !quantization.block_size) {
    quantization.axis += indices.rank() - 1;
    return dequantize(b, rows, quantization);
  }
  // Each row has its own parameters, one for each of its blocks.
  Ints dims = quantization.scale.dims();
  dims.resize(integers.rank() + (quantization.block_size ? 1 : 0), 1);
  const auto picked = [&](const Tensor& parameter) {
    return b.gather(b.constant(converted(parameter, DType::kF32).reshaped(dims)), indices);
  };
  Value levels = b.cast(rows, DType::kF32);
  if (quantization.block_size) {
    levels =
        b.reshape(levels, concatenated(sublist(rows.shape(), 0, -1), {dims[dims.size() - 2], quantization.block_size}));
  }
  if (quantization.zero_point.uniform() != 0) levels = b.sub(levels, picked(quantization.zero_point));
  return b.reshape(b.mul(levels, picked(quantization.scale)), rows.shape());
}

Values gather(Builder& b, const SourceOp& op) {
  const auto [x, indices] = op.first<2>();
  const int64_t axis = op.attrs.integer("axis");
  if (axis == 0 && op.attrs.integer("batch_dims") == 0) return {gather_rows(b, x, indices)};
  return {tf::emit(b, "GatherV2", {x, indices, b.dim(axis)}, {{"batch_dims", op.attrs.integer("batch_dims")}})};
}

Values embedding_lookup(Builder& b, const SourceOp& op) { return {gather_rows(b, op.input(1), op.input(0))}; }

Value along_rows(Builder& b, Value vector, int64_t rank) { return b.unsqueeze(vector, axis_range(1, rank)); }

// Weighted rows are combined over the last axis of a sparse tensor of ids.
Values embedding_lookup_sparse(Builder& b, const SourceOp& op) {
  enum Combiner : uint8_t { kSum, kMean };
  const auto [ids, indices, dense_shape, weights, table] = op.first<5>();
  const Dims groups = sublist(b.sizes(dense_shape), 0, -1);
  Dims strides;
  for (int64_t i = 0; i < std::ssize(groups); ++i) strides.push_back(product(sublist(groups, i + 1)));
  const Value group =
      b.reduce(Op::kReduceSum, b.mul(b.cast(indices, DType::kI64), b.dims(concatenated(strides, {0}))), {1});
  const auto total = [&](Value x) { return tf::emit(b, "UnsortedSegmentSum", {x, group, b.dim(product(groups))}); };
  Value combined = total(b.mul(gather_rows(b, table, ids), along_rows(b, weights, table.rank())));
  if (const int64_t combiner = op.attrs.integer("combiner"); combiner != kSum) {
    const Value norm = combiner == kMean ? total(weights) : b.sqrt(total(b.mul(weights, weights)));
    const Value is_empty = b.equal(total(b.full_like(weights, 1)), 0);
    combined = b.div(combined, along_rows(b, b.where(is_empty, 1, norm), table.rank()));
  }
  return {b.reshape(combined, concatenated(groups, sublist(table.shape(), 1)))};
}

// A miss gives a row of zeros or an empty string.
Values hashtable_lookup(Builder& b, const SourceOp& op) {
  const auto [wanted, keys, values] = op.first<3>();
  const Value matches = b.cast(b.equal(b.unsqueeze(wanted, {1}), keys), DType::kI32);
  const Value hits = b.reduce(Op::kReduceMax, matches, {1});
  const Value rows = b.gather(values, b.op(Op::kArgMax, {matches}, {{"axis", 1}, {"keepdims", 0}}));
  const Value nothing = b.constant(Tensor::zeros(values.dtype(), {}));
  return {b.where(along_rows(b, b.cast(hits, DType::kBool), values.rank()), rows, nothing), hits};
}

// The reader puts a table's keys and values in place of its handle. Of equal keys TFLite keeps the first, and
// TensorFlow the last.
Value table_of(Builder& b, const SourceOp& op) {
  const auto backwards = [&](size_t i) { return b.reverse(b.reshape(op.input(i), {-1}), {0}); };
  return tf::emit(b, "TableContents", {backwards(0), backwards(1)});
}

Values hashtable_find(Builder& b, const SourceOp& op) {
  const Value fallback = b.gather(b.reshape(op.input(3), {-1}), 0);
  return {tf::emit(b, "LookupTableFindV2", {table_of(b, op), op.input(2), fallback})};
}

Values hashtable_size(Builder& b, const SourceOp& op) {
  return {b.reshape(tf::emit(b, "LookupTableSizeV2", {table_of(b, op)}), {1})};
}

// Both forms pad their results to the most that may be selected. Unlike TensorFlow, TFLite drops a box whose overlap
// equals the threshold, so at 0 all but one, and it does so in the soft form too.
Values non_max_suppression(Builder& b, const SourceOp& op) {
  Values inputs = {op.input(0), op.input(1)};
  for (const Value scalar : sublist(op.inputs, 2)) inputs.push_back(b.reshape(scalar, {}));
  const Value most = op.input(2);
  const Value threshold = b.reshape(op.input(3), {});
  constexpr double kLastBelowOne = 1 - FLT_EPSILON / 2;
  inputs[3] = b.mul(threshold, kLastBelowOne);
  inputs[2] = b.where(b.greater(threshold, 0), inputs[2], b.min(inputs[2], 1));
  const bool is_soft = op.op.ends_with("V5");
  Values results =
      tf::emit_all(b, is_soft ? "NonMaxSuppressionV5" : "NonMaxSuppressionV4", inputs, {{"drops_while_soft", true}});
  const Dim length = b.sizes(b.reshape(most, {})).at(0);
  for (size_t i = 0; i + 1 < results.size(); ++i) {
    results[i] = b.assume(b.pad(results[i], {0}, {length - results[i].dim(0)}), {length});
  }
  return results;
}

// Along each axis, what lies before and after the update is put around it.
Value updated(Builder& b, Value x, Value update, const Dims& starts, int64_t axis) {
  if (axis == x.rank()) return update;
  if (x.dim(axis) == update.dim(axis)) return updated(b, x, update, starts, axis + 1);
  const Dim start = min(max(starts[axis], 0), x.dim(axis) - update.dim(axis));
  const Dim end = start + update.dim(axis);
  const Value middle = updated(b, b.slice_axis(x, axis, start, end), update, starts, axis + 1);
  return b.assume(b.concat({b.slice_axis(x, axis, 0, start), middle, b.slice_axis(x, axis, end, INT64_MAX)}, axis),
                  x.shape());
}

Values dynamic_update_slice(Builder& b, const SourceOp& op) {
  const Dims starts = b.integers(op.input(2));
  const int64_t rank = std::ssize(starts);
  return {updated(b, b.assume_rank(op.input(0), rank), b.assume_rank(op.input(1), rank), starts, 0)};
}

// Puts `factor - 1` fillers between neighbours.
Values dilate(Builder& b, const SourceOp& op) {
  Value x = op.input(0);
  const Dims factors = b.sizes(op.input(1));
  if (std::ssize(factors) != x.rank()) refuse("its dilations do not fit {}", to_string(x.type()));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (factors[axis] == 1) continue;
    Dims shape = x.shape();
    const Dim length = max((shape[axis] - 1) * factors[axis] + 1, 0);
    shape[axis] = shape[axis] * factors[axis];
    const Dims before(x.rank() + 1, 0);
    Dims after = before;
    after[axis + 1] = factors[axis] - 1;
    const Value spread = b.pad(b.unsqueeze(x, {axis + 1}), before, after, b.reshape(op.input(2), {}));
    x = b.slice_axis(b.reshape(spread, shape), axis, 0, length);
  }
  return {x};
}

// Each axis in turn is cut into its windows and reduced, so the initial value joins in at the end.
Values reduce_window(Builder& b, const SourceOp& op) {
  constexpr std::pair<std::string_view, std::string_view> kFunctions[] = {{"Sum", "AddV2"},      {"Prod", "Mul"},
                                                                          {"Min", "Minimum"},    {"Max", "Maximum"},
                                                                          {"All", "LogicalAnd"}, {"Any", "LogicalOr"}};
  const int64_t function = op.attrs.integer("function") - 1;
  if (function < 0 || function >= std::ssize(kFunctions)) refuse("its function is unknown");
  const auto [reduction, combination] = kFunctions[function];
  Value x = op.input(0);
  const Dims window = b.sizes(op.input(2));
  const Dims strides = b.sizes(op.input(3));
  const Dims dilations = b.sizes(op.input(4));
  if (std::ssize(window) != x.rank() || strides.size() != window.size() || dilations.size() != window.size()) {
    refuse("its window does not fit {}", to_string(x.type()));
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (window[axis] == 1 && strides[axis] == 1) continue;
    const Dim count = max(floor_div(x.dim(axis) - (window[axis] - 1) * dilations[axis] - 1, strides[axis]) + 1, 0);
    const Value starts = b.unsqueeze(b.mul(b.iota(count), b.dim(strides[axis])), {1});
    const Value positions = b.add(starts, b.mul(b.iota(window[axis]), b.dim(dilations[axis])));
    x = tf::emit(b, reduction, {b.gather(x, positions, axis), b.ints({axis + 1})});
  }
  return {tf::emit(b, combination, {x, b.reshape(op.input(1), {})})};
}

}  // namespace

LoweringTable indexing_lowerings() {
  return {
      {"CONCATENATION", concatenation},
      {"DILATE", dilate},
      {"DYNAMIC_UPDATE_SLICE", dynamic_update_slice},
      {"EMBEDDING_LOOKUP", embedding_lookup},
      {"EMBEDDING_LOOKUP_SPARSE", embedding_lookup_sparse},
      {"GATHER", gather},
      {"HASHTABLE_FIND", hashtable_find},
      {"HASHTABLE_LOOKUP", hashtable_lookup},
      {"HASHTABLE_SIZE", hashtable_size},
      {"MIRROR_PAD", mirror_pad},
      {"NON_MAX_SUPPRESSION_V4", non_max_suppression},
      {"NON_MAX_SUPPRESSION_V5", non_max_suppression},
      {"PAD", pad},
      {"PADV2", pad},
      {"REDUCE_WINDOW", reduce_window},
      {"RESHAPE", reshape},
      {"STRIDED_SLICE", strided_slice},
      {"write_row", write_row},
  };
}

}  // namespace tensorferry::tflite
