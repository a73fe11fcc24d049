#include "frontends/tensorflow/meta_graph.h"

#include <algorithm>
#include <cstring>

#include "containers/wire.h"
#include "frontends/tensorflow/op_defs.h"

namespace tensorferry::tf {
namespace {

void parse_tensor_info(const std::string& key, std::string_view info, std::vector<SignatureTensor>& tensors) {
  const auto add_dense = [&](const std::string& label, std::string_view dense) {
    const WireField shape = find_field(dense, 3);
    const DType dtype = dtype_from_tensorflow(find_field(dense, 2).integer());
    tensors.push_back({label, find_field(dense, 1).text(),
                       Type::tensor(dtype, shape.number ? parse_shape(shape.bytes) : std::nullopt)});
  };
  if (const WireField sparse = find_field(info, 4); sparse.number) {
    for (const auto& [part, number] : {std::pair("indices", 2), {"values", 1}, {"dense_shape", 3}}) {
      tensors.push_back({key + "_" + part, find_field(sparse.bytes, number).text(), {}});
    }
  } else if (const WireField composite = find_field(info, 5); composite.number) {
    const auto components = repeated_field(composite.bytes, 2);
    for (size_t i = 0; i < components.size(); ++i) add_dense(fmt::format("{}_component_{}", key, i), components[i]);
  } else {
    add_dense(key, info);
  }
}

std::vector<SignatureTensor> parse_signature_side(std::string_view signature, uint32_t number) {
  std::vector<std::pair<std::string, std::string_view>> entries;
  for (const std::string_view entry : repeated_field(signature, number)) entries.push_back(map_entry(entry));
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return ::strverscmp(a.first.c_str(), b.first.c_str()) < 0; });
  std::vector<SignatureTensor> tensors;
  for (const auto& [key, info] : entries) parse_tensor_info(key, info, tensors);
  return tensors;
}

void parse_asset(std::string_view asset, MetaGraph& meta) {
  meta.assets[find_field(find_field(asset, 1).bytes, 1).text()] = find_field(asset, 2).text();
}

}  // namespace

Strings parse_tags(const Bytes& meta_graph) {
  const auto listed = repeated_field(find_field(meta_graph.view(), 1).bytes, 4);
  Strings tags(listed.begin(), listed.end());
  std::sort(tags.begin(), tags.end());
  return tags;
}

MetaGraph parse_meta_graph(const Bytes& message) {
  MetaGraph meta;
  std::map<std::string, std::string_view> collections;
  for_each_field(message.view(), [&](const WireField& field) {
    if (field.number == 2) meta.graph = parse_graph_def(message.slice(field.bytes));
    if (field.number == 3) meta.restore_op = find_field(field.bytes, 3).text();
    if (field.number == 4) collections.insert(map_entry(field.bytes));
    if (field.number == 6) parse_asset(field.bytes, meta);
    if (field.number == 7) meta.object_graph = message.slice(field.bytes);
    if (field.number != 5) return;
    const auto [name, signature] = map_entry(field.bytes);
    meta.signatures[name] = {parse_signature_side(signature, 1), parse_signature_side(signature, 2)};
  });
  for (const std::string_view any : repeated_field(find_field(collections["saved_model_assets"], 5).bytes, 1)) {
    parse_asset(find_field(any, 2).bytes, meta);
  }
  for (const SignatureTensor& op : meta.signatures["__saved_model_init_op"].outputs) meta.init_ops.push_back(op.tensor);
  std::erase_if(meta.signatures, [](const auto& entry) { return entry.first.starts_with("__saved_model_"); });
  for (const char* collection : {"saved_model_main_op", "legacy_init_op"}) {
    const auto nodes = repeated_field(find_field(collections[collection], 1).bytes, 1);
    if (meta.init_ops.empty()) meta.init_ops.assign(nodes.begin(), nodes.end());
  }
  return meta;
}

}  // namespace tensorferry::tf
