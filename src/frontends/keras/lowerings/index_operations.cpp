// The operations that pick elements by their position or their order.
#include "frontends/keras/lowerings/operations.h"

namespace tensorferry::keras {
namespace {

Values gather(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const Value positions = operand(b, call, 1, {"indices"});
  const int64_t batch = call.argument(kByName, {"batch_dims"}).integer(0);
  if (!is_tensorflow(call))
    return {b.gather(axis_of(call).is_null() ? tf::flatten(b, x) : x, positions, axis_of(call).integer(0))};
  return {tf::emit(b, "GatherV2", {x, positions, b.dim(axis_of(call).integer(batch))}, {{"batch_dims", batch}})};
}

// Python's indexing, as a StridedSlice. A slice is {"start", "stop", "step"}, which Keras 3 wraps as a class.
Values get_item(Builder& b, LayerCall& call) {
  const Value x = first_operand(b, call);
  const Json& key = call.argument(1, {"key", "slice_spec"});
  const Json::Items items = key.is_array() ? key.items() : Json::Items{key};
  if (items.size() > 62) refuse("it has {} indices", items.size());
  std::map<std::string, int64_t> masks;
  Values bounds[3];
  for (size_t i = 0; i < items.size(); ++i) {
    const Json& item = items[i];
    const Json& slice = item["class_name"].is("__slice__") ? item["config"] : item;
    const auto mark = [&](const char* mask, bool is_set) { masks[mask] |= static_cast<int64_t>(is_set) << i; };
    const auto scalar = [&](const Json& value) {
      const Value index = as_tensor(b, call, value);
      if (index.rank() != 0 || !is_integer(index.dtype())) refuse("it is indexed by an array");
      return tf::as_int64(b, index);
    };
    const bool is_ellipsis = item["class_name"].is("__ellipsis__");
    const bool is_index = !item.is_null() && !is_ellipsis && !slice.has("start");
    mark("ellipsis_mask", is_ellipsis);
    mark("new_axis_mask", item.is_null());
    mark("shrink_axis_mask", is_index);
    mark("begin_mask", slice.has("start") && slice["start"].is_null());
    mark("end_mask", slice.has("start") && slice["stop"].is_null());
    bounds[0].push_back(scalar(is_index ? item : slice["start"].or_else(0)));
    bounds[1].push_back(is_index ? b.add(bounds[0].back(), 1) : scalar(slice["stop"].or_else(0)));
    bounds[2].push_back(scalar(slice["step"].or_else(1)));
  }
  if (items.empty()) return {x};
  Attributes attrs;
  for (const auto& [name, mask] : masks) attrs.set(name, mask);
  return {tf::emit(b, "StridedSlice", {x, b.stack(bounds[0], 0), b.stack(bounds[1], 0), b.stack(bounds[2], 0)}, attrs)};
}

Values gather_nd(Builder& b, LayerCall& call) {
  return {b.op(Op::kGatherND, {first_operand(b, call), tf::as_int64(b, operand(b, call, 1, {"indices"}))},
               {{"batch_dims", call.argument(kByName, {"batch_dims"}).integer(0)}})};
}

Values embedding_lookup(Builder& b, LayerCall& call) {
  return {b.gather(first_operand(b, call), operand(b, call, 1, {"ids"}))};
}

// The two broadcast against each other on the other axes.
Values take_along_axis(Builder& b, LayerCall& call) {
  const Value x = axis_of(call).is_null() ? tf::flatten(b, first_operand(b, call)) : first_operand(b, call);
  const Value positions = tf::as_int64(b, operand(b, call, 1, {"indices"}));
  const int64_t axis = normalize_axis(axis_of(call).integer(0), x.rank());
  Dims shape;
  for (int64_t i = 0; i < x.rank(); ++i) shape.push_back(i == axis ? x.dim(i) : broadcast(x.dim(i), positions.dim(i)));
  const Value spread = b.broadcast_to(x, shape);
  shape[axis] = positions.dim(axis);
  return {b.op(Op::kGatherElements, {spread, b.broadcast_to(positions, shape)}, {{"axis", axis}})};
}

Values slice(Builder& b, LayerCall& call) {
  return {tf::emit(b, "Slice",
                   {first_operand(b, call), operand(b, call, 1, {"begin", "start_indices"}),
                    operand(b, call, 2, {"size", "shape"})})};
}

Values strided_slice(Builder& b, LayerCall& call) {
  const Value begin = operand(b, call, 1, {"begin"});
  const Json& strides = call.argument(3, {"strides"});
  Attributes attrs;
  for (const char* mask : {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"})
    attrs.set(mask, call.argument(kByName, {mask}).integer(0));
  return {tf::emit(b, "StridedSlice",
                   {first_operand(b, call), begin, operand(b, call, 2, {"end"}),
                    strides.is_null() ? b.full_like(begin, 1) : as_tensor(b, call, strides)},
                   attrs)};
}

template <int Output>
Values sort(Builder& b, LayerCall& call) {
  const bool is_flat = axis_of(call).is_null() && !is_tensorflow(call);
  const Value x = is_flat ? tf::flatten(b, first_operand(b, call)) : first_operand(b, call);
  const int64_t axis = axis_of(call).integer(-1);
  const bool descends = call.argument(kByName, {"direction"}).is("DESCENDING");
  const Value y =
      b.op_with_outputs(Op::kTopK, 2, {x, b.dims({x.dim(axis)})}, {{"axis", axis}, {"largest", descends}})[Output];
  return {Output == 0 ? y : b.cast(y, DType::kI32)};
}

Values difference(Builder& b, LayerCall& call) {
  if (call.argument(kByName, {"n"}).integer(1) != 1) refuse("its order is not 1");
  const Value x = first_operand(b, call);
  const int64_t axis = axis_of(call).integer(-1);
  return {b.sub(b.slice_axis(x, axis, 1, INT64_MAX), b.slice_axis(x, axis, 0, -1))};
}

template <bool Upper>
Values triangle(Builder& b, LayerCall& call) {
  return {b.op(Op::kTrilu, {first_operand(b, call), b.dim(call.argument(1, {"k"}).integer(0))}, {{"upper", Upper}})};
}

Values band_part(Builder& b, LayerCall& call) {
  return {tf::emit(b, "MatrixBandPart",
                   {first_operand(b, call), operand(b, call, 1, {"num_lower"}), operand(b, call, 2, {"num_upper"})})};
}

Values sequence_mask(Builder& b, LayerCall& call) {
  const Value lengths = tf::as_int64(b, first_operand(b, call));
  const Json& given = call.argument(1, {"maxlen"});
  const Value longest = given.is_null() ? b.max(b.reduce(Op::kReduceMax, lengths, axis_range(0, lengths.rank())), 0)
                                        : as_tensor(b, call, given);
  const Value mask = b.less(b.iota(tf::size_from(b, longest)), b.unsqueeze(lengths, {-1}));
  return {b.cast(mask, requested_dtype(call, {"dtype"}, DType::kBool))};
}

}  // namespace

LayerTable index_operations() {
  return {
      {"argsort", sort<1>},
      {"band_part", band_part},
      {"diff", difference},
      {"embedding_lookup", embedding_lookup},
      {"gather", gather},
      {"gather_nd", gather_nd},
      {"get_item", get_item},
      {"getitem", get_item},
      {"sequence_mask", sequence_mask},
      {"slice", slice},
      {"sort", sort<0>},
      {"strided_slice", strided_slice},
      {"take", gather},
      {"take_along_axis", take_along_axis},
      {"tril", triangle<false>},
      {"triu", triangle<true>},
  };
}

}  // namespace tensorferry::keras
