// Products of matrices and vectors.
#include "frontends/tensorflow/lowerings/operands.h"
#include "frontends/tensorflow/lowerings/tables.h"
#include "ops/complex.h"

namespace tensorferry::tf {
namespace {

Values matmul(Builder& b, const SourceOp& op) {
  const auto operand = [&](size_t i, std::string_view transposed) {
    Value x = b.assume_rank(op.input(i), 2);
    if (op.op == "SparseMatMul") x = b.cast(x, DType::kF32);
    return op.attrs.flag(transposed) ? b.transpose(x, {1, 0}) : x;
  };
  return {b.matmul(operand(0, "transpose_a"), operand(1, "transpose_b"))};
}

Values batch_matmul(Builder& b, const SourceOp& op) {
  const auto operand = [&](size_t i, std::string_view adjoint) {
    Value x = op.attrs.has("Tout") ? b.cast(op.input(i), op.attrs.dtype("Tout")) : op.input(i);
    if (!op.attrs.flag(adjoint)) return x;
    x = conjugate(b, x);
    return x.has_rank() ? swap_axes(b, x, -1, -2) : b.op(Op::kEinsum, {x}, {{"equation", "...ij->...ji"}});
  };
  return {b.matmul(operand(0, "adj_x"), operand(1, "adj_y"))};
}

// The sizes of an Einsum's result, from those of its operands.
class LabelSizes {
 public:
  void read(const std::string& term, const Dims& shape) {
    const size_t dots = term.find("...");
    const int64_t named = std::ssize(term) - (dots == std::string::npos ? 0 : 3);
    if (named > std::ssize(shape)) refuse("its equation does not fit the shape {}", to_string(shape));
    const int64_t head = dots == std::string::npos ? named : static_cast<int64_t>(dots);
    const int64_t tail = std::ssize(shape) - (named - head);
    for (int64_t i = 0; i < named; ++i) {
      const Dim& size = shape[i < head ? i : tail + i - head];
      const auto [entry, added] = sizes_.try_emplace(term[i < head ? i : i + 3], size);
      if (size.is_static()) entry->second = size;
    }
    batch_ = broadcast(batch_, sublist(shape, head, tail));
  }

  Dims shape_of(const std::string& term) const {
    Dims shape;
    for (size_t i = 0; i < term.size(); i += term[i] == '.' ? 3 : 1) {
      if (term[i] != '.' && !sizes_.contains(term[i])) refuse("its result has a label that no operand has");
      shape = concatenated(shape, term[i] == '.' ? batch_ : Dims{sizes_.at(term[i])});
    }
    return shape;
  }

 private:
  std::map<char, Dim> sizes_;
  Dims batch_;
};

// Older opsets take only lower-case labels.
std::string with_lower_case_labels(std::string equation) {
  std::erase(equation, ' ');
  for (const char label : equation) {
    if (label < 'A' || label > 'Z') continue;
    char unused = 'a';
    while (unused <= 'z' && contains(equation, unused)) ++unused;
    if (unused <= 'z') std::replace(equation.begin(), equation.end(), label, unused);
  }
  return equation;
}

Values einsum(Builder& b, const SourceOp& op) {
  const std::string equation = with_lower_case_labels(op.attrs.text("equation"));
  const size_t arrow = equation.find("->");
  const size_t comma = std::min(equation.find(','), arrow);
  Strings terms = {equation.substr(0, comma)};
  if (comma < arrow) terms.push_back(equation.substr(comma + 1, arrow - comma - 1));
  if (arrow == std::string::npos || terms.size() != op.inputs.size()) refuse("its equation is {}", quote(equation));
  const std::string result = equation.substr(arrow + 2);
  for (const char label : result) {
    if (label != '.' && std::count(result.begin(), result.end(), label) > 1) refuse("its result repeats a label");
  }
  if (contains(terms, "") && terms.size() == 1) return {op.input(0)};
  Values operands = op.inputs;
  LabelSizes sizes;
  bool is_ranked = true;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (!contains(terms[i], '.')) operands[i] = b.assume_rank(operands[i], std::ssize(terms[i]));
    is_ranked &= operands[i].has_rank();
    if (is_ranked) sizes.read(terms[i], operands[i].shape());
  }
  // ONNX wants each ellipsis to stand for the same number of axes.
  for (size_t i = 0; i < terms.size() && terms.size() > 1 && contains(terms[0], '.') && contains(terms[1], '.'); ++i) {
    if (!is_ranked) throw UnknownRank();
    const auto first = static_cast<int64_t>(terms[i].find('.'));
    const int64_t missing = std::ssize(sizes.shape_of(terms[i])) - operands[i].rank();
    operands[i] = b.unsqueeze(operands[i], axis_range(first, first + missing));
    // Its inference takes a size of 1 in the first operand for that of the result.
    const Dims batch = sizes.shape_of("...");
    if (i == 0 && !static_values(batch) && sublist(operands[0].shape(), first, first + std::ssize(batch)) != batch) {
      operands[0] =
          b.expand(operands[0], b.dims(concatenated(batch, Dims(operands[0].rank() - first - std::ssize(batch), 1))));
    }
  }
  const Value product = b.op(Op::kEinsum, operands, {{"equation", equation}});
  return {is_ranked ? b.assume(product, sizes.shape_of(result)) : product};
}

Value cross(Builder& b, Value x, Value y) {
  const auto term = [&](const Ints& first, const Ints& second) {
    return b.mul(b.gather(x, b.ints(first), -1), b.gather(y, b.ints(second), -1));
  };
  return b.sub(term({1, 2, 0}, {2, 0, 1}), term({2, 0, 1}, {1, 2, 0}));
}

}  // namespace

LoweringTable product_lowerings() {
  return {
      {"BatchMatMul", batch_matmul},
      {"BatchMatMulV2", batch_matmul},
      {"BatchMatMulV3", batch_matmul},
      {"Cross", binary<cross>},
      {"Einsum", einsum},
      {"MatMul", matmul},
      {"SparseMatMul", matmul},
  };
}

}  // namespace tensorferry::tf
