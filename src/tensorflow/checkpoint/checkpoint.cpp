#include "tensorflow/checkpoint/checkpoint.h"

#include <charconv>
#include <filesystem>

#include "ir/axes.h"
#include "ir/tensor_views.h"
#include "support/files.h"
#include "support/fuzzing.h"
#include "support/source_files.h"
#include "support/wire.h"
#include "tensorflow/checkpoint/sorted_table.h"
#include "tensorflow/graph_def.h"
#include "tensorflow/op_defs.h"

namespace tensorferry::tf {

/// One slice of a partitioned tensor. A length of -1 is the whole axis.
struct Checkpoint::Piece {
  Ints starts;
  Ints lengths;
  Tensor tensor;

  explicit Piece(std::string_view slice_message) {
    for (const std::string_view extent : repeated_field(slice_message, 1)) {
      const WireField length = find_field(extent, 2);
      starts.push_back(find_field(extent, 1).integer());
      lengths.push_back(length.number ? length.integer() : -1);
    }
  }

  /// Joins pieces that form a grid.
  static Tensor assemble(const std::vector<Piece>& pieces, size_t axis = 0) {
    if (pieces.size() == 1) return pieces[0].tensor;
    if (pieces.empty() || axis >= pieces[0].starts.size()) fail("the slices of a tensor do not cover it");
    std::map<int64_t, std::vector<Piece>> rows;
    for (const Piece& piece : pieces) rows[piece.starts.at(axis)].push_back(piece);
    std::vector<Tensor> parts;
    for (const auto& row : rows) parts.push_back(assemble(row.second, axis + 1));
    return parts.size() == 1 ? parts[0] : concatenated(parts, static_cast<int64_t>(axis));
  }
};

namespace {

enum EntryField : uint32_t {
  kEntryDType = 1,
  kEntryShape = 2,
  kShard = 3,
  kOffset = 4,
  kSize = 5,
  kChecksum = 6,
  kSlices = 7
};
// The single table describes a tensor with the same shape field, and its type elsewhere.
constexpr auto kLegacyDType = static_cast<EntryField>(3);

// A signed number in the code whose bytes sort as the numbers do: n one-bits for a length of n, then the value.
std::string ordered_code(int64_t number) {
  const int bytes = (static_cast<int>(std::bit_width(static_cast<uint64_t>(number < 0 ? ~number : number))) + 7) / 7;
  std::string code(bytes, '\0');
  for (int i = 0; i < bytes; ++i) {
    code[i] = static_cast<char>(number >> std::min(8 * (bytes - 1 - i), 63));
    code[i] = static_cast<char>(code[i] ^ 0xff00 >> std::clamp(bytes - 8 * i, 0, 8));
  }
  return code;
}

void verify_checksum(uint32_t found, uint32_t expected, const std::string& name, const std::string& path) {
  if (found != expected && !kFuzzing)
    fail("{} is corrupt: the checksum of the tensor {} is wrong", quote(path), quote(name));
}

uint32_t checksum_of(const Bytes& data) {
  constexpr size_t kBlock = 4 << 20;
  Checksum checksum;
  for (size_t at = 0; at < data.size(); at += kBlock) {
    const Bytes block = data.slice(at, std::min(kBlock, data.size() - at));
    checksum.add(block.view());
    block.evict();
  }
  return checksum.masked();
}

// All lengths as varints, their checksum, then all bytes. The checksums cover the lengths as 32-bit numbers.
Tensor read_strings(const Bytes& data, const Ints& dims, Checksum& checksum) {
  uint64_t at = 0;
  std::vector<uint32_t> lengths;
  for (int64_t left = element_count(dims); left > 0; --left) lengths.push_back(take_varint(data, at));
  checksum.add({reinterpret_cast<const char*>(lengths.data()), lengths.size() * sizeof(uint32_t)});
  checksum.add(data.view().substr(at));
  at += sizeof(uint32_t);
  Strings values;
  for (const uint32_t length : lengths) {
    values.emplace_back(data.slice(at, length).view());
    at += length;
  }
  return Tensor::from_strings(dims, std::move(values));
}

Tensor take_slice(Tensor tensor, const std::string& spec) {
  const Strings extents = split(spec.substr(spec.rfind(' ') + 1), ':');
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == "-") continue;
    const Strings bounds = split(extents[axis], ',');
    int64_t numbers[2] = {-1, 0};
    for (size_t i = 0; i < 2 && bounds.size() == 2; ++i) {
      std::from_chars(bounds[i].data(), bounds[i].data() + bounds[i].size(), numbers[i]);
    }
    if (numbers[0] < 0) fail("{} does not name a slice", quote(spec));
    tensor = sliced(tensor, static_cast<int64_t>(axis), numbers[0], numbers[1]);
  }
  return tensor;
}

// Only those that hold a wanted tensor are opened.
void add_shards_to_source(const std::string& prefix) {
  const std::string start = std::filesystem::path(prefix).filename().string() + ".data-";
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(prefix), unlisted)) {
    if (entry.path().filename().string().starts_with(start)) SourceFiles::add_part(entry);
  }
}

}  // namespace

Checkpoint::Checkpoint(std::string prefix) : prefix_(std::move(prefix)), index_path_(prefix_ + ".index") {
  const bool is_legacy = !std::filesystem::exists(index_path_) && std::filesystem::is_regular_file(prefix_);
  if (is_legacy) index_path_ = prefix_;
  add_shards_to_source(prefix_);
  naming_file(index_path_, [&] {
    entries_ = read_sorted_table(open_model_file(index_path_));
    const Bytes& header = entries_[""];
    if (is_legacy) {
      for (const std::string_view tensor : repeated_field(find_field(header.view(), 1).bytes, 1)) {
        legacy_descriptions_[find_field(tensor, 1).text()] = header.slice(tensor);
      }
    } else if (find_field(header.view(), 2).bits != 0) {
      fail("it was written on a big-endian machine, which is not supported");
    }
    shard_count_ = find_field(header.view(), 1).integer();
  });
}

std::optional<StoredTensor> Checkpoint::read(const std::string& name, const std::string& slice) {
  const bool is_legacy = !legacy_descriptions_.empty();
  const auto& entries = is_legacy ? legacy_descriptions_ : entries_;
  const auto entry = entries.find(name);
  if (entry == entries.end() || name.empty()) return std::nullopt;
  if (dtype_from_tensorflow(find_field(entry->second.view(), is_legacy ? kLegacyDType : kEntryDType).integer()) ==
      DType::kUndefined) {
    return std::nullopt;
  }
  StoredTensor stored;
  const Tensor whole = is_legacy ? read_legacy(name, entry->second) : read_whole(name, entry->second, stored);
  if (whole.dims() != parse_static_shape(find_field(entry->second.view(), kEntryShape).bytes)) {
    fail("{} is corrupt: the slices of the tensor {} do not cover it", quote(index_path_), quote(name));
  }
  stored.tensor = slice.empty() ? whole : take_slice(whole, slice);
  return stored;
}

const Bytes& Checkpoint::slice_entry(const std::string& name, const Piece& piece) const {
  std::string key(1, '\0');
  for (const char c : name) key += c == '\0' || c == '\xff' ? std::string{c, static_cast<char>(~c)} : std::string{c};
  key += std::string{'\0', '\1'};
  key += piece.starts.empty() ? std::string{'\0'} : std::string{'\1', static_cast<char>(piece.starts.size())};
  for (size_t i = 0; i < piece.starts.size(); ++i)
    key += ordered_code(piece.starts[i]) + ordered_code(piece.lengths[i]);
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) fail("{} lacks a slice of the tensor {}", quote(index_path_), quote(name));
  return entry->second;
}

Tensor Checkpoint::read_whole(const std::string& name, const Bytes& entry, StoredTensor& stored) {
  std::vector<Piece> pieces;
  for (const std::string_view slice : repeated_field(entry.view(), kSlices)) {
    Piece& piece = pieces.emplace_back(slice);
    piece.tensor = read_data(name, slice_entry(name, piece), stored);
  }
  return pieces.empty() ? read_data(name, entry, stored) : Piece::assemble(pieces);
}

Tensor Checkpoint::read_data(const std::string& name, const Bytes& entry, StoredTensor& stored) {
  constexpr size_t kVerifiedAtOnce = 1 << 16;
  const auto number = [&](EntryField field) { return find_field(entry.view(), field).bits; };
  const std::string path = fmt::format("{}.data-{:05}-of-{:05}", prefix_, number(kShard), shard_count_);
  if (!shards_.contains(path)) shards_[path] = open_model_file(path);
  return naming_file(path, [&] {
    const Bytes data = shards_[path].slice(number(kOffset), number(kSize));
    const DType dtype = dtype_from_tensorflow(static_cast<int64_t>(number(kEntryDType)));
    const Ints dims = parse_static_shape(find_field(entry.view(), kEntryShape).bytes);
    const auto expected = static_cast<uint32_t>(number(kChecksum));
    if (dtype == DType::kString) {
      Checksum checksum;
      Tensor strings = read_strings(data, dims, checksum);
      verify_checksum(checksum.masked(), expected, name, path);
      return strings;
    }
    if (data.size() <= kVerifiedAtOnce) {
      verify_checksum(Checksum().add(data.view()).masked(), expected, name, path);
    } else {
      stored.checks.emplace_back([=] { verify_checksum(checksum_of(data), expected, name, path); });
    }
    return Tensor::from_bytes(dtype, dims, data);
  });
}

Tensor Checkpoint::read_legacy(const std::string& name, const Bytes& description) const {
  const Ints whole = parse_static_shape(find_field(description.view(), kEntryShape).bytes);
  const DType dtype = dtype_from_tensorflow(find_field(description.view(), kLegacyDType).integer());
  std::vector<Piece> pieces;
  for (const std::string_view slice : repeated_field(description.view(), 4)) {
    Piece& piece = pieces.emplace_back(slice);
    Ints dims = whole;
    for (size_t i = 0; i < dims.size() && i < piece.lengths.size(); ++i)
      dims[i] = piece.lengths[i] < 0 ? dims[i] : piece.lengths[i];
    const Bytes& entry = slice_entry(name, piece);
    piece.tensor =
        parse_tensor_values(entry.slice(find_field(find_field(entry.view(), 2).bytes, 3).bytes), dtype, dims);
  }
  return Piece::assemble(pieces);
}

}  // namespace tensorferry::tf
