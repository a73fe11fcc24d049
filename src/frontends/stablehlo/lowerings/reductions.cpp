// reduce and map.
#include <cmath>

#include "frontends/stablehlo/lowerings/common.h"
#include "frontends/stablehlo/lowerings/scalar_function.h"
#include "frontends/stablehlo/lowerings/tables.h"
#include "ops/operators.h"

namespace tensorferry::hlo {
namespace {

bool is_constant_iota(const Tensor& tensor, int64_t axis) {
  constexpr int64_t kMostCompared = 1 << 20;
  if (tensor.count() > kMostCompared || tensor.count() == 0) return false;
  const int64_t stride = row_major_strides(tensor.dims())[axis];
  const Ints values = tensor.ints();
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (values[i] != i / stride % tensor.dims()[axis]) return false;
  }
  return true;
}

// Whether each element of `x` is its own position along `axis`.
bool is_iota(Value x, int64_t axis) {
  const Dim size = x.dim(axis);
  while (is_integer(x.dtype()) && x.has_rank() && axis >= 0 && x.dim(axis) == size) {
    if (x.constant()) return is_constant_iota(*x.constant(), axis);
    const Node* node = x.producer();
    if (!node) break;
    if (node->op == Op::kRange) return node->input(0).uniform() == 0.0 && node->input(2).uniform() == 1.0;
    const Value source = node->optional_input(0);
    if (!source || !source.has_rank()) break;
    if (is_reshaping(node->op) && product(x.shape()) == size) {
      axis = std::find(source.shape().begin(), source.shape().end(), size) - source.shape().begin();
      if (axis == source.rank()) break;
    } else if (node->op == Op::kExpand || (node->op == Op::kCast && bit_width(x.dtype()) >= 32)) {
      axis -= x.rank() - source.rank();
    } else {
      break;
    }
    x = source;
  }
  return false;
}

// Whether a function of (value, index, value, index) picks as JAX's argmax or argmin does: NaN beats all numbers,
// and of equal ones the lower index wins.
bool picks_extreme(const ScalarFunction& function, DType dtype, bool largest) {
  if (!function.only_compares({0, 1, 0, 1})) return false;
  std::vector<Floats> columns(4);
  Floats values, indices;
  for (const double x : probe_values(dtype)) {
    for (const double y : probe_values(dtype)) {
      for (const auto& [i, j] : {std::pair(0, 1), {1, 0}, {1, 2}, {2, 1}}) {
        const bool first = std::isnan(x) || (largest ? x > y : x < y) || (x == y && i < j);
        const Floats row = {x, static_cast<double>(i), y, static_cast<double>(j)};
        for (size_t k = 0; k < row.size(); ++k) columns[k].push_back(row[k]);
        values.push_back(first ? x : y);
        indices.push_back(first ? i : j);
      }
    }
  }
  const auto results = function.probe(columns);
  const auto same = [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); };
  return results && (*results)[1] == indices && std::equal(values.begin(), values.end(), (*results)[0].begin(), same);
}

// ONNX leaves open what ArgMax makes of NaN.
Values extreme_and_position(Builder& b, Value x, int64_t axis, bool largest, DType index_type) {
  const Attributes attrs = {{"axis", axis}, {"keepdims", 0}};
  Value position = b.op(largest ? "ArgMax" : "ArgMin", {sortable(b, x)}, attrs);
  if (is_float(x.dtype())) {
    const Value is_nan = b.cast(b.op(Op::kIsNaN, {x}), DType::kI32);
    position =
        b.where(b.greater(b.reduce(Op::kReduceMax, is_nan, {axis}), 0), b.op(Op::kArgMax, {is_nan}, attrs), position);
  }
  position = b.assume(position, pick(x.shape(), other_axes({axis}, x.rank())));
  const Value extreme = b.op(Op::kGatherElements, {x, b.unsqueeze(position, {axis})}, {{"axis", axis}});
  return {b.squeeze(extreme, {axis}), b.cast(position, index_type)};
}

std::optional<Values> as_arg_extreme(Builder& b, const ScalarFunction& function, const Values& inputs,
                                     const Values& inits, const Ints& axes) {
  if (inputs.size() != 2 || axes.size() != 1 || inits[1].uniform() != 0.0) return std::nullopt;
  const Value x = inputs[0];
  if (x.dim(axes[0]) == 0 || !is_iota(inputs[1], axes[0])) return std::nullopt;
  for (const bool largest : {true, false}) {
    if (inits[0] == extreme_value(b, x.dtype(), !largest) && picks_extreme(function, x.dtype(), largest)) {
      return extreme_and_position(b, x, axes[0], largest, inputs[1].dtype());
    }
  }
  return std::nullopt;
}

Values reduce(Builder& b, const SourceOp& op) {
  const auto count = static_cast<int64_t>(op.outputs);
  Values inputs = sublist(of_length(op.inputs, 2 * count, "inputs"), 0, count);
  Values inits = sublist(op.inputs, count);
  Ints axes = checked_axes(op.attrs.ints("dimensions"), op.input(0).rank());
  std::sort(axes.begin(), axes.end());
  // The region may compute in a wider type than the inputs have.
  for (int64_t i = 0; i < count; ++i) {
    inputs[i] = b.cast(inputs[i], result_dtype(op, i));
    inits[i] = b.cast(inits[i], result_dtype(op, i));
  }
  const ScalarFunction function(b, op, 0, concatenated(inits, inits), count);
  if (auto results = as_arg_extreme(b, function, inputs, inits, axes)) return *results;
  Values results;
  for (int64_t i = 0; i < count; ++i) {
    const Combiner combiner = function.combiner(i);
    if (!identity_of(b, combiner, inputs[i].dtype())) return reduce_with(b, std::cref(function), inputs, inits, axes);
    results.push_back(with_initial_value(b, combiner, reduce_with(b, combiner, inputs[i], axes), inits[i]));
  }
  return results;
}

Values map(Builder& b, const SourceOp& op) { return ScalarFunction(b, op, 0, op.inputs, 1)(op.inputs); }

Value normalized(Builder& b, const SourceOp& op, Value mean, Value variance) {
  const Value x = op.input(0);
  const auto per_feature = [&](Value vector) {
    return placed_at(b, vector, {op.attrs.integer("feature_index")}, x.rank());
  };
  const Value factor = b.div(op.input(1), b.sqrt(b.add(variance, op.attrs.real("epsilon"))));
  return b.add(b.mul(b.sub(x, per_feature(mean)), per_feature(factor)), per_feature(op.input(2)));
}

Values batch_norm_inference(Builder& b, const SourceOp& op) { return {normalized(b, op, op.input(3), op.input(4))}; }

Values batch_norm_training(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const Ints axes = remaining_axes({op.attrs.integer("feature_index")}, x.rank());
  const Value mean = b.reduce(Op::kReduceMean, x, axes);
  const Value centred = b.sub(x, b.unsqueeze(mean, axes));
  const Value variance = b.reduce(Op::kReduceMean, b.mul(centred, centred), axes);
  return {normalized(b, op, mean, variance), mean, variance};
}

}  // namespace

LoweringTable reduction_lowerings() {
  return {
      {"batch_norm_inference", batch_norm_inference},
      {"batch_norm_training", batch_norm_training},
      {"map", map},
      {"reduce", reduce},
  };
}

}  // namespace tensorferry::hlo
