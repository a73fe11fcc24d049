#include "containers/hdf5_structures.h"

#include <bit>

namespace tensorferry::keras::hdf5 {
namespace {

constexpr uint64_t kCostOfBlock = 64;
constexpr uint64_t kContinuation = 0x10;
constexpr uint64_t kDeepest = 32;

uint64_t bytes_for(uint64_t largest) { return (std::bit_width(largest | 1) - 1) / 8 + 1; }

std::vector<Bytes> tree_records(Storage& file, uint64_t address) {
  constexpr uint64_t kOverhead = 10;
  Cursor header = file.at(address);
  const uint64_t node_size = header.expect("BTHD").skip(2).number(4);
  const uint64_t record_size = header.number(2);
  const uint64_t depth = header.number(2);
  if (record_size == 0 || depth > kDeepest) fail("it is corrupt: a tree has an impossible header");
  // The width of the counts beside a child's address follows from the most records that can lie below it.
  uint64_t most_below = (node_size - kOverhead) / record_size;
  const uint64_t count_size = bytes_for(most_below);
  std::vector<uint64_t> total_sizes = {0};
  for (uint64_t level = 1; level <= depth; ++level) {
    const uint64_t pointer_size = 8 + count_size + total_sizes.back();
    const uint64_t most = (node_size - kOverhead - pointer_size) / (record_size + pointer_size);
    most_below = (most + 1) * most_below + most;
    total_sizes.push_back(bytes_for(most_below));
  }
  struct Pending {
    uint64_t address, count, level;
  };
  std::vector<Pending> pending = {{header.skip(2).number(8), header.number(2), depth}};
  std::vector<Bytes> records;
  while (!pending.empty()) {
    const Pending next = pending.back();
    pending.pop_back();
    if (next.address == kNoAddress) continue;
    Cursor node = file.at(next.address);
    node.expect(next.level == 0 ? "BTLF" : "BTIN").skip(2);
    for (uint64_t i = 0; i < next.count; ++i) records.push_back(node.take(record_size));
    file.charge(next.count * kCostOfBlock);
    for (uint64_t i = 0; next.level > 0 && i <= next.count; ++i) {
      pending.push_back({node.number(8), node.number(count_size), next.level - 1});
      node.skip(total_sizes[next.level - 1]);
    }
  }
  return records;
}

class FractalHeap {
 public:
  FractalHeap(Storage& file, uint64_t address) : file_(file) {
    Cursor header = file.at(address);
    id_size_ = header.expect("FRHP").skip(1).number(2);
    if (header.number(2) != 0) fail("it compresses the names in a group, which is not supported");
    const uint64_t largest_object = header.skip(1).number(4);
    huge_tree_ = header.skip(8).number(8);
    width_ = header.skip(80).number(2);
    first_block_size_ = header.number(8);
    largest_block_size_ = header.number(8);
    offset_size_ = (header.number(2) + 7) / 8;
    root_ = header.skip(2).number(8);
    has_table_ = header.number(2) > 0;
    length_size_ = std::min(bytes_for(largest_block_size_ - 1), bytes_for(largest_object));
    if (width_ == 0 || first_block_size_ == 0) fail("it is corrupt: a heap has an impossible header");
  }

  Bytes object(Cursor id) const {
    const uint64_t head = id.number(1);
    if (head >> 4 == 2) return id.take((head & 15) + 1);
    if (head >> 4 == 1) return huge_object(id.number(id_size_ - 1));
    const uint64_t offset = id.number(offset_size_);
    return find(offset).take(id.number(length_size_));
  }

 private:
  // A table has rows of equal blocks, which double in size from the third row on. The large ones are tables again.
  Cursor find(uint64_t offset) const {
    uint64_t block = root_;
    for (bool is_table = has_table_; is_table;) {
      uint64_t row = 0;
      uint64_t size = first_block_size_;
      while (offset / size >= width_) {
        offset -= size * width_;
        if (++row > 1) size *= 2;
        if (size == 0) fail("it is corrupt: an object lies outside its heap");
      }
      block = file_.at(block).expect("FHIB").skip(9 + offset_size_ + 8 * (row * width_ + offset / size)).number(8);
      offset %= size;
      is_table = size > largest_block_size_;
    }
    return file_.at(block).skip(offset);
  }

  Bytes huge_object(uint64_t id) const {
    for (const Bytes& record : tree_records(file_, huge_tree_)) {
      if (record.load<uint64_t>(16) == id) return file_.at(record.load<uint64_t>(0)).take(record.load<uint64_t>(8));
    }
    fail("it is corrupt: a heap lacks one of its objects");
  }

  Storage& file_;
  uint64_t id_size_, huge_tree_, width_, first_block_size_, largest_block_size_, offset_size_, length_size_, root_;
  bool has_table_;
};

}  // namespace

Storage::Storage(Bytes file)
    : file_(std::move(file)), budget_((uint64_t{16} << 20) + 32 * file_.size()), inflation_(file_.size()) {}

Cursor Storage::at(uint64_t address) {
  charge(kCostOfBlock);
  return Cursor(file_, address);
}

void Storage::charge(uint64_t bytes) {
  if (bytes > budget_) fail("it is corrupt: its blocks refer to one another in a circle");
  budget_ -= bytes;
}

std::vector<Message> object_messages(Storage& file, uint64_t address) {
  Cursor header = file.at(address);
  const bool is_old = Cursor(header).number(1) == 1;
  uint64_t flags = 0;
  std::vector<Bytes> chunks;
  if (is_old) {
    const uint64_t size = header.skip(8).number(4);
    chunks.push_back(header.skip(4).take(size));
  } else {
    flags = header.expect("OHDR").skip(1).number(1);
    header.skip(((flags & 0x20) != 0 ? 16 : 0) + ((flags & 0x10) != 0 ? 4 : 0));
    chunks.push_back(header.take(header.number(uint64_t{1} << (flags & 3))));
  }
  const uint64_t padding = is_old ? 3 : (flags & 4) / 2;
  const uint64_t type_size = is_old ? 2 : 1;
  std::vector<Message> messages;
  for (size_t i = 0; i < chunks.size(); ++i) {
    for (Cursor chunk(chunks[i]); chunk.left() >= type_size + 3 + padding;) {
      file.charge(kCostOfBlock);
      const uint64_t type = chunk.number(type_size);
      const uint64_t size = chunk.number(2);
      const bool is_shared = (chunk.number(1) & 2) != 0;
      const Bytes data = chunk.skip(padding).take(size);
      messages.push_back({type, is_shared, data});
      if (type != kContinuation) continue;
      Cursor more(file.at(data.load<uint64_t>(0)).take(data.load<uint64_t>(8)));
      if (!is_old) more.expect("OCHK");
      chunks.push_back(more.take(more.left() - (is_old ? 0 : 4)));
    }
  }
  return messages;
}

std::vector<std::pair<Bytes, uint64_t>> tree_leaves(Storage& file, uint64_t address, uint64_t key_size) {
  std::vector<std::pair<Bytes, uint64_t>> leaves;
  for (std::vector<uint64_t> pending = {address}; !pending.empty();) {
    Cursor node = file.at(pending.back());
    pending.pop_back();
    const uint64_t level = node.expect("TREE").skip(1).number(1);
    const uint64_t count = node.number(2);
    file.charge(count * kCostOfBlock);
    node.skip(16);
    for (uint64_t i = 0; i < count; ++i) {
      const Bytes key = node.take(key_size);
      if (level == 0) leaves.emplace_back(key, node.number(8));
      if (level > 0) pending.push_back(node.number(8));
    }
  }
  return leaves;
}

std::vector<Bytes> dense_objects(Storage& file, uint64_t heap, uint64_t tree, uint64_t id_offset) {
  if (heap == kNoAddress) return {};
  const FractalHeap objects(file, heap);
  std::vector<Bytes> found;
  for (const Bytes& record : tree_records(file, tree)) found.push_back(objects.object(Cursor(record, id_offset)));
  return found;
}

Bytes global_heap_object(Storage& file, uint64_t collection, uint64_t index) {
  Cursor header = file.at(collection);
  const uint64_t size = header.expect("GCOL").skip(4).number(8);
  for (Cursor objects(header.take(size - 16));;) {
    file.charge(1);
    const uint64_t number = objects.number(2);
    const Bytes data = objects.take(objects.skip(6).number(8));
    if (number == index) return data;
    objects.skip(-data.size() % 8);
  }
}

}  // namespace tensorferry::keras::hdf5
