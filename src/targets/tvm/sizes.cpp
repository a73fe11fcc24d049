// TVM's importer holds a size that varies as an expression, apart from tensors. It takes a shape only as a list of such
// expressions, computes with a shape only once that is cast, and compiles an operator only if it can prove that the
// sizes of its operands agree. So each of our sizes gets one expression, and tensors are reshaped to those, which
// moves no data.
#include "ops/dead_code.h"
#include "ops/infer.h"
#include "ops/operators.h"
#include "targets/tvm/faults.h"

namespace tensorferry::tvm {
namespace {

bool has_ranks(const Values& values) {
  return std::ranges::all_of(values, [](Value x) { return !x || (x.type().is_tensor() && x.has_rank()); });
}

bool has_sizes_of(const Values& values, const Values& others) {
  const auto is_among_others = [&](const Dim& size) {
    return size.is_static() || std::ranges::any_of(others, [&](Value x) { return x && contains(x.shape(), size); });
  };
  return std::ranges::all_of(values, [&](Value x) { return !x || std::ranges::all_of(x.shape(), is_among_others); });
}

// Whether the sizes of the result are fixed, or copied from operands.
bool copies_sizes(const Node& node, Value result) {
  if (node.op == Op::kRange) return false;
  if (has_trait(node.op, kSlides) && !static_values(sublist(node.input(0).shape(), 2))) return false;
  return has_sizes_of({result}, node.inputs()) && has_sizes_of(node.inputs(), {result});
}

class SizeSpeller {
 public:
  explicit SizeSpeller(Model& model) : model_(model) {}

  void run() {
    for (const Value input : model_.main().arguments()) {
      if (has_ranks({input})) {
        learn_variables(input);
      } else {
        model_.note(fmt::format("the rank of '{}' is unknown, so give its shape to TVM's from_onnx", input.name()));
      }
    }
    for (Node* node : model_.main().nodes()) {
      const bool is_plain = is_standard(node->op) && node->regions().empty();
      if (!is_plain || !has_ranks(node->inputs()) || !has_ranks(node->outputs())) {
        for (const Value result : node->outputs()) {
          if (has_ranks({result})) learn_variables(result);
        }
        continue;
      }
      origin_ = node->origin;
      before_ = node;
      if (node->op != Op::kResize) compute_empty_constants(*node);
      if (node->op == Op::kSlice) pick_from_list(*node);
      const bool is_given_shape = give_shape(*node);
      if (!is_given_shape) align_operands(*node);
      before_ = node->next();
      for (const Value result : is_given_shape ? Values() : node->outputs()) settle(*node, result);
    }
    before_ = nullptr;
    origin_ = make_origin("", "output");
    compute_empty_constants(model_.main().terminator());
  }

 private:
  Value add(Op op, const Values& inputs, const Type& type, Attributes attrs = {}) {
    return model_.main().add_node(op, inputs, std::move(attrs), {type}, origin_, before_).output();
  }
  Value scalar(Op op, const Values& inputs) { return add(op, inputs, Type::of_rank(DType::kI64, 0)); }
  Value vector(Op op, const Values& inputs, int64_t length, Attributes attrs = {}) {
    return add(op, inputs, Type::tensor(DType::kI64, Dims{length}), std::move(attrs));
  }
  Value number(int64_t n) { return model_.constant(Tensor::from_ints(DType::kI64, {}, {n})); }
  Value numbers(const Ints& list) { return model_.constant(Tensor::from_ints(DType::kI64, {std::ssize(list)}, list)); }

  Value element(Value list, int64_t index) { return scalar(Op::kGather, {list, number(index)}); }
  Value as_tensor(Value list) { return add(Op::kCast, {list}, list.type(), {{"to", DType::kI64}}); }

  // Of a tensor whose sizes TVM names by a variable each.
  void learn_variables(Value x) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (!is_known(x.dim(axis))) sources_.try_emplace(x.dim(axis), x, axis);
    }
  }

  // A Range is the one operator that turns a number in a tensor into a variable. Sums of variables would do for the
  // importer, but the compiler fails on some reshapes of them.
  void learn_from_tensor(const Dim& size, Value count) {
    learn_variables(add(Op::kRange, {number(0), count, number(1)}, Type::tensor(DType::kI64, Dims{size})));
  }

  static Dim as_size(const std::shared_ptr<const Atom>& atom) { return Dim::sum(0, {Term{1, {atom}}}); }

  // Fixed, a variable, or a product of those.
  bool is_known(const Dim& size) const {
    if (size.is_static() || sources_.contains(size)) return true;
    const auto has_source = [&](const auto& atom) { return sources_.contains(as_size(atom)); };
    return size.constant() == 0 && size.terms().size() == 1 && std::ranges::all_of(size.terms()[0].factors, has_source);
  }

  Value expression(const Dim& size) {
    if (const auto built = expressions_.find(size); built != expressions_.end()) return built->second;
    if (const auto source = sources_.find(size); source != sources_.end()) {
      const auto [x, axis] = source->second;
      return expressions_[size] = element(vector(Op::kShape, {x}, x.rank()), axis);
    }
    if (!is_known(size)) internal_error("a size is used before any tensor has it");
    const Term& term = size.terms()[0];
    Value product = term.coefficient == 1 ? Value() : number(term.coefficient);
    for (const auto& atom : term.factors) {
      const Value factor = expression(as_size(atom));
      product = product ? scalar(Op::kMul, {factor, product}) : factor;
    }
    return expressions_[size] = product;
  }

  Value shape(const Dims& sizes) {
    if (const auto fixed = static_values(sizes)) return numbers(*fixed);
    if (const auto built = shapes_.find(sizes); built != shapes_.end()) return built->second;
    Values parts;
    for (const Dim& size : sizes) {
      if (size.is_static()) {
        parts.push_back(numbers({size.value()}));
      } else {
        parts.push_back(sizes.size() == 1 ? vector(Op::kUnsqueeze, {expression(size), numbers({0})}, 1)
                                          : shape({size}));
      }
    }
    const Attributes axis = {{"axis", 0}};
    return shapes_[sizes] = parts.size() == 1 ? parts[0] : vector(Op::kConcat, parts, std::ssize(parts), axis);
  }

  Value reshaped(Value x, const Dims& sizes) {
    return add(Op::kReshape, {x, shape(sizes)}, Type::tensor(x.dtype(), sizes));
  }

  // It cannot store a constant without elements. Lists of integers are operands that the importer reads itself.
  void compute_empty_constants(Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Tensor* tensor = node.inputs()[i] ? node.input(i).constant() : nullptr;
      if (!tensor || tensor->count() > 0) continue;
      const bool is_data = i == 0 || node.is_terminator() || has_trait(node.op, kBroadcasts | kScatters);
      if (!is_data && tensor->dtype() == DType::kI64 && tensor->rank() == 1) continue;
      Ints filled = tensor->dims();
      std::ranges::replace(filled, 0, 1);
      const Values operands = {model_.constant(Tensor::zeros(tensor->dtype(), filled)), numbers(Ints(filled.size(), 0)),
                               numbers(tensor->dims())};
      node.set_input(i, add(Op::kSlice, operands, tensor->type()));
    }
  }

  // The importer works out a Gather of sizes that it is given, and leaves a Slice of them for run time.
  void pick_from_list(Node& slice) {
    constexpr int64_t kLongestList = 16;
    const Value list = slice.input(0);
    const auto parts = list.dtype() == DType::kI64 && list.rank() == 1 ? sliced_axes(call_of(slice)) : std::nullopt;
    if (!parts || parts->size() != 1) return;
    const auto& [axis, start, length, step] = parts->front();
    if (!start.is_static() || !provably_less_equal(length, kLongestList) || !length.is_static()) return;
    Ints places;
    for (int64_t i = 0; i < length.value(); ++i) places.push_back(start.value() + i * step);
    slice.op = Op::kGather;
    slice.set_inputs({list, numbers(places)});
  }

  // For the operators that take the shape of their result. The cures of computed sizes have left no 0 or -1 in one
  // that is computed.
  bool give_shape(Node& node) {
    const bool squeezes_any_size = node.op == Op::kSqueeze && !static_values(node.input(0).shape());
    if (!node.op.is(Op::kConstantOfShape, Op::kExpand, Op::kReshape) && !squeezes_any_size) return false;
    const size_t index = node.op == Op::kConstantOfShape ? 0 : 1;
    const Dims& sizes = node.output().shape();
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      if (is_known(sizes[axis])) continue;
      if (squeezes_any_size || !varies(node.input(index))) return false;
      learn_from_tensor(sizes[axis], element(node.input(index), axis));
    }
    if (node.op == Op::kReshape && !varies(node.input(1)) && static_values(sizes)) return true;
    if (squeezes_any_size) node.op = Op::kReshape;
    node.set_inputs(concatenated(sublist(node.inputs(), 0, static_cast<int64_t>(index)), {shape(sizes)}));
    return true;
  }

  // Sizes that are equal in every valid run, though they are spelt differently.
  void align_operands(Node& node) {
    if (node.op != Op::kConcat && !is_broadcasting(node.op)) return;
    const int64_t rank = node.output().rank();
    const int64_t joined = node.op == Op::kConcat ? normalize_axis(node.attrs.integer("axis"), rank) : -1;
    Dims common(rank, 1);
    for (const Value x : node.inputs()) {
      for (int64_t axis = rank - x.rank(); axis < rank; ++axis) {
        const Dim& size = x.dim(axis - rank);
        const bool broadcasts = joined < 0 && size == 1;
        if (!broadcasts && (x == node.input(0) || size.is_static() || (joined < 0 && common[axis] == 1)))
          common[axis] = size;
      }
    }
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value x = node.input(i);
      Dims sizes = x.shape();
      for (int64_t axis = rank - x.rank(); axis < rank; ++axis) {
        Dim& size = sizes[axis - rank + x.rank()];
        if (axis != joined && !size.is_static()) size = common[axis];
      }
      if (sizes != x.shape()) node.set_input(i, reshaped(x, sizes));
    }
  }

  void settle(const Node& node, Value result) {
    // A copy, as the nodes that are added here use the result too.
    const std::vector<Use> uses(result.uses().begin(), result.uses().end());
    if (uses.empty() || node.op == Op::kSize) return;
    Value settled = result;
    // The importer has no shape at all for this one.
    if (node.op == Op::kNonMaxSuppression)
      learn_from_tensor(result.dim(0), scalar(Op::kDiv, {scalar(Op::kSize, {result}), number(3)}));
    // It takes any list of known integers for a shape.
    const bool is_list = node.op.is(Op::kShape, Op::kConcat) && result.rank() == 1 && result.dtype() == DType::kI64;
    if (is_list) settled = as_tensor(result);
    if (node.op != Op::kShape && !copies_sizes(node, result)) {
      if (node.op.is(Op::kCompress, Op::kNonZero, Op::kRange, Op::kUnique)) learn_variables(result);
      for (int64_t axis = 0; axis < result.rank(); ++axis) {
        if (is_known(result.dim(axis))) continue;
        learn_from_tensor(result.dim(axis), element(as_tensor(vector(Op::kShape, {result}, result.rank())), axis));
      }
      settled = reshaped(settled, result.shape());
    }
    for (const Use& use : uses) use.node->set_input(use.index, settled);
  }

  Model& model_;
  OriginPtr origin_;
  Node* before_ = nullptr;
  // The tensor and axis whose size, as TVM spells it, stands for one of ours.
  std::unordered_map<Dim, std::pair<Value, int64_t>, DimHash> sources_;
  std::unordered_map<Dim, Value, DimHash> expressions_;
  std::unordered_map<Dims, Value, DimHash> shapes_;
};

}  // namespace

void spell_sizes(Model& legal) {
  SizeSpeller(legal).run();
  remove_dead_code(legal);
}

Faults size_faults() {
  return {
      {"arithmetic on shapes", kShown, {Op::kShape}, CuredIn{"sizes"}},
      {"empty constants", kShown, {Op::kConstant}, CuredIn{"sizes"}},
      {"sizes that it cannot prove equal", kShown, {Op::kRange}, CuredIn{"sizes"}},
  };
}

}  // namespace tensorferry::tvm
