// Operators that write to chosen positions.
#include "frontends/tensorflow/lowerings/indexing.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/exact.h"

namespace tensorferry::tf {
namespace {

Value scatter(Builder& b, const SourceOp& op, Value base, Value indices, Value updates, std::string_view reduction) {
  if (op.attrs.text("bad_indices_policy", "") == "IGNORE") refuse("it ignores indices that are out of range");
  if (indices.rank() == 1 && (!updates.has_rank() || !base.has_rank() || updates.rank() == base.rank())) {
    indices = b.unsqueeze(indices, {1});
  }
  // Coordinates of no axes address the whole tensor.
  if (indices.dim(-1) == 0) {
    const Value zeros = b.full(concatenated(sublist(indices.shape(), 0, -1), {1}), 0, DType::kI64);
    return b.squeeze(scatter(b, op, b.unsqueeze(base, {0}), zeros, updates, reduction), {0});
  }
  if (reduction == "none") return b.op(Op::kScatterND, {base, as_int64(b, indices), updates});
  return b.op(Op::kScatterND, {base, as_int64(b, indices), updates},
              {{"reduction", reduction}, {std::string(kNoNegativeIndex), 1}});
}

template <Name Reduction>
Values tensor_scatter(Builder& b, const SourceOp& op) {
  const Value updates = op.op == "TensorScatterSub" ? b.neg(op.input(2)) : op.input(2);
  return {scatter(b, op, op.input(0), op.input(1), updates, Reduction)};
}

Values scatter_into_zeros(Builder& b, const SourceOp& op) {
  const auto [indices, updates, shape] = op.first<3>();
  return {scatter(b, op, b.fill(shape, b.scalar(0, updates.dtype())), indices, updates, "add")};
}

template <Name Reduction>
Values update_rows(Builder& b, const SourceOp& op) {
  const Value updates = op.op == "InplaceSub" ? b.neg(op.input(2)) : op.input(2);
  return {scatter_rows(b, op.input(0), b.assume_rank(op.input(1), 1), updates, Reduction)};
}

// Slicing a tensor of positions tells where each element of the slice belongs.
Value write_slice(Builder& b, const SourceOp& op, Value base, Value values) {
  const Value places = b.reshape(b.iota(product(base.shape())), base.shape());
  const Value chosen = emit(b, "StridedSlice", {places, op.input(1), op.input(2), op.input(3)}, op.attrs);
  const Value updates = flatten(b, b.expand(values, b.shape_of(chosen)));
  return b.reshape(b.op(Op::kScatterElements, {flatten(b, base), flatten(b, chosen), updates}), base.shape());
}

Values strided_slice_update(Builder& b, const SourceOp& op) { return {write_slice(b, op, op.input(0), op.input(4))}; }

Values strided_slice_gradient(Builder& b, const SourceOp& op) {
  return {write_slice(b, op, b.full(b.sizes(op.input(0)), 0, op.input(4).dtype()), op.input(4))};
}

Values mirror_pad_gradient(Builder& b, const SourceOp& op) {
  const Value gradient = op.input(0);
  const Dims margins = sizes_from(b, op.input(1), 2 * gradient.rank());
  Dims shape = gradient.shape();
  for (size_t i = 0; i < margins.size(); ++i) shape[i / 2] = shape[i / 2] - margins[i];
  const Value sources = emit(b, "MirrorPad", {b.reshape(b.iota(product(shape)), shape), op.input(1)}, op.attrs);
  const Value zeros = b.full({product(shape)}, 0, gradient.dtype());
  return {b.reshape(scatter_rows(b, zeros, flatten(b, sources), flatten(b, gradient), "add"), shape)};
}

// The leading axes of `data`, which `ids` has too, as one.
Value as_rows(Builder& b, Value data, Value ids) {
  if (data.has_rank()) return b.reshape(data, concatenated({product(ids.shape())}, sublist(data.shape(), ids.rank())));
  const Value row = b.slice_axis(b.shape_of(data), 0, ids.rank(), INT64_MAX);
  return ids.rank() == 1 ? data : b.reshape_to(data, b.concat({b.dims({product(ids.shape())}), row}, 0));
}

Value filled_rows(Builder& b, const Dim& count, Value like, Value element) {
  if (like.has_rank()) return b.broadcast_to(element, concatenated({count}, sublist(like.shape(), 1)));
  return b.fill(b.concat({b.dims({count}), b.slice_axis(b.shape_of(like), 0, 1, INT64_MAX)}, 0), element);
}

Values dynamic_stitch(Builder& b, const SourceOp& op) {
  const size_t count = op.inputs.size() / 2;
  Values all_ids;
  Values all_rows;
  for (size_t i = 0; i < count; ++i) {
    all_ids.push_back(flatten(b, op.input(i)));
    all_rows.push_back(as_rows(b, op.input(count + i), op.input(i)));
  }
  const Value ids = b.concat(all_ids, 0);
  const Value rows = b.concat(all_rows, 0);
  const Dim size = count_covering(b, ids);
  if (const auto known = ids.constant_ints(); known && size.is_static() && size.value() <= std::ssize(*known)) {
    // Shape arithmetic in gradients stays foldable as a Gather.
    Ints sources(size.value(), -1);
    for (int64_t i = 0; i < std::ssize(*known); ++i) sources[normalize_axis((*known)[i], size.value())] = i;
    if (!contains(sources, -1)) return {b.gather(rows, b.ints(sources))};
  }
  return {scatter_rows(b, filled_rows(b, size, rows, b.scalar(0, rows.dtype())), ids, rows, "none")};
}

Values dynamic_partition(Builder& b, const SourceOp& op) {
  const Value rows = as_rows(b, op.input(0), op.input(1));
  Values parts;
  for (size_t i = 0; i < op.outputs; ++i)
    parts.push_back(b.gather(rows, true_positions(b, b.equal(flatten(b, op.input(1)), i))));
  return parts;
}

Value neutral_element(Builder& b, std::string_view reduction, DType dtype) {
  if (reduction == "add" || reduction == "mul") return b.scalar(reduction == "add" ? 0 : 1, dtype);
  if (is_float(dtype)) return b.scalar((reduction == "max" ? -1 : 1) * largest_finite(dtype), dtype);
  return reduction == "max" ? lowest(b, dtype) : highest(b, dtype);
}

// Rows with a negative id are dropped: they go to one more segment, which is cut off.
template <Name Reduction>
Values unsorted_segments(Builder& b, const SourceOp& op) {
  const Value rows = as_rows(b, op.input(0), op.input(1));
  const Dim count = size_from(b, op.input(2));
  const Value base = filled_rows(b, count + 1, rows, neutral_element(b, Reduction, rows.dtype()));
  return {b.slice_axis(scatter_rows(b, base, b.max(flatten(b, op.input(1)), -1), rows, Reduction), 0, 0, count)};
}

Value segment_sums(Builder& b, Value rows, Value ids, const Dim& count) {
  return scatter_rows(b, filled_rows(b, count, rows, b.scalar(0, rows.dtype())), ids, rows, "add");
}

// What each segment's sum is divided by, for a mean or for the operators with SqrtN in their name.
Value segment_divisors(Builder& b, const SourceOp& op, Value ids, const Dim& count, DType dtype) {
  const Value sizes = b.cast(b.max(occurrences(b, ids, count), 1), dtype);
  return op.op.find("SqrtN") == std::string_view::npos ? sizes : b.sqrt(sizes);
}

bool divides(const SourceOp& op) { return op.op.find("Sum") == std::string_view::npos; }

Value sum_or_mean(Builder& b, const SourceOp& op, Value rows, Value ids, const Dim& count) {
  const Value sums = segment_sums(b, rows, ids, count);
  return divides(op) ? b.div(sums, along_rows(b, segment_divisors(b, op, ids, count, rows.dtype()), sums)) : sums;
}

Values sorted_sums(Builder& b, const SourceOp& op) {
  const Value ids = b.assume_rank(op.input(1), 1);
  return {sum_or_mean(b, op, op.input(0), ids, count_covering(b, ids))};
}

// An empty segment has a product of 1, and 0 as its extremum.
template <Name Reduction>
Values sorted_segments(Builder& b, const SourceOp& op) {
  const Value rows = op.input(0);
  const Value ids = b.assume_rank(op.input(1), 1);
  const bool multiplies = std::string_view(Reduction) == "mul";
  const Value base = filled_rows(b, count_covering(b, ids), rows, b.scalar(multiplies ? 1 : 0, rows.dtype()));
  return {scatter_rows(b, multiplies ? base : scatter_rows(b, base, ids, rows, "none"), ids, rows, Reduction)};
}

Values sparse_segments(Builder& b, const SourceOp& op) {
  const Value ids = b.assume_rank(op.input(2), 1);
  const Dim count = op.optional_input(3) ? size_from(b, op.input(3)) : count_covering(b, ids);
  return {sum_or_mean(b, op, b.gather(op.input(0), b.assume_rank(op.input(1), 1)), ids, count)};
}

Values sparse_segment_gradient(Builder& b, const SourceOp& op) {
  Value gradient = op.input(0);
  const Value ids = b.assume_rank(op.input(2), 1);
  if (divides(op)) {
    gradient = b.div(
        gradient, along_rows(b, segment_divisors(b, op, ids, size_along(b, gradient, 0), gradient.dtype()), gradient));
  }
  return {segment_sums(b, b.gather(gradient, ids), b.assume_rank(op.input(1), 1), size_from(b, op.input(3)))};
}

// [batch, size]. Values of `size` or more go to one more bin, which is cut off. No weights means weights of 1.
Value count_bins(Builder& b, const SourceOp& op, Value values, Value rows, const Dim& batch) {
  const Dim size = size_from(b, op.input(op.inputs.size() - 2));
  const DType dtype = op.inputs.back().dtype();
  const Value ids = flatten(b, b.add(b.min(as_int64(b, values), b.dim(size)), b.mul(rows, b.dim(size + 1))));
  const bool binary = op.attrs.flag("binary_output");
  Value weights = b.full(ids.shape(), 1, dtype);
  if (!binary) {
    weights =
        b.assume(b.slice_axis(b.concat({flatten(b, op.inputs.back()), weights}, 0), 0, 0, ids.dim(0)), ids.shape());
  }
  const Value bins = scatter_rows(b, b.full({batch * (size + 1)}, 0, dtype), ids, weights, binary ? "none" : "add");
  return b.slice_axis(b.reshape(bins, {batch, size + 1}), 1, 0, size);
}

Values dense_bincount(Builder& b, const SourceOp& op) {
  const Value values = op.input(0);
  if (op.op == "Bincount" || values.rank() < 2) return {b.squeeze(count_bins(b, op, values, b.dim(0), 1), {0})};
  return {count_bins(b, op, values, positions(b, values.dim(0), 1), values.dim(0))};
}

Values ragged_bincount(Builder& b, const SourceOp& op) {
  const Value splits = b.assume_rank(op.input(0), 1);
  const Value values = flatten(b, op.input(1));
  return {count_bins(b, op, values, rows_from_splits(b, splits, values.dim(0)), splits.dim(0) - 1)};
}

Values sparse_bincount(Builder& b, const SourceOp& op) {
  const Dims shape = b.sizes(op.input(2));
  if (shape.size() < 2) return {b.squeeze(count_bins(b, op, op.input(1), b.dim(0), 1), {0})};
  return {count_bins(b, op, op.input(1), b.gather(op.input(0), 0, 1), shape[0])};
}

// Values outside the range count in the first or last bin.
Values histogram(Builder& b, const SourceOp& op) {
  const Dim bins = size_from(b, op.input(2));
  const Value low = b.gather(op.input(1), 0);
  const Value count = number(b, bins, DType::kF64);
  const Value step = b.div(b.sub(b.cast(b.gather(op.input(1), 1), DType::kF64), b.cast(low, DType::kF64)), count);
  const Value offsets = b.sub(b.cast(b.max(flatten(b, op.input(0)), low), DType::kF64), b.cast(low, DType::kF64));
  return {
      b.cast(occurrences(b, as_int64(b, b.min(b.div(offsets, step), b.sub(count, 1))), bins), op.attrs.dtype("dtype"))};
}

}  // namespace

LoweringTable scatter_lowerings() {
  return {
      {"Bincount", dense_bincount},
      {"DenseBincount", dense_bincount},
      {"DynamicPartition", dynamic_partition},
      {"DynamicStitch", dynamic_stitch},
      {"HistogramFixedWidth", histogram},
      {"InplaceAdd", update_rows<"add">},
      {"InplaceSub", update_rows<"add">},
      {"InplaceUpdate", update_rows<"none">},
      {"MirrorPadGrad", mirror_pad_gradient},
      {"ParallelDynamicStitch", dynamic_stitch},
      {"RaggedBincount", ragged_bincount},
      {"ScatterNd", scatter_into_zeros},
      {"ScatterNdNonAliasingAdd", tensor_scatter<"add">},
      {"SegmentMax", sorted_segments<"max">},
      {"SegmentMaxV2", unsorted_segments<"max">},
      {"SegmentMean", sorted_sums},
      {"SegmentMin", sorted_segments<"min">},
      {"SegmentMinV2", unsorted_segments<"min">},
      {"SegmentProd", sorted_segments<"mul">},
      {"SegmentProdV2", unsorted_segments<"mul">},
      {"SegmentSum", sorted_sums},
      {"SegmentSumV2", unsorted_segments<"add">},
      {"SparseBincount", sparse_bincount},
      {"SparseSegmentMean", sparse_segments},
      {"SparseSegmentMeanGrad", sparse_segment_gradient},
      {"SparseSegmentMeanWithNumSegments", sparse_segments},
      {"SparseSegmentSqrtN", sparse_segments},
      {"SparseSegmentSqrtNGrad", sparse_segment_gradient},
      {"SparseSegmentSqrtNWithNumSegments", sparse_segments},
      {"SparseSegmentSum", sparse_segments},
      {"SparseSegmentSumGrad", sparse_segment_gradient},
      {"SparseSegmentSumWithNumSegments", sparse_segments},
      {"StridedSliceGrad", strided_slice_gradient},
      {"TensorScatterAdd", tensor_scatter<"add">},
      {"TensorScatterMax", tensor_scatter<"max">},
      {"TensorScatterMin", tensor_scatter<"min">},
      {"TensorScatterSub", tensor_scatter<"add">},
      {"TensorScatterUpdate", tensor_scatter<"none">},
      {"TensorStridedSliceUpdate", strided_slice_update},
      {"UnsortedSegmentMax", unsorted_segments<"max">},
      {"UnsortedSegmentMin", unsorted_segments<"min">},
      {"UnsortedSegmentProd", unsorted_segments<"mul">},
      {"UnsortedSegmentSum", unsorted_segments<"add">},
  };
}

}  // namespace tensorferry::tf
