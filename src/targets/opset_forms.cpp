// How one meaning is written at each opset.
#include "ops/exact.h"
#include "ops/operators.h"
#include "ops/schema.h"
#include "targets/earliest_opsets.h"
#include "tensorferry/tensorferry.h"

namespace tensorferry {
namespace {

struct FormerAttribute {
  std::string_view name;
  size_t input;
  /// The opset that made it an input.
  int since;
};

std::optional<FormerAttribute> former_attribute(Op op) {
  if (op == Op::kSqueeze || op == Op::kUnsqueeze || op == Op::kReduceSum) return FormerAttribute{"axes", 1, 13};
  if (is_reduction(op)) return FormerAttribute{"axes", 1, 18};
  if (op == Op::kSplit) return FormerAttribute{"split", 1, 13};
  if (op == Op::kDFT) return FormerAttribute{"axis", 2, 20};
  return std::nullopt;
}

// What a schema does not show: values of attributes, and shapes of operands, that came later than the operator.
int first_opset_for_values(const Call& call) {
  const Op op = call.op;
  if (op == Op::kScatterND || op == Op::kScatterElements) {
    const std::string reduction = call.attrs.text("reduction", "none");
    return reduction == "max" || reduction == "min" ? 18 : 0;
  }
  if (op == Op::kPad) return call.attrs.text("mode", "") == "wrap" ? 19 : 0;
  if (op == Op::kResize)
    return call.attrs.text("coordinate_transformation_mode", "") == "half_pixel_symmetric" ? 19 : 0;
  if (op == Op::kQuantizeLinear || op == Op::kDequantizeLinear) {
    return call.input(1).has_rank() && product(call.input(1).shape()) == 1 ? 0 : 13;
  }
  if (op == Op::kGridSample) return call.input(0).has_rank() && call.input(0).rank() == 4 ? 0 : 20;
  if (op == Op::kGroupNormalization) return 21;
  if (op == Op::kRoiAlign) return call.attrs.text("coordinate_transformation_mode", "") == "output_half_pixel" ? 0 : 16;
  if (op.is(Op::kSoftmax, Op::kLogSoftmax, Op::kHardmax)) {
    return call.input(0).has_rank() || call.attrs.integer("axis", 0) == -1 ? 0 : 13;
  }
  return 0;
}

void move_operand_to_attribute(Call& call, const FormerAttribute& former) {
  const Value operand = call.optional_input(former.input);
  const auto values = operand ? operand.constant_ints() : call.op == Op::kDFT ? Ints{-2} : Ints{};
  if (!values) refuse_below_opset(former.since);
  if (call.op == Op::kDFT) {
    call.attrs.set(former.name, normalize_axis(values->at(0), call.input(0).rank()));
  } else if (!values->empty()) {
    call.attrs.set(former.name, *values);
  } else if (call.attrs.flag("noop_with_empty_axes")) {
    refuse_below_opset(former.since);
  }
  call.attrs.erase("noop_with_empty_axes");
  call.inputs.resize(std::min(call.inputs.size(), former.input));
  while (!call.inputs.empty() && !call.inputs.back()) call.inputs.pop_back();
}

void drop_later_attributes(Call& call, const Signature& signature) {
  for (const auto& [name, value] : Attributes(call.attrs)) {
    if (signature.attributes.contains(name)) continue;
    if (!older_opsets_imply(call.op, name, value)) refuse("ONNX's {} has no attribute {}", call.op.name(), quote(name));
    call.attrs.erase(name);
  }
}

void rename_attribute_values(Call& call, int opset) {
  if (call.op != Op::kGridSample || opset >= 20) return;
  const std::string mode = call.attrs.text("mode", "linear");
  call.attrs.set("mode", mode == "nearest" ? mode : "bi" + mode);
}

void check_types(const Call& call, const Types& results, const Signature& signature) {
  const auto check = [&](const Signature::Parameter& parameter, const Type& type) {
    if (!type.is_defined() || parameter.takes(type)) return;
    refuse("ONNX's {} does not take {}", call.op.name(), type.is_tensor() ? name_of(type.dtype) : to_string(type));
  };
  if (call.inputs.size() > signature.most_inputs) refuse("ONNX's {} takes fewer inputs", call.op.name());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i]) check(signature.input(i), call.inputs[i].type());
  }
  for (size_t i = 0; i < results.size(); ++i) check(signature.output(i), results[i]);
}

}  // namespace

bool older_opsets_imply(Op op, std::string_view attribute, const Attribute& value) {
  if (op == Op::kHammingWindow) return value == (attribute == "alpha" ? kOldHammingAlpha : 1 - kOldHammingAlpha);
  if (const Ints* rates = std::get_if<Ints>(&value.variant()); rates && attribute == "dilations")
    return element_count(*rates) == 1;
  if (attribute == "reduction" && value == "none") return true;
  const Signature& newest = *find_signature(op, kIrOpset);
  const auto declared = newest.attributes.find(attribute);
  const bool is_default = declared != newest.attributes.end() && declared->second == value;
  const bool per_tensor = attribute == "axis" && op.is(Op::kQuantizeLinear, Op::kDequantizeLinear);
  const bool old_corners = op == Op::kRoiAlign && attribute == "coordinate_transformation_mode";
  return is_default || per_tensor || old_corners || attribute == "num_outputs";
}

Call respell(Call call, const Types& results, int opset) {
  if (const int needed = first_opset_for_values(call); needed > opset) refuse_below_opset(needed);
  if (const auto former = former_attribute(call.op); former && opset < former->since) {
    move_operand_to_attribute(call, *former);
  }
  if (opset < kFirstFullOpset) call = in_earliest_form(std::move(call), results, opset);
  const Signature* signature = find_signature(call.op, opset);
  if (!signature) refuse("ONNX has no operator {}", quote(call.op.name()));
  call.attrs.erase(kNoNegativeIndex);
  // OpenCV takes any product with a HardSigmoid for a HardSwish, unless an attribute is left to its default.
  if (call.op == Op::kHardSigmoid && call.attrs.real("beta", 0) == 0.5) call.attrs.erase("beta");
  drop_later_attributes(call, *signature);
  rename_attribute_values(call, opset);
  check_types(call, results, *signature);
  return call;
}

}  // namespace tensorferry
