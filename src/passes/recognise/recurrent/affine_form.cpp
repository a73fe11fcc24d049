#include "passes/recognise/recurrent/affine_form.h"

#include "ops/infer.h"
#include "passes/rewrite.h"

namespace tensorferry {
namespace {

class AffineReader {
 public:
  AffineReader(Builder& b, const Graph& body, int64_t width, Value whole)
      : b_(b), body_(body), width_(width), whole_(whole) {}

  // The columns from `first` on.
  AffineForm read(Value value, int64_t first, int depth) const {
    if (!body_.defines(value)) return {width_, {}, row(value, first)};
    if (value.rank() != 2 || value.dim(1).value() < first + width_)
      decline_because("a gate broadcasts a value that changes");
    const Node* node = depth > 0 && value != whole_ ? value.producer() : nullptr;
    const Op op = node ? node->op : Op();
    if (op == Op::kAdd || op == Op::kSub) {
      AffineForm other = read(node->input(1), first, depth - 1);
      if (op == Op::kSub) other.scale_by(b_, b_.scalar(-1, value.dtype()));
      return sum(read(node->input(0), first, depth - 1), other);
    }
    if (op == Op::kMul && body_.defines(node->input(0)) != body_.defines(node->input(1))) {
      const size_t varying = body_.defines(node->input(0)) ? 0 : 1;
      AffineForm form = read(node->input(varying), first, depth - 1);
      form.scale_by(b_, row(node->input(1 - varying), first));
      return form;
    }
    if (const auto offset = node ? column_offset(*node, value) : std::nullopt)
      return read(node->input(0), first + *offset, depth - 1);
    if ((op == Op::kMatMul || (op == Op::kGemm && !node->attrs.flag("transA"))) && !body_.defines(node->input(1)))
      return product_form(*node, first, depth);
    return {width_, {{value, {}, first, {}}}, {}};
  }

 private:
  // JAX broadcasts a bias over the batch before it adds it.
  Value without_repeated_rows(Value x) const {
    const Node* expand = x.produced_by(Op::kExpand);
    if (expand && expand->input(0).rank() > 0 && expand->input(0).dim(-1) == x.dim(-1)) return expand->input(0);
    if (!x.constant() || x.rank() != 2 || x.constant()->count() > 64 * kSmallTensor || x.dim(0) == 0) return x;
    const Floats elements = x.constant()->floats();
    const bool repeats = std::equal(elements.begin() + x.dim(1).value(), elements.end(), elements.begin());
    return repeats ? b_.gather(x, 0) : x;
  }

  Value row(Value constant, int64_t first) const {
    constant = without_repeated_rows(constant);
    if (product(sublist(constant.shape(), 0, -1)) != 1)
      decline_because("a gate has a bias or scale that differs between the rows of a batch");
    if (product(constant.shape()) == 1) return b_.reshape(constant, {});
    return b_.slice_axis(b_.reshape(constant, {constant.dim(-1)}), 0, first, first + width_);
  }

  AffineForm sum(AffineForm form, const AffineForm& other) const {
    form.terms = concatenated(std::move(form.terms), other.terms);
    if (other.bias) form.shift_by(b_, other.bias);
    return form;
  }

  // Where the value starts in the columns of the node's input, if it is just a run of them.
  static std::optional<int64_t> column_offset(const Node& node, Value value) {
    if (node.op == Op::kSplit && normalize_axis(node.attrs.integer("axis", 0), 2) == 1) {
      int64_t offset = 0;
      for (size_t i = 0; i < value.index(); ++i) offset += node.output(i).dim(1).value();
      return offset;
    }
    const auto axes = node.op == Op::kSlice ? sliced_axes(call_of(node)) : std::nullopt;
    if (!axes) return std::nullopt;
    int64_t offset = 0;
    for (const SlicedAxis& axis : *axes) {
      if (axis.step != 1 || (axis.axis == 0 && axis.length != node.input(0).dim(0))) return std::nullopt;
      if (axis.axis == 1) offset = axis.start.value();
    }
    return offset;
  }

  AffineForm product_form(const Node& node, int64_t first, int depth) const {
    const Value given = b_.assume_rank(node.input(1), 2);
    const Value weights = node.attrs.flag("transB") ? b_.transpose(given, {1, 0}) : given;
    const Node* concat = node.input(0).produced_by(Op::kConcat);
    const bool joins_columns = concat && normalize_axis(concat->attrs.integer("axis"), 2) == 1;
    AffineForm form{width_};
    Dim start = 0;
    for (const Value part : joins_columns ? concat->inputs() : Values{node.input(0)}) {
      const Dim end = joins_columns ? start + part.dim(1).value() : weights.dim(0);
      const Value block = b_.slice(weights, {0, 1}, {start, first}, {end, first + width_});
      form.terms.push_back({part, b_.mul(block, node.attrs.real("alpha", 1))});
      start = end;
    }
    if (!node.optional_input(2)) return form;
    AffineForm added = read(node.input(2), first, depth - 1);
    added.scale_by(b_, b_.scalar(node.attrs.real("beta", 1), weights.dtype()));
    return sum(form, added);
  }

  Builder& b_;
  const Graph& body_;
  int64_t width_;
  Value whole_;
};

}  // namespace

void AffineForm::scale_by(Builder& b, Value factor) {
  if (factor.uniform() == 1.0) return;
  for (AffineTerm& term : terms) {
    Value& scaled = term.matrix ? term.matrix : term.scale;
    scaled = scaled ? b.mul(scaled, factor) : factor;
  }
  if (bias) bias = b.mul(bias, factor);
}

void AffineForm::shift_by(Builder& b, Value offset) { bias = bias ? b.add(bias, offset) : offset; }

Value AffineForm::matrix_of(Builder& b, const AffineTerm& term) const {
  constexpr int64_t kMostSelected = 1 << 20;
  if (term.matrix) return term.matrix;
  const int64_t rows = term.source.dim(1).value();
  if (rows > kMostSelected / width) decline_because("a wide input reaches a gate without weights");
  Floats ones(rows * width);
  for (int64_t column = 0; column < width; ++column) ones[(term.first + column) * width + column] = 1;
  const Value selection = b.constant(Tensor::from_floats(term.source.dtype(), {rows, width}, ones));
  return term.scale ? b.mul(selection, term.scale) : selection;
}

AffineForm affine_form(Builder& b, const Graph& body, Value value, Value whole) {
  constexpr int kDeepestSum = 8;
  if (value.rank() != 2 || value.dim(1) == 0) decline_because("its state is not a matrix");
  return AffineReader(b, body, value.dim(1).value(), whole).read(value, 0, kDeepestSum);
}

}  // namespace tensorferry
