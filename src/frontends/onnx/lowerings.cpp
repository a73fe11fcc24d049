// Checks each node against its own opset, and builds it in the IR.
#include "frontends/onnx/graph_reader.h"
#include "frontends/onnx/opset_changes.h"
#include "frontends/onnx/reader.h"
#include "ops/kept_nodes.h"
#include "ops/schema.h"

namespace tensorferry::onnx_input {
namespace {

Type lasting(const Type& type) {
  return forget_dims(type, [](const Dim& dim) { return dim.is_global(); });
}

// Declarations are often stale, so they only fill in what inference leaves open.
Value with_declared(Builder& b, Value x, const Type& declared) {
  if (!x.type().is_defined() && declared.is_defined()) {
    x.set_type(declared.is_tensor() ? Type::tensor(declared.dtype) : declared);
    return declared.shape ? b.assume(x, *declared.shape) : x;
  }
  return x;
}

Values lower_output(Builder& b, const SourceOp& op) {
  const Type& declared = op.node().output().type();
  const Value x = with_declared(b, op.input(0), declared);
  if (x.is_blocked()) return {x};
  if (!x.type().is_defined()) refuse("its type is neither declared nor can it be inferred");
  if (declared.is_defined() && declared.is_tensor() && (!x.type().is_tensor() || x.dtype() != declared.dtype)) {
    refuse("it is declared as {}, and is {}", name_of(declared.dtype), to_string(x.type()));
  }
  return {declared.shape && !x.has_rank() ? b.assume_rank(x, std::ssize(*declared.shape)) : x};
}

Graph& lower_region(Builder& b, const SourceOp& op, size_t index, const Types& arguments) {
  return b.region(arguments, [&](const Values& values) { return op.inline_region(index, values); });
}

Values lower_foreign(Builder& b, const SourceOp& op) {
  const std::string& name = op.attrs.text(kForeignOp);
  if (name.starts_with("core.") || name.starts_with(kPrefix)) refuse("the name of its domain is reserved");
  Call call{name, op.inputs, op.attrs, op.outputs};
  call.attrs.erase(kForeignOp);
  call.attrs.erase(kOpset);
  Types types = types_of(op.node().outputs());
  const auto is_defined = [](const Type& type) { return type.is_defined(); };
  if (name.starts_with("ai.onnx.ml.") && !std::all_of(types.begin(), types.end(), is_defined)) {
    try {
      types = infer_with_schema(call);
    } catch (const Refusal&) {
      // The newest schema does not know every earlier version; the final check has the right one.
      types = types_of(op.node().outputs());
    }
  }
  std::vector<Graph*> regions;
  for (const Graph* region : op.node().regions()) {
    regions.push_back(&lower_region(b, op, regions.size(), types_of(region->arguments())));
  }
  return b.opaque(call, types, regions);
}

using Body = std::function<Values(const Values&)>;

Values scan(Builder& b, const Values& inputs, const Attributes& attrs, size_t outputs, const Body& body) {
  const int64_t scanned = attrs.integer("num_scan_inputs");
  const int64_t states = std::ssize(inputs) - scanned;
  if (scanned < 1 || states < 0 || states > static_cast<int64_t>(outputs)) refuse("it scans {} inputs", scanned);
  const Ints input_axes = attrs.ints("scan_input_axes", Ints(scanned, 0));
  const Ints output_axes = attrs.ints("scan_output_axes", Ints(outputs - states, 0));
  if (std::ssize(input_axes) != scanned || output_axes.size() != outputs - states)
    refuse("it lacks an axis for a scan");
  Types arguments = types_of(inputs);
  Dim length = Dim::unknown();
  for (int64_t i = 0; i < scanned; ++i) {
    const Value x = inputs[states + i];
    if (!x.has_rank()) continue;
    length = x.dim(input_axes[i]);
    arguments[states + i].shape = pick(x.shape(), other_axes({input_axes[i]}, x.rank()));
  }
  Types types = types_of(sublist(inputs, 0, states));
  Graph& region = b.region(arguments, [&](const Values& values) {
    Values results = body(values);
    if (results.size() != outputs) refuse("its outputs do not fit those of its body");
    for (const Value row : sublist(results, states)) {
      Type type = lasting(row.type());
      if (type.shape) {
        const int64_t axis = normalize_axis(output_axes[types.size() - states], row.rank() + 1);
        type.shape->insert(type.shape->begin() + axis, length);
      }
      types.push_back(type);
    }
    return results;
  });
  return b.opaque({"Scan", inputs, attrs, outputs}, types, {&region});
}

// At opset 8, Scan ran once for each row of a batch.
Values batched_scan(Builder& b, const Call& call, const Body& body) {
  if (call.optional_input(0)) refuse("it has sequence lengths, which Scan lost at opset 9");
  Attributes attrs = {{"num_scan_inputs", call.attrs.integer("num_scan_inputs")}};
  if (call.attrs.has("directions")) attrs.set("scan_input_directions", call.attrs.ints("directions"));
  const Values inputs = sublist(call.inputs, 1);
  return scan(b, inputs, {{"num_scan_inputs", inputs.size()}}, call.outputs,
              [&](const Values& rows) { return scan(b, rows, attrs, call.outputs, body); });
}

Values map_sequences(Builder& b, const Call& call, const Body& body) {
  Types arguments;
  for (const Value x : call.inputs) arguments.push_back(x.type().item ? *x.type().item : x.type());
  Types types;
  Graph& region = b.region(arguments, [&](const Values& items) {
    Values results = body(items);
    if (results.size() != call.outputs) refuse("its outputs do not fit those of its body");
    for (const Value item : results) types.push_back(Type::holding(Type::Kind::kSequence, lasting(item.type())));
    return results;
  });
  return b.opaque(call, types, {&region});
}

void check_against_opset(const Call& call, int opset) {
  const Signature* signature = find_signature(call.op, opset);
  if (!signature && is_tolerated(call.op.name(), opset)) return;
  if (!signature) refuse("opset {} has no such operator", opset);
  if (call.inputs.size() > signature->most_inputs) refuse("it has more than {} inputs", signature->most_inputs);
  if (call.outputs == 0) refuse("it has no output");
  for (const auto& [name, value] : call.attrs) {
    if (!signature->attributes.contains(name)) refuse("it has no attribute {} at opset {}", quote(name), opset);
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Value x = call.inputs[i];
    if (!x || !x.type().is_defined() || signature->input(i).takes(x.type())) continue;
    refuse("its input {} cannot be {} at opset {}", i, to_string(x.type()), opset);
  }
}

Values lower_standard(Builder& b, const SourceOp& op) {
  const int opset = static_cast<int>(op.attrs.integer(kOpset));
  Call call{op.op, op.inputs, op.attrs, op.outputs};
  for (const std::string_view name : {kOpset, kept::kRegionNames, kept::kRegionIsListed}) call.attrs.erase(name);
  check_against_opset(call, opset);
  const bool has_body = call.op == Op::kScan || call.op == Op::kSequenceMap;
  if (op.node().regions().size() != (has_body ? 1 : 0)) refuse("it has {} graphs", op.node().regions().size());
  const Body body = [&](const Values& arguments) { return op.inline_region(0, arguments); };
  Values results = !has_body                     ? emit_raised(b, call, opset)
                   : call.op == Op::kSequenceMap ? map_sequences(b, call, body)
                   : opset < 9                   ? batched_scan(b, call, body)
                                                 : scan(b, call.inputs, call.attrs, call.outputs, body);
  for (size_t i = 0; i < std::min(results.size(), op.outputs); ++i) {
    results[i] = with_declared(b, results[i], op.node().output(i).type());
  }
  return results;
}

Lowering find_lowering(std::string_view name) {
  return name == "Output" ? lower_output : name == "Foreign" ? lower_foreign : lower_standard;
}

}  // namespace

const Dialect kDialect = {kPrefix, find_lowering};

}  // namespace tensorferry::onnx_input
