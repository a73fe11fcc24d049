// Operators that join, pad, repeat and reorder.
#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"

namespace tensorferry::tf {
namespace {

Values concat(Builder& b, const SourceOp& op) {
  const bool axis_is_first = op.op == "Concat";
  const Values parts = axis_is_first ? sublist(op.inputs, 1) : sublist(op.inputs, 0, -1);
  if (parts.empty()) refuse("it has nothing to join");
  const auto ranked = std::find_if(parts.begin(), parts.end(), [](Value x) { return x.has_rank(); });
  return for_axis(b, axis_is_first ? op.inputs.front() : op.inputs.back(), ranked == parts.end() ? parts[0] : *ranked,
                  [&](int64_t axis) { return Values{b.concat(parts, axis)}; });
}

Values pack(Builder& b, const SourceOp& op) { return {b.stack(op.inputs, op.attrs.integer("axis"))}; }

Value tile(Builder& b, Value x, Value multiples) {
  if (x.has_rank() && x.rank() == 0) return x;
  return b.op(Op::kTile, {x, static_length(multiples) ? b.dims(b.sizes(multiples)) : as_int64(b, multiples)});
}

// The two columns of an [n, 2] matrix.
std::pair<Dims, Dims> margins_from(Builder& b, Value matrix, int64_t rows) {
  const Dims pairs = sizes_from(b, matrix, 2 * rows);
  Dims before;
  Dims after;
  for (size_t i = 0; i < pairs.size(); ++i) (i % 2 == 0 ? before : after).push_back(pairs[i]);
  return {before, after};
}

Value pad_by_matrix(Builder& b, Value x, Value paddings, Value filler, std::string_view mode) {
  const auto count = static_length(paddings);
  if (count) x = b.assume_rank(x, *count / 2);
  if (x.has_rank() && x.rank() == 0) return x;
  if (x.has_rank() && paddings.elements()) {
    const auto [before, after] = margins_from(b, paddings, x.rank());
    return b.pad(x, before, after, filler ? Operand(filler) : 0, mode);
  }
  return b.op(Op::kPad, {x, flatten(b, b.transpose(as_int64(b, paddings), {1, 0})), filler}, {{"mode", mode}});
}

Values pad(Builder& b, const SourceOp& op) {
  const Value filler = op.optional_input(2) ? as_scalar(b, op.input(2)) : Value();
  return {pad_by_matrix(b, op.input(0), op.input(1), filler, "constant")};
}

// ONNX has no mirror that repeats the edge, except for margins of 1.
Values mirror_pad(Builder& b, const SourceOp& op) {
  auto [x, paddings] = op.first<2>();
  if (op.attrs.text("mode") == "REFLECT") return {pad_by_matrix(b, x, paddings, {}, "reflect")};
  const auto known = paddings.constant_ints();
  if (known && std::all_of(known->begin(), known->end(), [](int64_t margin) { return margin <= 1; })) {
    return {pad_by_matrix(b, x, paddings, {}, "edge")};
  }
  if (const auto count = static_length(paddings)) x = b.assume_rank(x, *count / 2);
  const auto [before, after] = margins_from(b, paddings, x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Dim size = size_along(b, x, axis);
    const Value mirrored = b.reverse(b.iota(size), {0});
    const Value all = b.concat({mirrored, b.iota(size), mirrored}, 0);
    const Value sources = b.slice_axis(all, 0, size - before[axis], size * 2 + after[axis]);
    x = b.gather(x, b.assume(sources, {before[axis] + size + after[axis]}), axis);
  }
  return {x};
}

// `reversed` has a flag for each axis.
Value reverse_by_flags(Builder& b, Value x, Value reversed) {
  if (const auto count = static_length(reversed)) x = b.assume_rank(x, *count);
  if (x.rank() == 0) return x;
  if (const auto flags = reversed.constant_ints()) {
    Ints axes = axis_range(0, x.rank());
    std::erase_if(axes, [&](int64_t axis) { return (*flags)[axis] == 0; });
    return b.reverse(x, axes);
  }
  const auto choose = [&](int64_t yes, int64_t no) { return b.where(reversed, b.dim(yes), b.dim(no)); };
  const Value axes = b.ints(axis_range(0, x.rank()));
  return b.assume(b.op(Op::kSlice, {x, choose(-1, 0), choose(-INT64_MAX, INT64_MAX), axes, choose(-1, 1)}), x.shape());
}

Value reverse(Builder& b, Value x, Value axes) {
  if (const auto known = axes.constant_ints()) return b.reverse(x, *known);
  return x.rank() == 0 ? x : reverse_by_flags(b, x, b.greater(amounts_by_axis(b, axes, b.dim(1), x.rank()), 0));
}

// ONNX reverses only along the first two axes.
Values reverse_sequence(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Value lengths = as_int64(b, op.input(1));
  const int64_t time = op.attrs.integer("seq_dim");
  const int64_t batch = op.attrs.integer("batch_dim");
  if (std::min(time, batch) == 0 && std::max(time, batch) == 1) {
    const Value reversed = b.op(Op::kReverseSequence, {x, lengths}, {{"batch_axis", batch}, {"time_axis", time}});
    return {x.has_rank() ? b.assume(reversed, x.shape()) : reversed};
  }
  const Ints perm = concatenated(normalize_axes({batch, time}, x.rank()), other_axes({batch, time}, x.rank()));
  const Value reversed =
      b.op(Op::kReverseSequence, {b.transpose(x, perm), lengths}, {{"batch_axis", 0}, {"time_axis", 1}});
  return {b.assume(b.transpose(reversed, inverse_permutation(perm)), x.shape())};
}

Value roll_axis(Builder& b, Value x, int64_t axis, const Dim& shift) {
  const Dim size = size_along(b, x, axis);
  if (!shift.is_static()) return b.gather(x, b.mod(b.sub(b.iota(size), b.dim(shift)), b.dim(max(size, 1))), axis);
  const Dim cut = size - floor_mod(shift, max(size, 1));
  if (shift == 0 || cut == size) return x;
  const Value rolled = b.concat({b.slice_axis(x, axis, cut, INT64_MAX), b.slice_axis(x, axis, 0, cut)}, axis);
  return x.has_rank() ? b.assume(rolled, x.shape()) : rolled;
}

Values roll(Builder& b, const SourceOp& op) {
  auto [x, shift, axis] = op.first<3>();
  const auto known = axis.constant_ints();
  const Ints axes = known ? *known : axis_range(0, x.rank());
  const Dims shifts = integers_from(b, known ? shift : amounts_by_axis(b, axis, shift, x.rank()), std::ssize(axes));
  for (size_t i = 0; i < axes.size(); ++i) x = roll_axis(b, x, axes[i], shifts[i]);
  return {x};
}

Dims block_of(Builder& b, const SourceOp& op) {
  return op.attrs.has("block_size") ? Dims(2, op.attrs.integer("block_size")) : b.sizes(op.input(1));
}

// From [batch, outer 0, block 0, outer 1, block 1, ..., rest] to [blocks..., batch, outers..., rest].
Ints blocks_to_front(int64_t spatial, int64_t rank) {
  Ints front;
  for (int64_t i = 0; i < spatial; ++i) front.push_back(2 + 2 * i);
  return concatenated(front, other_axes(front, rank + spatial));
}

Values space_to_batch(Builder& b, const SourceOp& op) {
  const Dims block = block_of(b, op);
  const int64_t spatial = std::ssize(block);
  const int64_t rank = op.input(0).rank();
  if (rank <= spatial) refuse("it has more block sizes than spatial axes");
  const auto [before, after] = margins_from(b, op.inputs.back(), spatial);
  const Dims none(rank - spatial - 1, 0);
  const Value x =
      b.pad(op.input(0), concatenated(concatenated({0}, before), none), concatenated(concatenated({0}, after), none));
  Dims divided = {x.dim(0)};
  Dims result = {x.dim(0) * product(block)};
  for (int64_t i = 0; i < spatial; ++i) {
    result.push_back(floor_div(x.dim(i + 1), block[i]));
    divided.insert(divided.end(), {result.back(), block[i]});
  }
  const Dims rest = sublist(x.shape(), spatial + 1);
  const Value moved = b.transpose(b.reshape(x, concatenated(divided, rest)), blocks_to_front(spatial, rank));
  return {b.reshape(moved, concatenated(result, rest))};
}

Values batch_to_space(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Dims block = block_of(b, op);
  const int64_t spatial = std::ssize(block);
  if (x.rank() <= spatial) refuse("it has more block sizes than spatial axes");
  const auto [before, after] = margins_from(b, op.inputs.back(), spatial);
  Dims merged = x.shape();
  merged[0] = floor_div(x.dim(0), product(block));
  const Value divided = b.reshape(x, concatenated(block, merged));
  Dims cropped = merged;
  Dims ends;
  for (int64_t i = 0; i < spatial; ++i) {
    merged[i + 1] = merged[i + 1] * block[i];
    ends.push_back(merged[i + 1] - after[i]);
    cropped[i + 1] = ends.back() - before[i];
  }
  const Value whole = b.reshape(b.transpose(divided, inverse_permutation(blocks_to_front(spatial, x.rank()))), merged);
  return {b.assume(b.slice(whole, axis_range(1, spatial + 1), before, ends), cropped)};
}

Values rearrange_depth(Builder& b, const SourceOp& op) {
  const std::string& format = op.attrs.text("data_format");
  if (format != "NHWC" && format != "NCHW") refuse("its data format is {}", quote(format));
  if (op.attrs.integer("block_size") < 1) refuse("its block size is not positive");
  const Value x = b.assume_rank(op.input(0), 4);
  const Attributes attrs = {{"blocksize", op.attrs.integer("block_size")}};
  if (format == "NCHW") return {b.op(op.op, {x}, attrs)};
  return {b.transpose(b.op(op.op, {b.transpose(x, to_channels_first(4))}, attrs), to_channels_last(4))};
}

}  // namespace

LoweringTable movement_lowerings() {
  return {
      {"BatchToSpace", batch_to_space},
      {"BatchToSpaceND", batch_to_space},
      {"Concat", concat},
      {"ConcatV2", concat},
      {"DepthToSpace", rearrange_depth},
      {"MirrorPad", mirror_pad},
      {"Pack", pack},
      {"Pad", pad},
      {"PadV2", pad},
      {"Reverse", binary<reverse_by_flags>},
      {"ReverseSequence", reverse_sequence},
      {"ReverseV2", binary<reverse>},
      {"Roll", roll},
      {"SpaceToBatch", space_to_batch},
      {"SpaceToBatchND", space_to_batch},
      {"SpaceToDepth", rearrange_depth},
      {"Tile", binary<tile>},
  };
}

}  // namespace tensorferry::tf
