#include "frontends/keras/reader.h"

#include "containers/zip.h"
#include "frontends/keras/graph.h"
#include "frontends/keras/listed_weights.h"
#include "frontends/keras/weights.h"

namespace tensorferry::keras {
namespace {

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.weights.h5";

bool is_unzipped_model(const Member& folder) {
  return folder.part(kConfig).is_file() && folder.part(kWeights).is_file();
}

Model read_members(const Member& folder) {
  for (const char* name : {kConfig, kWeights}) {
    if (!folder.part(name).is_file()) fail("it is a zip archive without {}, so not a Keras model", name);
  }
  const Member metadata = folder.part("metadata.json");
  if (!metadata.is_file()) fail("it lacks metadata.json, which says what version of Keras wrote it");
  const Version version = parse_version(Json::parse(metadata.open().view()).need("keras_version").text());
  Layer layers = parse_model(Json::parse(folder.part(kConfig).open().view()), version);
  std::vector<std::function<void()>> checks;
  const Bytes weights = folder.part(kWeights).open(checks);
  if (!hdf5::has_signature(weights)) fail("its weights are not an HDF5 file");
  load_object_weights(layers, hdf5::Object::root(weights), folder);
  Model model = build_graph(layers, version);
  model.info.source_checks = std::move(checks);
  return model;
}

Model read_hdf5(const Bytes& content) {
  const hdf5::Object root = hdf5::Object::root(content);
  const std::string config = root.text("model_config");
  const auto weights = root.find("model_weights");
  if (config.empty() && (root.strings("layer_names") || root.find("vars") || root.find("layers") || weights)) {
    fail(
        "it holds weights alone, without the model; build the model in Python, and run "
        "model.load_weights(...); model.save('model.keras')");
  }
  if (config.empty() || !weights) fail("it is an HDF5 file, but not a Keras model");
  const std::string written_by = root.text("keras_version");
  const Version version = parse_version(written_by.empty() ? weights->text("keras_version") : written_by);
  if (root.text("backend") == "theano") fail("it was trained with Theano, whose convolutions flip their kernels");
  Layer model = parse_model(Json::parse(config), version);
  load_legacy_weights(model, *weights, version);
  return build_graph(model, version);
}

}  // namespace

std::optional<Member> locate_model(const Member& given, const Bytes& content) {
  if (given.is_folder()) return is_unzipped_model(given) ? std::optional(given) : std::nullopt;
  const std::string name = given.name();
  if ((name == kConfig || name == kWeights) && is_unzipped_model(given.folder())) return given.folder();
  return hdf5::has_signature(content) || ZipArchive::has_signature(content) ? std::optional(given) : std::nullopt;
}

Model read_model(const Member& file, const Options&) {
  if (file.is_folder()) return read_members(file);
  const Bytes content = file.open();
  return ZipArchive::has_signature(content) ? read_members(file.as_archive()) : read_hdf5(content);
}

}  // namespace tensorferry::keras
