#include "convert/formats.h"

#include <set>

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

struct Format {
  std::string_view name;
  /// The file that `read` takes, if `given` is a model of this format, a part of one, or the folder of one.
  /// `content` is that of `given`, or empty if it is no file.
  std::optional<Member> (*locate)(const Member& given, const Bytes& content);
  Model (*read)(const Member& file, const Options& options);
  Strings (*signatures)(const Member& file, const Options& options) = nullptr;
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

std::optional<LocatedModel> locate(const Member& given) {
  const Bytes content = given.is_folder() || !given.exists() ? Bytes() : given.open();
  for (const Format& format : kFormats) {
    if (auto file = format.locate(given, content)) return LocatedModel{format.name, std::move(*file)};
  }
  return std::nullopt;
}

// A folder that holds a single model stands for it.
std::optional<LocatedModel> only_model_in(const Member& folder) {
  constexpr size_t kMostEntries = 100;
  const std::vector<Member> entries = folder.list(kMostEntries + 1);
  if (entries.size() > kMostEntries) return std::nullopt;
  std::optional<LocatedModel> model;
  std::set<std::string> paths;
  for (const Member& entry : entries) {
    auto found = entry.is_file() || entry.is_folder() ? locate(entry) : std::nullopt;
    if (found && paths.insert(found->file.path()).second) model = std::move(found);
  }
  if (paths.size() > 1)
    fail("{} holds several models; name one of {}", quote(folder.path()), quote_all({paths.begin(), paths.end()}));
  return model;
}

[[noreturn]] void fail_to_recognise(const Member& given) {
  if (!given.exists()) fail("{} does not exist", quote(given.path()));
  if (given.is_file() && given.open().empty()) fail("{} is empty", quote(given.path()));
  Strings names;
  for (const Format& format : kFormats) names.emplace_back(format.name);
  fail("{} {} a model of a known format ({})", quote(given.path()), given.is_folder() ? "does not hold" : "is not",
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
  const Member given = Member::at_path(path);
  auto found = locate(given);
  if (!found && given.is_folder()) found = only_model_in(given);
  if (!found) fail_to_recognise(given);
  return *found;
}

Strings list_signatures(const LocatedModel& model, const Options& options) {
  const auto list = format_of(model).signatures;
  return list ? naming_file(model.file.path(), [&] { return list(model.file, options); }) : Strings();
}

Model read_model(const std::string& path, const Options& options) {
  const LocatedModel located = locate_model(path);
  const Format& format = format_of(located);
  const Member given = Member::at_path(path);
  const Member& file = located.file;
  // The list of a folder's checkpoints may lead to a model in another.
  (given.is_folder() ? given.part("checkpoint") : given).protect();
  // A model that is a folder may have assets that no layer reads.
  if (file.is_folder()) file.part("assets").protect();
  if (format.read == onnx_input::read_model) SourceFiles::allow_replacing(file.path());
  if (options.trace) options.trace(fmt::format("reading {} as {}", quote(file.path()), format.name));
  return naming_file(file.path(), [&] {
    Model model = format.read(file, options);
    hlo::expand_call_modules(model, options);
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
