// The one way to make ONNX nodes.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string_view>

#include "ir/model.h"
#include "ops/call.h"

namespace tensorferry {

/// A value, or a number that becomes a scalar of the element type beside it.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(double number) : real_(number) {}
  template <std::integral T>
  Operand(T number) : integer_(static_cast<int64_t>(number)) {}

 private:
  friend class Builder;
  Value value_;
  std::optional<double> real_;
  int64_t integer_ = 0;
};

/// What one trip of a loop yields.
struct LoopStep {
  /// Null if only the trip count ends the loop.
  Value keep_going;
  Values carried;
  /// Stacked over the trips along a new first axis.
  Values scans;
};

/// Adds ONNX operators, with the meaning that they have at kIrOpset and for every element type; the legalising
/// pass sees to the rest. It infers types, folds constants, keeps shape arithmetic in one form, drops what does
/// nothing and reuses equal nodes, so a method may return any existing value. What is ill-formed is refused.
class Builder {
 public:
  /// Appends to the main graph.
  explicit Builder(Model& model);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();
  Model& model() const { return *model_; }

  Value op(Op name, Values inputs, Attributes attrs = {});
  Values op_with_outputs(Op name, size_t outputs, Values inputs, Attributes attrs = {});
  Values emit(Call call);
  /// A node as it is given, with no inference or folding: an internal operator, or one of another domain.
  Values opaque(const Call& call, const Types& results, const std::vector<Graph*>& regions = {});
  /// A value that refuses the current node only if it is used, for outputs that models seldom read.
  Value refused(const Refusal& refusal, const Type& type = {});
  /// Records what the source guarantees of a shape; unknown dimensions say nothing. Use the value returned.
  Value assume(Value x, const Dims& shape);
  Value assume_rank(Value x, int64_t rank) { return assume(x, *Type::of_rank(x.dtype(), rank).shape); }

  // Constants.
  Value constant(const Tensor& tensor);
  /// A value is returned as it is.
  Value scalar(Operand number, DType dtype);
  /// An int64 vector.
  Value ints(const Ints& values);

  // Shape arithmetic: take Dims from shapes or operands, compute with them as with numbers, and turn them back.
  /// An int64 vector with these elements.
  Value dims(const Dims& elements);
  /// An int64 scalar.
  Value dim(const Dim& element);
  bool can_compute(const Dims& elements) const;
  /// The elements of an integer tensor of static shape, in row-major order. What is not known gets a symbol.
  Dims integers(Value x);
  /// The same for elements that the source requires to be 0 or more.
  Dims sizes(Value x);
  /// Works for any rank, known or not.
  Value shape_of(Value x) { return op(Op::kShape, {x}); }

  // Element by element.
  Value add(Operand x, Operand y) { return binary(Op::kAdd, x, y); }
  Value sub(Operand x, Operand y) { return binary(Op::kSub, x, y); }
  Value mul(Operand x, Operand y) { return binary(Op::kMul, x, y); }
  /// Integers round toward zero.
  Value div(Operand x, Operand y) { return binary(Op::kDiv, x, y); }
  /// Of integers, with the sign of the divisor.
  Value mod(Operand x, Operand y) { return binary(Op::kMod, x, y); }
  Value pow(Operand x, Operand y) { return binary(Op::kPow, x, y); }
  Value min(Operand x, Operand y) { return binary(Op::kMin, x, y); }
  Value max(Operand x, Operand y) { return binary(Op::kMax, x, y); }
  Value equal(Operand x, Operand y) { return binary(Op::kEqual, x, y); }
  Value not_equal(Operand x, Operand y) { return logical_not(equal(x, y)); }
  Value less(Operand x, Operand y) { return binary(Op::kLess, x, y); }
  Value less_equal(Operand x, Operand y) { return binary(Op::kLessOrEqual, x, y); }
  Value greater(Operand x, Operand y) { return binary(Op::kGreater, x, y); }
  Value greater_equal(Operand x, Operand y) { return binary(Op::kGreaterOrEqual, x, y); }
  Value logical_and(Value x, Value y) { return op(Op::kAnd, {x, y}); }
  Value logical_or(Value x, Value y) { return op(Op::kOr, {x, y}); }
  Value logical_xor(Value x, Value y) { return op(Op::kXor, {x, y}); }
  Value logical_not(Value x) { return op(Op::kNot, {x}); }
  Value neg(Value x) { return op(Op::kNeg, {x}); }
  Value abs(Value x) { return op(Op::kAbs, {x}); }
  Value floor(Value x) { return op(Op::kFloor, {x}); }
  Value sqrt(Value x) { return op(Op::kSqrt, {x}); }
  Value exp(Value x) { return op(Op::kExp, {x}); }
  Value log(Value x) { return op(Op::kLog, {x}); }
  Value binary(Op name, Operand x, Operand y, Attributes attrs = {});
  Value where(Value condition, Operand yes, Operand no);
  /// The bounds are scalars.
  Value clip(Value x, Operand low, Operand high);
  Value cast(Value x, DType dtype);

  // Moving elements. Index and shape operands may be of any integer type.
  /// 0 means 0, and one size may be -1.
  Value reshape(Value x, const Dims& shape);
  Value reshape_to(Value x, Value shape);
  Value transpose(Value x, const Ints& perm);
  Value squeeze(Value x, const Ints& axes);
  Value unsqueeze(Value x, const Ints& axes);
  Value concat(const Values& parts, int64_t axis);
  Value stack(const Values& parts, int64_t axis);
  Values split(Value x, int64_t axis, const Dims& sizes);
  /// As ONNX's Slice: negative bounds count from the end, and bounds are clamped. No steps means steps of 1.
  Value slice(Value x, const Ints& axes, const Dims& starts, const Dims& ends, const Ints& steps = {});
  Value slice_axis(Value x, int64_t axis, const Dim& start, const Dim& end) { return slice(x, {axis}, {start}, {end}); }
  Value reverse(Value x, const Ints& axes);
  /// A number as `indices` removes the axis.
  Value gather(Value x, Operand indices, int64_t axis = 0);
  Value pad(Value x, const Dims& before, const Dims& after, Operand filler = 0, std::string_view mode = "constant");
  /// ONNX's Expand, which broadcasts both ways.
  Value expand(Value x, Value shape);
  /// `shape` is that of the result.
  Value broadcast_to(Value x, const Dims& shape);
  /// `element` is a scalar.
  Value fill(Value shape, Value element);
  Value full(const Dims& shape, Operand element, DType dtype);
  Value full_like(Value x, Operand element) { return fill(shape_of(x), scalar(element, x.dtype())); }
  /// 0, 1, ..., count - 1
  Value iota(const Dim& count, DType dtype = DType::kI64);

  /// `name` is ReduceSum or one of its kin. No axes means that nothing is reduced.
  Value reduce(Op name, Value x, const Ints& axes, bool keep_dims = false);
  Value matmul(Value x, Value y) { return op(Op::kMatMul, {x, y}); }

  // Control flow. The callbacks build with this builder and may use any earlier value. A loop's run several times,
  // until the types of the carried values settle.
  using Branch = std::function<Values()>;
  using LoopBody = std::function<LoopStep(Value trip, const Values& carried)>;
  /// A constant condition builds one branch only, in place.
  Values if_else(Value condition, const Branch& then_branch, const Branch& else_branch);
  /// An index that is out of range takes the last branch.
  Values switch_case(Value index, const std::vector<Branch>& branches);
  /// ONNX's Loop; the trip count or the first condition may be null. Returns the carried values, then the scans.
  Values loop(Value trip_count, Value condition, const Values& initial, const LoopBody& body);
  Values while_loop(const Values& initial, const std::function<Value(const Values&)>& condition,
                    const std::function<Values(const Values&)>& body);
  /// Builds a region for `opaque`.
  Graph& region(const Types& arguments, const std::function<Values(const Values&)>& body);

  // For the drivers of passes.
  /// The source node that new nodes are ascribed to.
  OriginPtr origin;
  /// Sees each call that is about to become a node, and may build something else in its place.
  std::function<std::optional<Values>(const Call&, const Types&)> interceptor;
  Value add_argument(const Type& type);
  /// Builds in `graph` while `build` runs.
  void within(Graph& graph, const std::function<void()>& build);
  /// Null appends.
  void insert_before(Node* node);
  /// Makes an existing node or argument, which precedes all that is built from now on, available for reuse.
  void remember(Node& node);
  void remember(Value value);

 private:
  struct Scope;
  class SizeComputer;

  Values insert(const Call& call, const Types& results, const std::optional<Dims>& elements);
  Node* find_equal_node(const Call& call) const;
  Value from_elements(const Dims& elements, const Type& type);
  Dims symbols_for(Value x, bool nonnegative);
  Value as_index(Value x) { return cast(x, DType::kI64); }

  Model* model_;
  std::vector<std::unique_ptr<Scope>> scopes_;
  /// Set while `dims` builds, so that its nodes are not turned into `dims` again.
  bool computing_sizes_ = false;
};

/// Of core.Refused, which stands for a refused node, and of core.Blocked, for one that could not be tried since its
/// input was refused.
Attributes attributes_of(const Refusal& refusal);

}  // namespace tensorferry
