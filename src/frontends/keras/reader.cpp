#include "frontends/keras/reader.h"

#include <filesystem>

#include "containers/zip.h"
#include "frontends/keras/graph.h"
#include "frontends/keras/listed_weights.h"
#include "frontends/keras/weights.h"
#include "support/files.h"

namespace tensorferry::keras {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.weights.h5";

bool is_unzipped_model(const fs::path& folder) {
  return fs::is_regular_file(folder / kConfig) && fs::is_regular_file(folder / kWeights);
}

Model read_members(const AssetReader& read) {
  const auto config = read(kConfig);
  const auto weights = read(kWeights);
  if (!config || !weights) fail("it is a zip archive without {}, so not a Keras model", config ? kWeights : kConfig);
  const auto metadata = read("metadata.json");
  if (!metadata) fail("it lacks metadata.json, which says what version of Keras wrote it");
  const Version version = parse_version(Json::parse(metadata->view()).need("keras_version").text());
  Layer model = parse_model(Json::parse(config->view()), version);
  load_object_weights(model, hdf5::Object::root(*weights), read);
  return build_graph(model, version);
}

Model read_folder(const std::string& folder) {
  return read_members([&](const std::string& name) -> std::optional<Bytes> {
    const std::string path = path_inside(folder, name);
    return fs::is_regular_file(path) ? std::optional(open_model_file(path)) : std::nullopt;
  });
}

Model read_archive(const std::string& file, const Bytes& content) {
  ZipArchive archive(content);
  Bytes weights;
  Model model = read_members([&](const std::string& name) -> std::optional<Bytes> {
    if (!archive.members().contains(name)) return std::nullopt;
    if (name == kWeights) return weights = archive.read(name);
    Bytes member = archive.read(name);
    archive.check(name, member);
    return member;
  });
  model.info.source_checks.emplace_back([=] { naming_file(file, [&] { archive.check(kWeights, weights); }); });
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

std::optional<std::string> locate_model(const std::string& path, const Bytes& content) {
  if (fs::is_directory(path)) return is_unzipped_model(path) ? std::optional(path) : std::nullopt;
  const fs::path name = fs::path(path).filename();
  if ((name == kConfig || name == kWeights) && is_unzipped_model(folder_of(path))) return folder_of(path);
  return hdf5::has_signature(content) || ZipArchive::has_signature(content) ? std::optional(path) : std::nullopt;
}

Model read_model(const std::string& file, const Options&) {
  if (fs::is_directory(file)) return read_folder(file);
  const Bytes content = open_model_file(file);
  return ZipArchive::has_signature(content) ? read_archive(file, content) : read_hdf5(content);
}

}  // namespace tensorferry::keras
