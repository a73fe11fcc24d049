#include "convert/formats.h"

#include <filesystem>

#include "frontends/keras/lowerings.h"
#include "frontends/keras/reader.h"
#include "frontends/onnx/reader.h"
#include "frontends/stablehlo/containers.h"
#include "frontends/stablehlo/lowerings.h"
#include "frontends/tensorflow/containers.h"
#include "frontends/tensorflow/lowerings.h"
#include "frontends/tfjs/lowerings.h"
#include "frontends/tfjs/reader.h"
#include "frontends/tflite/lowerings.h"
#include "frontends/tflite/reader.h"
#include "passes/structure/ends.h"
#include "support/files.h"
#include "support/source_files.h"

namespace tensorferry {
namespace {

namespace fs = std::filesystem;

struct Format {
  std::string_view name;
  /// The file that `read` takes, if `path` is a model of this format, a part of one, or the folder of one.
  /// `content` is that of `path`, or empty if it is no file.
  std::optional<std::string> (*locate)(const std::string& path, const Bytes& content);
  Model (*read)(const std::string& file, const Options& options);
  Strings (*signatures)(const std::string& file, const Options& options) = nullptr;
};

// Formats with a magic number come first, and protobuf messages, which have none, last.
constexpr Format kFormats[] = {
    {"TFLite", tflite::locate_model, tflite::read_model, tflite::list_signatures},
    {"Keras model", keras::locate_model, keras::read_model},
    {"StableHLO artifact", hlo::locate_artifact, hlo::read_artifact},
    {"jax.export file", hlo::locate_exported, hlo::read_exported},
    {"ONNX model", onnx_input::locate_model, onnx_input::read_model},
    {"TF.js model", tfjs::locate_model, tfjs::read_model},
    {"SavedModel", tf::locate_saved_model, tf::read_saved_model, tf::list_signatures},
    {"checkpoint", tf::locate_checkpoint, tf::read_checkpoint},
    {"GraphDef", tf::locate_graph_def, tf::read_graph_def},
};

std::optional<std::pair<const Format*, std::string>> locate(const std::string& path) {
  const Bytes content = fs::is_directory(path) || !fs::exists(path) ? Bytes() : open_model_file(path);
  for (const Format& format : kFormats) {
    if (auto file = format.locate(path, content)) return std::pair(&format, std::move(*file));
  }
  return std::nullopt;
}

// A folder that holds a single model stands for it.
Strings models_in(const std::string& folder) {
  constexpr size_t kMostEntries = 100;
  Strings models;
  size_t seen = 0;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (++seen > kMostEntries) return {};
    const auto found = entry.is_regular_file() || entry.is_directory() ? locate(entry.path()) : std::nullopt;
    if (found && !contains(models, found->second)) models.push_back(found->second);
  }
  std::sort(models.begin(), models.end());
  return models;
}

[[noreturn]] void fail_to_recognise(const std::string& path) {
  if (!fs::exists(path)) fail("{} does not exist", quote(path));
  if (fs::is_regular_file(path) && fs::file_size(path) == 0) fail("{} is empty", quote(path));
  Strings names;
  for (const Format& format : kFormats) names.emplace_back(format.name);
  fail("{} {} a model of a known format ({})", quote(path), fs::is_directory(path) ? "does not hold" : "is not",
       join(names, ", "));
}

const Format& format_of(const LocatedModel& model) {
  return *std::find_if(std::begin(kFormats), std::end(kFormats),
                       [&](const Format& format) { return format.name == model.format; });
}

}  // namespace

LocatedModel locate_model(const std::string& path) {
  // A folder's other files are looked at too, and are no part of the model.
  SourceFiles probed;
  auto found = locate(path);
  if (!found && fs::is_directory(path)) {
    const Strings models = models_in(path);
    if (models.size() > 1) fail("{} holds several models; name one of {}", quote(path), quote_all(models));
    if (!models.empty()) found = locate(models[0]);
  }
  if (!found) fail_to_recognise(path);
  return {found->first->name, found->second};
}

Strings list_signatures(const LocatedModel& model, const Options& options) {
  const auto list = format_of(model).signatures;
  return list ? naming_file(model.file, [&] { return list(model.file, options); }) : Strings();
}

Model read_model(const std::string& path, const Options& options) {
  const LocatedModel located = locate_model(path);
  const Format& format = format_of(located);
  const std::string& file = located.file;
  // The list of a folder's checkpoints may lead to a model in another.
  SourceFiles::add_part(fs::is_directory(path) ? fs::path(path) / "checkpoint" : fs::path(path));
  // A model that is a folder may have assets that no layer reads.
  if (fs::is_directory(file)) SourceFiles::add_part(fs::path(file) / "assets");
  if (format.read == onnx_input::read_model) SourceFiles::allow_replacing(file);
  if (options.trace) options.trace(fmt::format("reading {} as {}", quote(file), format.name));
  return naming_file(file, [&] {
    Model model = format.read(file, options);
    hlo::expand_call_modules(model);
    return model;
  });
}

const std::vector<Dialect>& all_dialects() {
  static const std::vector<Dialect> dialects = {
      kCutDialect,
      onnx_input::kDialect,
      tflite::kDialect,
      {hlo::kPrefix, hlo::find_lowering},
      {"tf.Xla", hlo::find_xla_lowering},
      {"tf.", tfjs::find_lowering},
      {"keras.", keras::find_lowering},
  };
  return dialects;
}

}  // namespace tensorferry
