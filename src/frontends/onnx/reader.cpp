#include "frontends/onnx/reader.h"

#include <protozero/pbf_writer.hpp>

#include "containers/wire.h"
#include "frontends/onnx/graph_reader.h"
#include "ops/kept_nodes.h"
#include "support/files.h"

namespace tensorferry::onnx_input {
namespace {

enum ModelField : uint8_t {
  kIrVersion = 1,
  kDomain = 4,
  kModelVersion = 5,
  kDocString = 6,
  kMainGraph = 7,
  kOpsetImport = 8,
  kMetadata = 14,
  kTrainingInfo = 20,
  kFunction = 25,
};

std::string only_fields(std::string_view message, const std::vector<uint32_t>& numbers) {
  std::string copy;
  protozero::pbf_writer writer(copy);
  for_each_field(message, [&](const WireField& field) {
    if (!contains(numbers, field.number)) return;
    if (field.is_delimited) return writer.add_string(field.number, field.text());
    writer.add_uint64(field.number, field.bits);
  });
  return copy;
}

// What describes the model and its graph, and has no bearing on what they compute.
std::string header_of(std::string_view model) {
  constexpr uint32_t kGraphName = 2, kGraphDocString = 10, kGraphMetadata = 16;
  std::string header = only_fields(model, {kDomain, kModelVersion, kDocString, kMetadata});
  const std::string graph =
      only_fields(find_field(model, kMainGraph).bytes, {kGraphName, kGraphDocString, kGraphMetadata});
  protozero::pbf_writer(header).add_message(kMainGraph, graph);
  return header;
}

}  // namespace

std::optional<std::string> locate_model(const std::string& path, const Bytes& content) {
  constexpr char kIrVersionKey = kIrVersion << 3;
  if (content.empty() || content.view()[0] != kIrVersionKey) return std::nullopt;
  // By its name, a damaged file still gets this reader's message.
  if (lower_case(path).ends_with(".onnx")) return path;
  try {
    return find_field(content.view(), kMainGraph).is_delimited ? std::optional(path) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

Model read_model(const std::string& file, const Options& options) {
  const Bytes content = open_model_file(file);
  const std::string_view message = content.view();
  const WireField graph = find_field(message, kMainGraph);
  if (!graph.is_delimited) fail("it has no graph");
  const Opsets opsets = read_opsets(repeated_field(message, kOpsetImport));

  Model model;
  model.info.domain_versions = {opsets.begin(), opsets.end()};
  model.info.domain_versions.emplace("", kDefaultOpset);
  model.info.metadata[std::string(kept::kHeader)] = header_of(message);
  if (find_field(message, kTrainingInfo).number) model.note("the model's training graphs are left out");

  GraphReader reader(model, {content, folder_of(file)});
  for (const std::string_view function : repeated_field(message, kFunction)) reader.add_function(function);
  // Before IR version 4, every initializer had to be listed as an input.
  const bool lists_all_weights = find_field(message, kIrVersion).integer() < 4;
  const auto is_frozen = [&](std::string_view name) {
    return lists_all_weights || contains(options.use_default, name) || contains(options.use_default, "*");
  };
  const bool reshapes = std::any_of(options.inputs.begin(), options.inputs.end(),
                                    [](const InputSpec& input) { return input.shape.has_value(); });
  reader.read_main(graph.bytes, {opsets, is_frozen, !reshapes});
  for (const std::string& name : options.ignore_default) model.info.input_defaults.erase(name);
  if (const size_t count = model.info.input_defaults.size()) {
    model.note(fmt::format("{} of the inputs have defaults, which --use_default '*' would make constants", count));
  }
  return model;
}

}  // namespace tensorferry::onnx_input
