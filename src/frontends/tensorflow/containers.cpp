#include "frontends/tensorflow/containers.h"

#include <filesystem>

#include "containers/sorted_table.h"
#include "containers/wire.h"
#include "frontends/tensorflow/checkpoint/steps.h"
#include "frontends/tensorflow/import/serving_model.h"
#include "frontends/tensorflow/object_graph.h"
#include "frontends/tensorflow/text_proto.h"
#include "support/files.h"
#include "support/source_files.h"

namespace tensorferry::tf {
namespace {

namespace fs = std::filesystem;

// The keys of the first field of a message, of the first field inside that, and so on. Lengths are not checked, so
// that a truncated file is still recognised and then reported as truncated.
bool opens_with(std::string_view content, std::string_view keys) {
  for (const char key : keys) {
    if (!content.starts_with(key)) return false;
    const auto last = std::find_if(content.begin() + 1, content.end(), [](char c) { return (c & 0x80) == 0; });
    content = last == content.end() ? "" : content.substr(last - content.begin() + 1);
  }
  return true;
}

bool is_graph_def(const Bytes& content) {
  const std::string field = first_text_field(content.view());
  return field == "node" || field == "library" || field == "versions" || opens_with(content.view(), "\x0a\x0a");
}

bool is_saved_model(const Bytes& content) {
  const std::string field = first_text_field(content.view());
  return field == "saved_model_schema_version" || field == "meta_graphs" || content.view().starts_with("\x08\x01\x12");
}

bool is_meta_graph(const Bytes& content) {
  const std::string field = first_text_field(content.view());
  return field == "meta_info_def" || field == "graph_def" || opens_with(content.view(), "\x0a\x12\x0a\x0a") ||
         opens_with(content.view(), "\x12\x0a\x0a");
}

std::optional<std::string> saved_model_in(const fs::path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    // People also give this name to frozen graphs.
    if (fs::is_regular_file(folder / name) && !is_graph_def(open_model_file(folder / name))) return folder / name;
  }
  return std::nullopt;
}

MetaGraph choose_meta_graph(const std::string& file, const Options& options) {
  const Bytes saved_model = as_binary(open_model_file(file), MessageKind::kSavedModel);
  Strings wanted = options.tags.value_or(Strings{"serve"});
  std::sort(wanted.begin(), wanted.end());
  const std::vector<std::string_view> graphs = repeated_field(saved_model.view(), 2);
  if (graphs.empty()) fail("it is empty or truncated: it holds no graph");
  Strings offered;
  for (const std::string_view graph : graphs) {
    const Strings tags = parse_tags(saved_model.slice(graph));
    if (tags == wanted || (!options.tags && graphs.size() == 1)) return parse_meta_graph(saved_model.slice(graph));
    offered.push_back(join(tags, ","));
  }
  fail("it has no graph tagged {}; pass --tag with one of {}", quote(join(wanted, ",")), quote_all(offered));
}

Strings signature_names(const MetaGraph& meta) {
  Strings names;
  for (const auto& entry : meta.signatures) names.push_back(entry.first);
  return names;
}

void name_ends_after_tensors(MetaGraph& meta) {
  for (auto& entry : meta.signatures) {
    for (auto* ends : {&entry.second.inputs, &entry.second.outputs}) {
      for (SignatureTensor& end : *ends) end.key = end.tensor;
    }
  }
}

// Unset if the options name the ends themselves.
std::optional<SignatureDef> choose_signature(MetaGraph& meta, Checkpoint* checkpoint, const Options& options) {
  if (options.concrete_function) return add_concrete_function_call(meta, *options.concrete_function, checkpoint);
  const std::string wanted = options.signature.value_or("serving_default");
  if (meta.signatures.contains(wanted)) return meta.signatures.at(wanted);
  const Strings names = signature_names(meta);
  if (options.signature) fail("it has no signature {}; {}", quote(wanted), suggest(wanted, names));
  if (names.size() == 1) return meta.signatures.begin()->second;
  const size_t traces = names.empty() ? count_concrete_functions(meta) : 0;
  if (traces == 1) return add_concrete_function_call(meta, 0, checkpoint);
  if (traces > 1)
    fail("it has no signature; pass --concrete_function with one of the traces of its __call__, from 0 to {}",
         traces - 1);
  if (!options.outputs.empty()) return std::nullopt;
  if (!names.empty()) fail("it has several signatures; pass --signature_def with one of {}", quote_all(names));
  fail(
      "it has no signature; save it with tf.saved_model.save(..., signatures=...), or name graph tensors with --inputs "
      "and --outputs");
}

std::optional<std::string> locate_step(const std::string& prefix) {
  for (const char* suffix : {".meta", ".index"}) {
    if (fs::is_regular_file(prefix + suffix)) return prefix + suffix;
  }
  return std::nullopt;
}

// A list that leads to no step stands for the model itself, so that no other step is taken and reading it says why.
std::optional<std::string> locate_latest(const std::string& folder) {
  std::optional<std::string> list = find_step_list(folder);
  try {
    return list ? locate_step(latest_step(*list)).value_or(*list) : list;
  } catch (const Error&) {
    return list;
  }
}

}  // namespace

std::optional<std::string> locate_saved_model(const std::string& path, const Bytes& content) {
  if (is_saved_model(content)) return path;
  const fs::path given(path);
  if (fs::is_directory(given)) return saved_model_in(given);
  const std::string name = given.filename();
  if (!fs::exists(given)) return std::nullopt;
  if (name.starts_with("saved_model.pb") || name == "keras_metadata.pb" || name == "fingerprint.pb")
    return saved_model_in(folder_of(path));
  return name.starts_with("variables.") ? saved_model_in(fs::path(folder_of(path)) / "..") : std::nullopt;
}

Model read_saved_model(const std::string& file, const Options& options) {
  MetaGraph meta = choose_meta_graph(file, options);
  for (const char* part : {"assets", "fingerprint.pb", "keras_metadata.pb", "saved_model.pb", "saved_model.pbtxt"})
    SourceFiles::add_part(fs::path(folder_of(file)) / part);
  if (options.use_graph_names) name_ends_after_tensors(meta);
  const std::string prefix = folder_of(file) + "/variables/variables";
  const auto is_variable = [](const NodeDef& node) {
    return node.op == "VarHandleOp" || node.op.starts_with("Variable");
  };
  std::optional<Checkpoint> checkpoint;
  if (fs::exists(prefix + ".index") ||
      (!meta.restore_op.empty() && std::any_of(meta.graph.nodes.begin(), meta.graph.nodes.end(), is_variable))) {
    checkpoint.emplace(prefix);
  }
  Checkpoint* const weights = checkpoint ? &*checkpoint : nullptr;
  const auto signature = choose_signature(meta, weights, options);
  return build_serving_model(meta, signature ? &*signature : nullptr, weights, folder_of(file), options);
}

Strings list_signatures(const std::string& file, const Options& options) {
  return signature_names(choose_meta_graph(file, options));
}

std::optional<std::string> locate_checkpoint(const std::string& path, const Bytes& content) {
  const fs::path given(path);
  const std::string extension = lower_case(given.extension().string());
  if (is_meta_graph(content) || (extension == ".meta" && fs::exists(given))) return path;
  if (fs::is_directory(given)) return locate_latest(path);
  if (given.filename() == "checkpoint") {
    if (auto latest = locate_latest(folder_of(path))) return latest;
  }
  const bool is_part = extension == ".index" || extension.starts_with(".data-");
  return locate_step(is_part ? fs::path(given).replace_extension().string() : path);
}

Model read_checkpoint(const std::string& file, const Options& options) {
  const bool is_list = fs::path(file).filename() == "checkpoint" && find_step_list(folder_of(file));
  const Bytes content = open_model_file(is_list ? latest_step(file) : file);
  if (is_sorted_table(content)) {
    fail(
        "this checkpoint holds weights and no graph, since it has no .meta file; load it into its model and export a "
        "SavedModel");
  }
  const MetaGraph meta = parse_meta_graph(as_binary(content, MessageKind::kMetaGraph));
  if (meta.graph.nodes.empty()) fail("it is empty or truncated: it holds no graph");
  SourceFiles::add_part(fs::path(folder_of(file)) / "checkpoint");
  Checkpoint checkpoint(weights_of_graph(file));
  return build_serving_model(meta, nullptr, &checkpoint, folder_of(file), options);
}

std::optional<std::string> locate_graph_def(const std::string& path, const Bytes& content) {
  return is_graph_def(content) ? std::optional(path) : std::nullopt;
}

Model read_graph_def(const std::string& file, const Options& options) {
  const MetaGraph meta{.graph = parse_graph_def(as_binary(open_model_file(file), MessageKind::kGraph))};
  return build_serving_model(meta, nullptr, nullptr, folder_of(file), options);
}

}  // namespace tensorferry::tf
