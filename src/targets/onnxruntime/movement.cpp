// Operators that move or pick elements.
#include "targets/onnxruntime/faults.h"

namespace tensorferry::onnxruntime {
namespace {

// Moves the positions of the elements, as `dtype`, and then picks the elements from a vector.
Values move_positions(Builder& b, Call call, DType dtype) {
  const Value x = call.input(0);
  const Value count = b.op(Op::kSize, {x});
  Value elements = b.reshape(x, {-1});
  call.inputs[0] = b.cast(b.reshape_to(b.op(Op::kRange, {b.dim(0), count, b.dim(1)}), b.shape_of(x)), dtype);
  if (call.op == Op::kPad) {
    const Value filler = call.optional_input(2) ? call.input(2) : b.scalar(0, x.dtype());
    elements = b.concat({elements, b.reshape(filler, {1})}, 0);
    call.inputs.resize(std::max<size_t>(call.inputs.size(), 3));
    call.inputs[2] = count;
  }
  return {b.gather(elements, b.cast(b.emit(call)[0], DType::kI64))};
}

Legalised pad_strings(Builder& b, const Call& call, const Type& result, const Goal&) {
  return result.dtype == DType::kString ? Legalised(move_positions(b, call, DType::kI64)) : std::nullopt;
}

// Of each slice of strings, it copies only the first.
Legalised gather_strings(Builder& b, const Call& call, const Type& result, const Goal&) {
  const Value x = call.input(0);
  if (result.dtype != DType::kString || (x.has_rank() && x.rank() == 1)) return std::nullopt;
  return move_positions(b, call, DType::kI64);
}

// It rearranges only floats.
Legalised rearrange_blocks(Builder& b, const Call& call, const Type& result, const Goal&) {
  return holds_exactly(DType::kF64, result.dtype) ? std::nullopt : Legalised(move_positions(b, call, DType::kF64));
}

// Its OneHot takes few combinations of types. These are all integers, which then pick the values.
Legalised one_hot_types(Builder& b, const Call& call, const Type& result, const Goal&) {
  const auto is_int64 = [](Value x) { return x.dtype() == DType::kI64; };
  const bool has_values = result.dtype == DType::kI64 || result.dtype == DType::kF32;
  if (is_int64(call.input(0)) && is_int64(call.input(1)) && has_values) return std::nullopt;
  const Value indices = b.cast(call.input(0), DType::kI64);
  const Value depth = b.cast(call.input(1), DType::kI64);
  const Value hot = b.op(call.op, {indices, depth, has_values ? call.input(2) : b.ints({0, 1})}, call.attrs);
  return Values{has_values ? hot : b.gather(call.input(2), hot)};
}

// Its scatters combine no floats of 16 bits, and find no extremum of bools.
bool combines_narrow_type(const Node& scatter) {
  const DType dtype = scatter.output().dtype();
  const std::string reduction = scatter.attrs.text("reduction", "none");
  if (dtype == DType::kBool) return reduction == "max" || reduction == "min";
  return reduction != "none" && is_float(dtype) && bit_width(dtype) < 32;
}

Values scatter_in_wider_type(Builder& b, const Call& call) {
  const DType dtype = call.input(0).dtype();
  const auto wide = [&](Value x) { return b.cast(x, dtype == DType::kBool ? DType::kU8 : DType::kF32); };
  return {b.cast(b.op(call.op, {wide(call.input(0)), call.input(1), wide(call.input(2))}, call.attrs), dtype)};
}

// It has EyeLike for few types.
Legalised eye_types(Builder& b, const Call& call, const Type& result, const Goal&) {
  using enum DType;
  if (contains(std::array{kF32, kF64, kI32, kI64}, result.dtype)) return std::nullopt;
  return Values{b.cast(b.op(call.op, call.inputs, call.attrs.with("dtype", kF32)), result.dtype)};
}

// It reads the largest int32 and int64 as "to the end" in either direction. Going back, they mean the last element.
Legalised slice_back_to_largest_end(Builder& b, const Call& call, const Type&, const Goal&) {
  const Value steps = call.optional_input(4);
  const auto ends = steps ? call.input(2).elements() : std::nullopt;
  if (!ends) return std::nullopt;
  const auto known_steps = steps.elements();
  Dims backward = *ends;
  for (size_t i = 0; i < backward.size(); ++i) {
    const bool is_forward = known_steps && i < known_steps->size() && (*known_steps)[i].is_nonnegative();
    if (!is_forward && (backward[i] == INT32_MAX || backward[i] == INT64_MAX)) backward[i] = -1;
  }
  if (backward == *ends) return std::nullopt;
  Call cured = call;
  const Value is_last = b.logical_and(b.less(steps, 0), b.greater_equal(call.input(2), INT32_MAX));
  cured.inputs[2] = b.where(is_last, -1, call.input(2));
  return b.emit(cured);
}

}  // namespace

Faults movement_faults() {
  return {
      {"Pad of strings", kShown, {Op::kPad}, pad_strings},
      {"Gather of strings", kShown, {Op::kGather}, gather_strings},
      {"blocks of integers", kShown, {Op::kDepthToSpace, Op::kSpaceToDepth}, rearrange_blocks},
      {"types of OneHot", kShown, {Op::kOneHot}, one_hot_types},
      {"types of scatters",
       kShown,
       {Op::kScatterElements, Op::kScatterND},
       BeforeOptimising{combines_narrow_type, scatter_in_wider_type}},
      {"types of EyeLike", kShown, {Op::kEyeLike}, eye_types},
      {"largest end of Slice", kShown, {Op::kSlice}, slice_back_to_largest_end},
  };
}

}  // namespace tensorferry::onnxruntime
