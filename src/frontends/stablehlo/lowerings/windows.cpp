// reduce_window, which stands for pooling and for cumulative sums and their kin, and select_and_scatter.
#include "frontends/stablehlo/lowerings/common.h"
#include "frontends/stablehlo/lowerings/scalar_function.h"
#include "frontends/stablehlo/lowerings/tables.h"
#include "ops/exact.h"

namespace tensorferry::hlo {
namespace {

struct Window {
  Dims sizes;
  Ints strides, dilations;
  Padding padding;

  bool is_padded(int64_t axis) const {
    return padding.low[axis] != 0 || padding.high[axis] != 0 || padding.interior[axis] != 0;
  }
  bool slides(int64_t axis) const { return sizes[axis] != 1 || strides[axis] != 1; }

  /// The axes on which it does anything.
  Ints active_axes() const {
    Ints axes = axis_range(0, std::ssize(sizes));
    std::erase_if(axes, [&](int64_t axis) { return !slides(axis) && !is_padded(axis); });
    return axes;
  }

  Value unfold(Builder& b, Value x, int64_t axis) const {
    return unfolded(b, x, axis, sizes[axis], strides[axis], dilations[axis]);
  }
};

Window make_window(const Dims& sizes, const Ints& strides, const Ints& base_dilations, const Ints& dilations,
                   const Dims& padding, int64_t rank) {
  Window window{of_length(sizes, rank, "window sizes"), of_length(strides, rank, "strides"),
                of_length(dilations, rank, "dilations"), Padding::from_pairs(padding, rank)};
  of_length(base_dilations, rank, "base dilations");
  for (int64_t axis = 0; axis < rank; ++axis) {
    window.padding.interior[axis] = Dim(base_dilations[axis]) - 1;
    if (provably_less_equal(sizes[axis], 0)) refuse("its window is empty");
  }
  return window;
}

Window window_of(const SourceOp& op) {
  const int64_t rank = op.input(0).rank();
  return make_window(to_dims(op.attrs.ints("window_dimensions")), list_attribute(op, "window_strides", rank, 1),
                     list_attribute(op, "base_dilations", rank, 1), list_attribute(op, "window_dilations", rank, 1),
                     to_dims(list_attribute(op, "padding", 2 * rank, 0)), rank);
}

struct Accumulation {
  int64_t axis;
  bool reverse;
};

// A window as long as its axis, with padding on one side, reaches from each element to one end.
std::optional<Accumulation> as_accumulation(const Window& window, const Dims& shape) {
  const Ints axes = window.active_axes();
  if (axes.size() != 1) return std::nullopt;
  const int64_t axis = axes[0];
  const Dim& low = window.padding.low[axis];
  const Dim& high = window.padding.high[axis];
  const bool plain = window.strides[axis] == 1 && window.dilations[axis] == 1 && window.padding.interior[axis] == 0;
  if (!plain || window.sizes[axis] != shape[axis] || low + high != shape[axis] - 1 || (low != 0 && high != 0)) {
    return std::nullopt;
  }
  return Accumulation{axis, low == 0};
}

// Each trip doubles the stretch that every element covers.
Values accumulate(Builder& b, const ScalarFunction& function, const Values& inputs, const Accumulation& along) {
  const Dim size = inputs[0].dim(along.axis);
  const auto more = [&](const Values& state) { return b.less(state[0], b.dim(size)); };
  const auto step = [&](const Values& state) {
    const Values own = sublist(state, 1);
    const Value wanted = along.reverse ? b.add(b.iota(size), state[0]) : b.sub(b.iota(size), state[0]);
    const Value source = along.reverse ? b.min(wanted, b.dim(size - 1)) : b.max(wanted, 0);
    const Value inside = placed_at(b, b.equal(source, wanted), {along.axis}, own[0].rank());
    Values other;
    for (const Value x : own) other.push_back(b.gather(x, source, along.axis));
    const Values both = function(along.reverse ? concatenated(own, other) : concatenated(other, own));
    Values next = {b.mul(state[0], 2)};
    for (size_t i = 0; i < own.size(); ++i) next.push_back(b.where(inside, both[i], own[i]));
    return next;
  };
  return sublist(b.while_loop(concatenated({b.dim(1)}, inputs), more, step), 1);
}

// ONNX's pools leave open what a window gives that holds nothing but padding.
bool pool_takes_padding(const Window& window, int64_t axis) {
  const auto fits = [&](const Dim& edge) {
    return edge.is_static() && edge.value() >= 0 && edge.value() < window.sizes[axis].value();
  };
  return window.padding.interior[axis] == 0 && window.dilations[axis] == 1 && fits(window.padding.low[axis]) &&
         fits(window.padding.high[axis]);
}

// Null if ONNX's pools cannot do it.
Value pooled(Builder& b, Combiner combiner, Value x, Window window) {
  const Ints active = window.active_axes();
  const bool sums = combiner == Combiner::kAdd;
  const bool dilated = !contains(Ints{0, 1}, element_count(window.dilations));
  if (!is_float(x.dtype()) || combiner == Combiner::kMul || (sums && dilated)) return {};
  if (active.empty() || !static_values(window.sizes) || contains(x.shape(), 0)) return {};
  if (combiner == Combiner::kMin) {
    const Value negated = pooled(b, Combiner::kMax, b.neg(x), window);
    return negated ? b.neg(negated) : negated;
  }
  // The first and last of the other axes serve as batch and channels.
  Ints leading = other_axes(active, x.rank());
  if (leading.size() > 2) leading = {leading.front(), leading.back()};
  const Ints spatial = other_axes(leading, x.rank());

  Padding own{Dims(x.rank(), 0), Dims(x.rank(), 0), Dims(x.rank(), 0)};
  for (const int64_t axis : spatial) {
    const Dim covered = x.dim(axis) + window.padding.low[axis] + window.padding.high[axis];
    if (window_count(covered, window.sizes[axis], window.strides[axis], window.dilations[axis]) == 0) return {};
    if (!pool_takes_padding(window, axis)) continue;
    std::swap(own.low[axis], window.padding.low[axis]);
    std::swap(own.high[axis], window.padding.high[axis]);
  }
  Attributes attrs = {{"kernel_shape", *static_values(pick(window.sizes, spatial))},
                      {"strides", pick(window.strides, spatial)},
                      {"pads", *static_values(concatenated(pick(own.low, spatial), pick(own.high, spatial)))}};
  if (dilated) attrs.set("dilations", pick(window.dilations, spatial));
  attrs.set(sums ? "count_include_pad" : kExact, 1);
  const Ints order = concatenated(leading, spatial);
  const Ints added = axis_range(std::ssize(leading), 2);
  x = b.unsqueeze(b.transpose(padded(b, x, window.padding, identity_of(b, combiner, x.dtype())), order), added);
  x = b.transpose(b.squeeze(b.op(sums ? "AveragePool" : "MaxPool", {x}, attrs), added), inverse_permutation(order));
  return sums ? b.mul(x, product(window.sizes).value()) : x;
}

// Null unless ONNX has a reduction for it. As in XLA, padding counts for nothing and the initial value counts once.
Value reduce_plainly(Builder& b, Combiner combiner, Value x, const Window& window) {
  const Value identity = identity_of(b, combiner, x.dtype());
  if (!identity) return {};
  if (const auto along = as_accumulation(window, x.shape())) {
    return combiner == Combiner::kAdd ? b.op(Op::kCumSum, {x, b.dim(along->axis)}, {{"reverse", along->reverse}})
                                      : Value();
  }
  if (const Value result = pooled(b, combiner, x, window)) return result;
  x = padded(b, x, window.padding, identity);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (window.slides(axis)) x = reduce_with(b, combiner, window.unfold(b, x, axis), {axis + 1});
  }
  return x;
}

Values reduce_windows(Builder& b, const SourceOp& op, const Values& operands, const Window& window) {
  const auto count = static_cast<int64_t>(op.outputs);
  Values inputs = sublist(of_length(operands, 2 * count, "inputs"), 0, count);
  const Values inits = sublist(operands, count);
  const ScalarFunction function(b, op, 0, concatenated(inits, inits), count);
  if (const Value plain = count == 1 ? reduce_plainly(b, function.combiner(0), inputs[0], window) : Value()) {
    return {with_initial_value(b, function.combiner(0), plain, inits[0])};
  }
  if (const auto along = as_accumulation(window, inputs[0].shape())) {
    return function(concatenated(inits, accumulate(b, function, inputs, *along)));
  }
  for (int64_t i = 0; i < count; ++i) inputs[i] = padded(b, inputs[i], window.padding, inits[i]);
  const int64_t rank = inputs[0].rank();
  Ints positions;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!window.slides(axis)) continue;
    const int64_t at = axis + std::ssize(positions);
    for (Value& x : inputs) x = unfolded(b, x, at, window.sizes[axis], window.strides[axis], window.dilations[axis]);
    positions.push_back(at + 1);
  }
  return reduce_with(b, std::cref(function), inputs, inits, positions);
}

Values reduce_window(Builder& b, const SourceOp& op) { return reduce_windows(b, op, op.inputs, window_of(op)); }

// The inputs end in the window's sizes, strides, base dilations, window dilations and padding.
Values dynamic_reduce_window(Builder& b, const SourceOp& op) {
  const size_t first = 2 * op.outputs;
  const auto list = [&](size_t i, std::string_view what) { return op.constant_input(first + i, what).ints(); };
  const Window window = make_window(b.sizes(op.input(first)), list(1, "strides"), list(2, "base dilations"),
                                    list(3, "window dilations"), b.integers(op.input(first + 4)), op.input(0).rank());
  return reduce_windows(b, op, sublist(op.inputs, 0, static_cast<int64_t>(first)), window);
}

// The row-major position in `x` of the element that each window selects, as a vector; `count` where it has none.
Value selected_positions(Builder& b, const ScalarFunction& keeps_first, Value x, const Window& window) {
  const int64_t rank = x.rank();
  const Value none = b.dim(product(x.shape()));
  const Value numbers = b.reshape(b.iota(product(x.shape())), x.shape());
  Values candidates = {padded(b, x, window.padding, 0), padded(b, numbers, window.padding, none)};
  Ints inner;
  for (int64_t axis = 0; axis < rank; ++axis) inner.push_back(2 * axis + 1);
  for (Value& all : candidates) {
    for (int64_t axis = rank - 1; axis >= 0; --axis) all = window.unfold(b, all, axis);
    const Ints outer = other_axes(inner, 2 * rank);
    all = b.reshape(b.transpose(all, concatenated(inner, outer)),
                    {product(window.sizes), product(pick(all.shape(), outer))});
  }
  const auto step = [&](Value trip, const Values& best) {
    const Value value = b.gather(candidates[0], b.add(trip, 1));
    const Value position = b.gather(candidates[1], b.add(trip, 1));
    const Value preferred = b.logical_and(b.less(best[1], none), keeps_first({best[0], value})[0]);
    const Value keep = b.logical_or(preferred, b.equal(position, none));
    return LoopStep{{}, {b.where(keep, best[0], value), b.where(keep, best[1], position)}};
  };
  return b.loop(b.dim(product(window.sizes) - 1), {}, {b.gather(candidates[0], 0), b.gather(candidates[1], 0)},
                step)[1];
}

// The gradient of max pooling.
Values select_and_scatter(Builder& b, const SourceOp& op) {
  const auto [x, source, init] = op.first<3>();
  // XlaSelectAndScatter has its regions the other way round.
  const size_t select = op.attrs.flag("select_region");
  const bool on_bools = init.dtype() == DType::kBool;
  if (ScalarFunction(b, op, 1 - select, {init, init}, 1).combiner(0) != (on_bools ? Combiner::kMax : Combiner::kAdd))
    refuse("it scatters with another function than a sum");
  const Value positions = selected_positions(b, ScalarFunction(b, op, select, {x, x}, 1), x, window_of(op));
  const Dim count = product(x.shape());
  const DType wide = on_bools || (is_float(init.dtype()) && bit_width(init.dtype()) < 32) ? DType::kF32 : init.dtype();
  const Values operands = {b.full({count + 1}, b.cast(init, wide), wide), positions,
                           b.reshape(b.cast(source, wide), positions.shape())};
  const Value sums = b.op(Op::kScatterElements, operands, {{"reduction", "add"}});
  return {b.cast(b.reshape(b.slice_axis(sums, 0, 0, count), x.shape()), init.dtype())};
}

}  // namespace

LoweringTable window_lowerings() {
  return {
      {"custom_call.stablehlo.dynamic_reduce_window", dynamic_reduce_window},
      {"reduce_window", reduce_window},
      {"select_and_scatter", select_and_scatter},
  };
}

}  // namespace tensorferry::hlo
