// The STABLEHLO_* operators become the nodes that stablehlo/lowerings.h describes.
#include "frontends/stablehlo/lowerings.h"
#include "frontends/tflite/subgraph_reader.h"

namespace tensorferry::tflite {

void SubgraphReader::read_stablehlo(const Operator& op) {
  for (const int64_t index : concatenated(op.inputs, op.outputs)) {
    if (index == -1) refuse("it omits a tensor");
    if (tensor(index).quantization) refuse("it works on quantized tensors");
  }
  const bool is_case = op.name == "STABLEHLO_CASE";
  const Values inputs = values_of(op.inputs);
  const std::string name = std::string(hlo::kPrefix) + lower_case(op.name.substr(op.name.find('_') + 1));
  Node& node =
      add_node(is_case ? "core.Case" : name, is_case ? sublist(inputs, 0, 1) : inputs, op.attrs, output_types(op));
  const Ints subgraphs = op.attrs.has("region") ? Ints{op.attrs.integer("region")} : op.attrs.ints("branches", {});
  for (const int64_t subgraph : subgraphs) {
    Graph& region = graph_.model().new_region();
    node.add_region(region);
    // A reducer or comparator takes two scalars for each result.
    for (size_t i = 0; !is_case && i < 2 * op.outputs.size(); ++i) region.add_argument({});
    region.set_results(call(subgraph, region, is_case ? sublist(inputs, 1) : region.arguments()));
  }
  define_outputs(op, node.outputs());
}

}  // namespace tensorferry::tflite
