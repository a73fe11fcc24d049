// A sparse tensor is a tree with one level for each axis and each axis of its blocks. Its leaves are the stored values.
#include "frontends/tflite/schema.h"
#include "frontends/tflite/tensors.h"
#include "support/checked.h"

namespace tensorferry::tflite {
namespace {

struct Level {
  FlatTable table;
  int64_t size;
  /// What one step along it adds to the position in the dense tensor.
  int64_t stride;
};

std::vector<Level> read_levels(const FlatTable& sparsity, Ints sizes) {
  require_known_fields(sparsity, "SparsityParameters", slot::sparsity::kEnd);
  const Ints order = sparsity.int32s(slot::sparsity::kTraversalOrder);
  const Ints blocked_axes = sparsity.int32s(slot::sparsity::kBlockMap);
  const size_t rank = sizes.size();
  if (blocked_axes.size() > rank || order.size() != rank + blocked_axes.size() || !is_permutation(order)) {
    fail("its traversal order does not fit its shape");
  }
  const auto level = [&](int64_t index) { return sparsity.item(slot::sparsity::kLevels, index, "sparse axis"); };
  Ints strides = row_major_strides(sizes);
  for (size_t i = 0; i < blocked_axes.size(); ++i) {
    const int64_t axis = blocked_axes[i];
    const int64_t block = level(inverse_permutation(order)[rank + i]).scalar<int32_t>(slot::level::kDenseSize);
    if (axis < 0 || axis >= rank || block < 1 || sizes[axis] % block != 0) fail("its blocks do not fit its shape");
    sizes.push_back(block);
    strides.push_back(strides[axis]);
    sizes[axis] /= block;
    strides[axis] = checked_mul(strides[axis], block);
  }
  std::vector<Level> levels;
  for (const int64_t axis : order) levels.push_back({level(std::ssize(levels)), sizes[axis], strides[axis]});
  for (const Level& each : levels) require_known_fields(each.table, "DimensionMetadata", slot::level::kEnd);
  return levels;
}

Ints read_index_vector(const FlatTable& level, int type_slot) {
  constexpr DType kTypes[] = {DType::kI32, DType::kU16, DType::kU8};
  const size_t type = level.scalar<uint8_t>(type_slot);
  if (type < 1 || type > std::size(kTypes)) fail("its sparse indices have the unknown type {}", type);
  const FlatTable indices = level.union_value(type_slot);
  require_known_fields(indices, "SparseIndexVector", slot::indices::kEnd);
  return indices.vector(slot::indices::kValues, kTypes[type - 1]).ints();
}

Ints dense_children(const Ints& parents, const Level& level, int64_t most) {
  if (checked_mul(std::ssize(parents), level.size) > most) fail("it stores fewer values than its indices need");
  Ints children;
  for (const int64_t parent : parents) {
    for (int64_t i = 0; i < level.size; ++i) children.push_back(parent + i * level.stride);
  }
  return children;
}

Ints compressed_children(const Ints& parents, const Level& level) {
  const Ints segments = read_index_vector(level.table, slot::level::kSegmentsType);
  const Ints indices = read_index_vector(level.table, slot::level::kIndicesType);
  if (segments.size() <= parents.size() || segments[0] != 0 || !std::is_sorted(segments.begin(), segments.end()) ||
      segments.back() > std::ssize(indices)) {
    fail("its sparse segments do not fit its indices");
  }
  Ints children;
  for (size_t i = 0; i < parents.size(); ++i) {
    for (const int64_t index : sublist(indices, segments[i], segments[i + 1])) {
      if (index < 0 || index >= level.size) fail("its sparse index {} is out of range", index);
      children.push_back(parents[i] + index * level.stride);
    }
  }
  return children;
}

}  // namespace

Tensor densified(const Tensor& stored, const Ints& dims, const FlatTable& sparsity) {
  // Each node of the tree leads to a value or to a segment, and both take room in the file.
  const int64_t most_nodes = stored.count() + std::ssize(sparsity.file().view());
  Ints positions = {0};
  for (const Level& level : read_levels(sparsity, dims)) {
    positions = level.table.flag(slot::level::kFormat) ? compressed_children(positions, level)
                                                       : dense_children(positions, level, most_nodes);
  }
  if (std::ssize(positions) > stored.count()) fail("it stores fewer values than its indices need");

  using Entry = std::pair<int64_t, int64_t>;
  auto entries = std::make_shared<std::vector<Entry>>();
  for (const int64_t position : positions) entries->emplace_back(position, std::ssize(*entries));
  std::sort(entries->begin(), entries->end());
  const int64_t width = byte_size(stored.dtype());
  const auto read = [entries, values = stored.bytes(), width](int64_t first, int64_t count, char* out) {
    std::memset(out, 0, count * width);
    auto entry = std::lower_bound(entries->begin(), entries->end(), Entry(first, 0));
    for (; entry != entries->end() && entry->first < first + count; ++entry) {
      std::memcpy(out + (entry->first - first) * width, values.data() + entry->second * width, width);
    }
  };
  return Tensor::deferred(stored.dtype(), dims, read, {});
}

}  // namespace tensorferry::tflite
