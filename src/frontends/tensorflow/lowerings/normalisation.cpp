// Biases and normalisation, with their gradients.
#include "frontends/tensorflow/lowerings/tables.h"
#include "frontends/tensorflow/lowerings/window.h"
#include "recipes/windows.h"

namespace tensorferry::tf {
namespace {

bool has_channels_first(const SourceOp& op) { return op.attrs.text("data_format", "NHWC").starts_with("NC"); }

// A vector with one element a channel, shaped to broadcast against `x`.
Value per_channel(Builder& b, const SourceOp& op, Value x, Value vector) {
  vector = b.assume_rank(vector, 1);
  return has_channels_first(op) ? b.unsqueeze(vector, axis_range(1, x.rank() - 1)) : vector;
}

Ints all_but_channels(const SourceOp& op, Value x) { return other_axes({has_channels_first(op) ? 1 : -1}, x.rank()); }

Values bias_add(Builder& b, const SourceOp& op) {
  return {b.add(op.input(0), per_channel(b, op, op.input(0), op.input(1)))};
}

Values bias_add_gradient(Builder& b, const SourceOp& op) {
  return {b.reduce(Op::kReduceSum, op.input(0), all_but_channels(op, op.input(0)))};
}

Layout batch_norm_layout(const SourceOp& op) { return {op.attrs, op.attrs.text("data_format").size() == 5 ? 3 : 2}; }

// The mean and the biased variance of each channel.
std::pair<Value, Value> moments(Builder& b, const SourceOp& op, Value x) {
  const Ints axes = all_but_channels(op, x);
  const Value mean = b.reduce(Op::kReduceMean, x, axes);
  const Value deviation = b.sub(x, per_channel(b, op, x, mean));
  return {mean, b.reduce(Op::kReduceMean, b.mul(deviation, deviation), axes)};
}

// In training the outputs also have the running statistics, whose variance is unbiased, and those of the batch.
Values fused_batch_norm(Builder& b, const SourceOp& op) {
  const auto [given, scale, offset, given_mean, given_variance] = op.first<5>();
  const Layout layout = batch_norm_layout(op);
  const Value x = b.cast(b.assume_rank(given, layout.rank()), scale.dtype());
  const bool training = op.attrs.flag("is_training");
  const auto [mean, variance] = training ? moments(b, op, x) : std::pair(given_mean, given_variance);
  const Value input = layout.to_onnx(b, x);
  const Value normal =
      b.op(Op::kBatchNormalization, {input, scale, offset, mean, variance}, {{"epsilon", op.attrs.real("epsilon")}});
  const Value y = b.cast(layout.from_onnx(b, b.assume(normal, input.shape())), given.dtype());
  const Value workspace = b.scalar(0, scale.dtype());
  if (!training)
    return sublist(Values{y, mean, variance, mean, variance, workspace}, 0, static_cast<int64_t>(op.outputs));

  const Dim count = product(pick(x.shape(), all_but_channels(op, x)));
  const Value correction = b.div(number(b, count, x.dtype()), number(b, max(count - 1, 1), x.dtype()));
  const double factor = op.attrs.real("exponential_avg_factor", 1);
  const auto running = [&](Value old, Value now) {
    return factor == 1 ? now : b.add(b.mul(old, 1 - factor), b.mul(now, factor));
  };
  const Values all = {
      y, running(given_mean, mean), running(given_variance, b.mul(variance, correction)), mean, variance, workspace};
  return sublist(all, 0, static_cast<int64_t>(op.outputs));
}

// The oldest graphs have this one.
Values global_batch_norm(Builder& b, const SourceOp& op) {
  const auto [x, mean, variance, offset, scale] = op.first<5>();
  const Value factor = op.attrs.flag("scale_after_normalization") ? scale : b.full_like(mean, 1);
  return {emit(b, "FusedBatchNorm", {x, factor, offset, mean, variance},
               {{"epsilon", op.attrs.real("variance_epsilon")}, {"is_training", false}})};
}

Values fused_batch_norm_gradient(Builder& b, const SourceOp& op) {
  const auto [given_gradient, given, scale, mean, variance] = op.first<5>();
  const int64_t rank = batch_norm_layout(op).rank();
  const Value x = b.cast(b.assume_rank(given, rank), scale.dtype());
  const Value gradient = b.cast(b.assume_rank(given_gradient, rank), scale.dtype());
  const Ints axes = all_but_channels(op, x);
  const auto spread = [&](Value vector) { return per_channel(b, op, x, vector); };
  const Value inverse = emit(b, "Rsqrt", {b.add(variance, op.attrs.real("epsilon"))});
  const Value normal = b.mul(b.sub(x, spread(mean)), spread(inverse));
  const Value of_scale = b.reduce(Op::kReduceSum, b.mul(gradient, normal), axes);
  const Value of_offset = b.reduce(Op::kReduceSum, gradient, axes);
  Value of_normal = gradient;
  if (op.attrs.flag("is_training")) {
    const Value through_moments = b.add(spread(of_offset), b.mul(normal, spread(of_scale)));
    of_normal = b.sub(gradient, b.div(through_moments, number(b, product(pick(x.shape(), axes)), x.dtype())));
  }
  return {b.cast(b.mul(of_normal, spread(b.mul(scale, inverse))), given.dtype()), of_scale, of_offset};
}

// ONNX divides alpha by the size of the window.
Values local_response_norm(Builder& b, const SourceOp& op) {
  const Value x = b.assume_rank(op.input(0), 4);
  const double alpha = op.attrs.real("alpha");
  const double beta = op.attrs.real("beta");
  const int64_t size = (Dim(op.attrs.integer("depth_radius")) * 2 + 1).value();
  const Attributes attrs = {
      {"size", size}, {"alpha", alpha * static_cast<double>(size)}, {"beta", beta}, {"bias", op.attrs.real("bias")}};
  return {b.transpose(b.op(Op::kLRN, {b.transpose(x, to_channels_first(4))}, attrs), to_channels_last(4))};
}

Values local_response_norm_gradient(Builder& b, const SourceOp& op) {
  const Value gradient = b.assume_rank(op.input(0), 4);
  const Value x = b.assume_rank(op.input(1), 4);
  const double beta = op.attrs.real("beta");
  const int64_t radius = op.attrs.integer("depth_radius");
  const Value norm =
      b.add(b.mul(sums_of_neighbours(b, b.mul(x, x), radius), op.attrs.real("alpha")), op.attrs.real("bias"));
  const Value through_norm = b.mul(x, sums_of_neighbours(b, b.div(b.mul(gradient, op.input(2)), norm), radius));
  return {b.sub(b.mul(gradient, b.pow(norm, -beta)), b.mul(through_norm, 2 * op.attrs.real("alpha") * beta))};
}

}  // namespace

LoweringTable normalisation_lowerings() {
  return {
      {"BatchNormWithGlobalNormalization", global_batch_norm},
      {"BiasAdd", bias_add},
      {"BiasAddGrad", bias_add_gradient},
      {"BiasAddV1", bias_add},
      {"FusedBatchNorm", fused_batch_norm},
      {"FusedBatchNormGrad", fused_batch_norm_gradient},
      {"FusedBatchNormGradV2", fused_batch_norm_gradient},
      {"FusedBatchNormGradV3", fused_batch_norm_gradient},
      {"FusedBatchNormV2", fused_batch_norm},
      {"FusedBatchNormV3", fused_batch_norm},
      {"LRN", local_response_norm},
      {"LRNGrad", local_response_norm_gradient},
  };
}

}  // namespace tensorferry::tf
