// Valid ONNX that ONNX Runtime computes wrongly or cannot load, as the differential tests found.
#include "passes/einsum_terms.h"
#include "passes/legalise/legalise.h"

namespace tensorferry {
namespace {

// Its optimiser turns (1 / x) * y into y / x, even for integers.
Legalised integer_reciprocal(Builder& b, const Call& call, const Type& result, const Target&) {
  if (!is_integer(result.dtype) || call.input(0).uniform() != 1.0 || product(call.input(0).shape()) != 1)
    return std::nullopt;
  const Value x = call.input(1);
  return Values{b.where(b.equal(b.abs(x), call.input(0)), x, 0)};
}

template <int Opset>
Legalised only_before(Builder&, const Call& call, const Type&, const Target& target) {
  if (target.opset >= Opset) throw TooNew(call.op, Opset);
  return std::nullopt;
}

// Moves the positions of the elements, as `dtype`, and then picks the elements from a vector.
Values move_positions(Builder& b, Call call, DType dtype) {
  const Value x = call.input(0);
  const Value count = b.op("Size", {x});
  Value elements = b.reshape(x, {-1});
  call.inputs[0] = b.cast(b.reshape_to(b.op("Range", {b.dim(0), count, b.dim(1)}), b.shape_of(x)), dtype);
  if (call.op == "Pad") {
    const Value filler = call.optional_input(2) ? call.input(2) : b.scalar(0, x.dtype());
    elements = b.concat({elements, b.reshape(filler, {1})}, 0);
    call.inputs.resize(std::max<size_t>(call.inputs.size(), 3));
    call.inputs[2] = count;
  }
  return {b.gather(elements, b.cast(b.emit(call)[0], DType::kI64))};
}

Legalised pad_strings(Builder& b, const Call& call, const Type& result, const Target&) {
  return result.dtype == DType::kString ? Legalised(move_positions(b, call, DType::kI64)) : std::nullopt;
}

// Of each slice of strings, it copies only the first.
Legalised gather_strings(Builder& b, const Call& call, const Type& result, const Target&) {
  const Value x = call.input(0);
  if (result.dtype != DType::kString || (x.has_rank() && x.rank() == 1)) return std::nullopt;
  return move_positions(b, call, DType::kI64);
}

// It rearranges only floats.
Legalised rearrange_blocks(Builder& b, const Call& call, const Type& result, const Target&) {
  return holds_exactly(DType::kF64, result.dtype) ? std::nullopt : Legalised(move_positions(b, call, DType::kF64));
}

// Its Sign for floats of 16 bits turns NaN into 0.
Legalised sign(Builder& b, const Call& call, const Type& result, const Target&) {
  if (!is_float(result.dtype) || bit_width(result.dtype) != 16) return std::nullopt;
  return Values{b.cast(b.op("Sign", {b.cast(call.input(0), DType::kF32)}), result.dtype)};
}

// Without an arrow, the result has the ellipsis and then the labels that occur once, in the order of their codes.
std::string with_explicit_result(const std::string& equation) {
  if (contains(equation, '>')) return equation;
  std::string result = contains(equation, '.') ? "..." : "";
  for (char label = 'A'; label <= 'z'; ++label) {
    if (std::count(equation.begin(), equation.end(), label) == 1) result += label;
  }
  return equation + "->" + result;
}

// Its Einsum divides by zero on the diagonal of an empty tensor.
Legalised empty_diagonal(Builder& b, const Call& call, const Type&, const Target&) {
  std::string equation = with_explicit_result(call.attrs.text("equation"));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  Strings terms = split(equation.substr(0, arrow), ',');
  if (arrow == std::string::npos || terms.size() != call.inputs.size()) return std::nullopt;
  Values operands = call.inputs;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (!operands[i].has_rank() || operands[i].type().provably_has_elements()) continue;
    const Labelled operand{operands[i], without_ellipsis(terms[i], operands[i].rank())};
    if (std::ssize(operand.labels) != operands[i].rank() || !operand.repeats_label()) continue;
    const Labelled taken = diagonal(b, operand);
    operands[i] = taken.value;
    terms[i] = contains(terms[i], '.') ? with_ellipsis(taken.labels) : taken.labels;
  }
  if (operands == call.inputs) return std::nullopt;
  return Values{b.op("Einsum", operands, {{"equation", join(terms, ",") + equation.substr(arrow)}})};
}

}  // namespace

const LegaliseRules& runtime_fault_rules() {
  static const LegaliseRules rules = {
      {"DepthToSpace", rearrange_blocks},
      {"Div", integer_reciprocal},
      {"Einsum", empty_diagonal},
      {"Gather", gather_strings},
      {"GlobalLpPool", only_before<22>},
      {"MaxRoiPool", only_before<22>},
      {"Optional", only_before<28>},
      {"OptionalGetElement", only_before<28>},
      {"OptionalHasElement", only_before<28>},
      {"Pad", pad_strings},
      {"RoiAlign", only_before<22>},
      {"Sign", sign},
      {"SpaceToDepth", rearrange_blocks},
  };
  return rules;
}

}  // namespace tensorferry
