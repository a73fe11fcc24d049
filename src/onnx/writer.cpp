#include "onnx/writer.h"

#include <google/protobuf/io/coded_stream.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <mutex>

#include "onnx/message_check.h"
#include "onnx/model_message.h"
#include "ops/onnx_protos.h"
#include "support/checked.h"
#include "support/limits.h"
#include "support/parallel.h"
#include "support/pending_file.h"

namespace tensorferry {
namespace {

// Protobuf's parsers stop a little short of 2 GiB.
constexpr int64_t kProtobufLimit = (int64_t{1} << 31) - (1 << 20);
// Runtimes map external weights that start on a page; large ones also suit Windows, which maps in steps of 64 KiB.
constexpr int64_t kPage = 4096;
constexpr int64_t kLargePage = 65536;
constexpr int64_t kBlockBytes = 2 << 20;

struct PlacedWeight {
  Tensor tensor;
  int64_t offset;
};

// A file as pieces of framing, with the weights between them.
struct FilePlan {
  std::vector<std::pair<int64_t, std::string>> framing;
  std::vector<PlacedWeight> weights;
  int64_t size = 0;

  void append(std::string bytes) {
    const int64_t offset = std::exchange(size, size + std::ssize(bytes));
    framing.emplace_back(offset, std::move(bytes));
  }
  void append(const Tensor& tensor) {
    weights.push_back({tensor, size});
    size = checked_add(size, packed_size(tensor.dtype(), tensor.count()));
  }
};

// The key and length that stand in front of a length-delimited protobuf field.
std::string field_header(uint32_t field, uint64_t length) {
  using Stream = google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  uint8_t buffer[16];
  uint8_t* end = Stream::WriteVarint64ToArray(length, Stream::WriteTagToArray(field << 3 | kLengthDelimited, buffer));
  return {buffer, end};
}

onnx::TensorProto initializer_without_data(const Weight& weight) {
  onnx::TensorProto proto;
  proto.set_name(weight.name);
  header_to_proto(weight.tensor, proto);
  return proto;
}

std::string serialized(const google::protobuf::MessageLite& message) {
  if (message.ByteSizeLong() > kProtobufLimit) fail("even without its weights, the graph is above protobuf's 2 GB");
  return message.SerializeAsString();
}

// Fields may come in any order, so the weights are further initializers at the end of the graph, which ends the file.
FilePlan plan_single_file(ModelMessage& message) {
  Strings headers;
  onnx::GraphProto* const graph = message.proto.unsafe_arena_release_graph();
  const std::string graph_bytes = serialized(*graph);
  const std::string model_bytes = serialized(message.proto);
  message.proto.unsafe_arena_set_allocated_graph(graph);
  int64_t graph_size = std::ssize(graph_bytes);
  for (const Weight& weight : message.weights) {
    const int64_t size = packed_size(weight.tensor.dtype(), weight.tensor.count());
    const std::string fields =
        serialized(initializer_without_data(weight)) + field_header(onnx::TensorProto::kRawDataFieldNumber, size);
    headers.push_back(field_header(onnx::GraphProto::kInitializerFieldNumber, fields.size() + size) + fields);
    graph_size = checked_add(graph_size, std::ssize(headers.back()) + size);
  }
  FilePlan plan;
  plan.append(model_bytes + field_header(onnx::ModelProto::kGraphFieldNumber, graph_size) + graph_bytes);
  for (size_t i = 0; i < headers.size(); ++i) {
    plan.append(std::move(headers[i]));
    plan.append(message.weights[i].tensor);
  }
  return plan;
}

// Adds the initializers that point into the data file to `model`.
FilePlan plan_data_file(const std::vector<Weight>& weights, const std::string& location, onnx::ModelProto& model) {
  if (location.find("..") != std::string::npos || location.starts_with('#')) {
    fail("ONNX does not allow {} as the name of a data file; name the output without '..' or a leading '#'",
         quote(location));
  }
  FilePlan plan;
  for (const Weight& weight : weights) {
    const int64_t alignment = weight.tensor.size_in_bytes() >= 16 * kLargePage ? kLargePage : kPage;
    const int64_t offset = plan.size = checked_add(plan.size, alignment - 1) / alignment * alignment;
    plan.append(weight.tensor);
    onnx::TensorProto& initializer = *model.mutable_graph()->add_initializer() = initializer_without_data(weight);
    initializer.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair("location", location),
                                     {"offset", std::to_string(offset)},
                                     {"length", std::to_string(plan.size - offset)}}) {
      auto& entry = *initializer.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }
  return plan;
}

// Cuts the weights into blocks, which any thread may write.
class WeightStream {
 public:
  WeightStream(const FilePlan& plan, const PendingFile& file, const Options& options)
      : plan_(plan), file_(file), options_(options), blocks_left_(plan.weights.size()) {
    for (size_t i = 0; i < plan.weights.size(); ++i) {
      const Tensor& tensor = plan.weights[i].tensor;
      const int64_t step = kBlockBytes / byte_size(tensor.dtype());
      for (int64_t first = 0; first < tensor.count(); first += step, ++blocks_left_[i]) {
        blocks_.push_back({i, first, std::min(step, tensor.count() - first)});
      }
      total_ += tensor.size_in_bytes();
    }
  }

  size_t size() const { return blocks_.size(); }

  void write(size_t index) {
    const Block& block = blocks_[index];
    const auto& [tensor, offset] = plan_.weights[block.weight];
    const DType dtype = tensor.dtype();
    const int64_t position = offset + packed_size(dtype, block.first);
    tensor.with_block(block.first, block.count, [&](std::string_view bytes) {
      if (bit_width(dtype) < 8) return file_.write_at(position, pack_elements(dtype, bytes));
      file_.write_at(position, bytes);
    });
    const int64_t width = byte_size(dtype);
    if (const Bytes* stored = tensor.stored_bytes()) stored->slice(block.first * width, block.count * width).evict();
    constexpr int64_t kBlocksBetweenEvictions = 16;
    const int64_t left = --blocks_left_[block.weight];
    const bool is_read_in_order = tensor.size_in_bytes() > limits::kTransposedBytes;
    if (left == 0 || (is_read_in_order && left % kBlocksBetweenEvictions == 0)) tensor.evict();
    if (!options_.progress) return;
    const std::lock_guard lock(progress_mutex_);
    options_.progress(written_ += block.count * width, total_);
  }

 private:
  struct Block {
    size_t weight;
    int64_t first, count;
  };

  const FilePlan& plan_;
  const PendingFile& file_;
  const Options& options_;
  std::vector<Block> blocks_;
  std::vector<std::atomic<int64_t>> blocks_left_;
  std::mutex progress_mutex_;
  uint64_t written_ = 0;
  uint64_t total_ = 0;
};

void write_framing(const FilePlan& plan, PendingFile& file) {
  file.reserve(plan.size);
  for (const auto& [offset, bytes] : plan.framing) file.write_at(offset, bytes);
}

// The same model, with its weights in the data file of another name.
std::string relocated(onnx::ModelProto model, const std::string& location) {
  for (onnx::TensorProto& initializer : *model.mutable_graph()->mutable_initializer()) {
    if (initializer.external_data_size() > 0) initializer.mutable_external_data(0)->set_value(location);
  }
  return serialized(model);
}

// Two files cannot be replaced at once, and an old model over new weights would be silently wrong. So a model that
// reads the new weights under a hidden name stands in between, and at every moment `path` is a whole model.
void commit_with_data(PendingFile& model_file, PendingFile& data_file, const onnx::ModelProto& model,
                      const std::string& path) {
  model_file.stage();
  const std::string hidden_data = std::filesystem::exists(path) ? data_file.second_name() : "";
  if (!hidden_data.empty()) {
    PendingFile stand_in(path);
    stand_in.write_at(0, relocated(model, hidden_data));
    stand_in.commit();
  }
  data_file.commit();
  model_file.commit();
}

// Holds back all signals that can be held, so that an interrupt leaves no hidden file.
class SignalsHeld {
 public:
  SignalsHeld() = default;
  void hold() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_.emplace());
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() {
    if (before_) pthread_sigmask(SIG_SETMASK, &*before_, nullptr);
  }

 private:
  std::optional<sigset_t> before_;
};

}  // namespace

WrittenFiles write_onnx(const Model& model, int opset, const std::string& path, const Options& options) {
  ModelMessage message = to_message(model, opset);
  FilePlan model_plan = plan_single_file(message);
  FilePlan data_plan;
  onnx::ModelProto linked;
  SignalsHeld signals;
  std::optional<PendingFile> data_file;
  PendingFile model_file(path);
  if (!message.weights.empty() && (options.external_data || model_plan.size > kProtobufLimit)) {
    linked = message.proto;
    data_plan = plan_data_file(message.weights, std::filesystem::path(path).filename().string() + ".data", linked);
    model_plan = {};
    model_plan.append(serialized(linked));
    write_framing(data_plan, data_file.emplace(path + ".data"));
  }
  write_framing(model_plan, model_file);

  WeightStream stream(data_file ? data_plan : model_plan, data_file ? *data_file : model_file, options);
  // The kernel lets one thread at a time write to a file, so all the checks are one task beside the writing.
  parallel_for(1 + stream.size(), [&](size_t task) {
    if (task > 0) return stream.write(task - 1);
    check_message(std::move(message));
    for (const auto& check : model.info.source_checks) check();
  });
  signals.hold();
  if (data_file) {
    commit_with_data(model_file, *data_file, linked, path);
  } else {
    model_file.commit();
  }
  return {static_cast<uint64_t>(model_plan.size + data_plan.size), data_file ? path + ".data" : ""};
}

}  // namespace tensorferry
