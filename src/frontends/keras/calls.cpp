#include "frontends/keras/calls.h"

#include <functional>

#include "ir/axes.h"
#include "support/error.h"

namespace tensorferry::keras {
namespace {

// [layer, call, output], in Keras 2 followed by the call's keyword arguments.
bool is_reference(const Json& value) {
  return value.is_array() && value.size() >= 3 && value.at(0).is_text() && value.at(1).is_number();
}

class WiringReader {
 public:
  WiringReader(const Layer& model, Version version) : model_(model), version_(version) {
    for (size_t i = 0; i < model.children.size(); ++i) indices_[model.children[i].name] = i;
  }

  Wiring read() {
    Wiring wiring;
    for (const Layer& layer : model_.children) {
      std::vector<LayerUse>& uses = wiring.uses.emplace_back();
      for (const Json& node : layer.inbound_nodes.items()) uses.push_back(read_use(node));
    }
    read_ends(model_.config.need("input_layers"), wiring.inputs);
    read_ends(model_.config.need("output_layers"), wiring.outputs);
    renumber_model_calls(wiring);
    return wiring;
  }

 private:
  Source source(const Json& reference) const {
    const auto found = indices_.find(reference.at(0).text());
    if (found == indices_.end()) fail("it refers to a layer {} that it does not hold", quote(reference.at(0).text()));
    return {found->second, reference.at(1).integer(), reference.at(2).integer()};
  }

  void read_ends(const Json& ends, std::vector<Source>& sources) const {
    if (is_reference(ends)) return sources.push_back(source(ends));
    for (const Json* item : flattening_order(ends)) read_ends(*item, sources);
  }

  LayerUse read_use(const Json& node) const {
    LayerUse use;
    Json keywords = node["kwargs"];
    Json positional = node["args"];
    if (!node.has("args")) {
      const bool is_wrapped = node.is_array() && node.size() == 1;
      positional = Json::array({is_wrapped ? node.at(0) : node});
    }
    resolve(positional, use, &keywords);
    resolve(keywords, use, nullptr);
    use.arguments.set("args", positional).set("kwargs", keywords);
    return use;
  }

  void resolve(Json& value, LayerUse& use, Json* keywords) const {
    const bool is_new = value["class_name"].is("__keras_tensor__");
    if (!is_new && !is_reference(value)) {
      for (Json& item : value.items()) resolve(item, use, keywords);
      return;
    }
    if (!is_new && keywords && value.size() > 3) *keywords = value.at(3);
    if (value.at(0).is("_CONSTANT_VALUE")) {
      value = Json(value.at(2));
      return;
    }
    use.sources.push_back(source(is_new ? value["config"].need("keras_history") : value));
    value = tensor_reference(use.sources.size() - 1);
  }

  // Building a nested model may count as its first call, which is not listed. Keras 3 counts it only among the outputs.
  void renumber_model_calls(Wiring& wiring) const {
    std::vector<Source*> sources;
    for (Source& output : wiring.outputs) {
      const bool counts_building = model_.children[output.layer].kind == Layer::Kind::kFunctional;
      if (version_ >= kKeras3 && counts_building && output.call > 0) --output.call;
      sources.push_back(&output);
    }
    for (auto& uses : wiring.uses) {
      for (LayerUse& use : uses) {
        for (Source& input : use.sources) sources.push_back(&input);
      }
    }
    std::vector<bool> is_shifted(wiring.uses.size());
    for (const Source* input : sources) {
      if (model_.children[input->layer].is_model() && input->call == std::ssize(wiring.uses[input->layer]))
        is_shifted[input->layer] = true;
    }
    for (Source* input : sources) input->call -= is_shifted[input->layer] && input->call > 0 ? 1 : 0;
  }

  const Layer& model_;
  Version version_;
  std::map<std::string, size_t> indices_;
};

}  // namespace

Wiring read_wiring(const Layer& model, Version version) { return WiringReader(model, version).read(); }

std::vector<const Json*> flattening_order(const Json& container) {
  Ints order = axis_range(0, std::ssize(container.items()));
  const Strings& keys = container.keys();
  if (container.is_object())
    std::sort(order.begin(), order.end(), [&](int64_t i, int64_t j) { return keys[i] < keys[j]; });
  std::vector<const Json*> items;
  for (const int64_t index : order) items.push_back(&container.at(index));
  return items;
}

Json tensor_reference(size_t index) { return Json().set("tensor", index); }

Ints tensors_in(const Json& argument) {
  if (argument["tensor"].is_number()) return {argument["tensor"].integer()};
  Ints indices;
  for (const Json* item : flattening_order(argument)) {
    for (const int64_t index : tensors_in(*item)) indices.push_back(index);
  }
  return indices;
}

}  // namespace tensorferry::keras
