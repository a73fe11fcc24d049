#include "containers/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "containers/cursor.h"
#include "support/text.h"

namespace tensorferry {
namespace {

constexpr uint64_t kBlock = uint64_t{4} << 20;

// The records of an archive: their signatures, and the offsets of the fields that we read.
namespace end_record {
constexpr std::string_view kSignature = "PK\5\6";
constexpr uint64_t kCount = 10, kDirectory = 16, kSize = 22, kLongestComment = 0xffff;
}  // namespace end_record
namespace zip64_locator {
constexpr std::string_view kSignature = "PK\6\7";
constexpr uint64_t kEndRecord = 8, kSize = 20;
}  // namespace zip64_locator
namespace zip64_end_record {
constexpr std::string_view kSignature = "PK\6\6";
constexpr uint64_t kCount = 32, kDirectory = 48, kSize = 56;
}  // namespace zip64_end_record
namespace directory_entry {
constexpr std::string_view kSignature = "PK\1\2";
constexpr uint64_t kFlags = 8, kMethod = 10, kChecksum = 16, kStoredSize = 20, kFullSize = 24, kNameSize = 28,
                   kExtrasSize = 30, kCommentSize = 32, kHeader = 42, kSize = 46;
}  // namespace directory_entry
namespace local_header {
constexpr std::string_view kSignature = "PK\3\4";
constexpr uint64_t kNameSize = 26, kExtrasSize = 28, kSize = 30;
}  // namespace local_header

constexpr uint64_t kEncryptedFlag = 1;
constexpr uint64_t kStoredMethod = 0;
constexpr uint64_t kZip64Extra = 1;
constexpr uint64_t kSeeZip64 = 0xffffffff;

// The number of members, and where their directory starts.
std::pair<uint64_t, uint64_t> find_directory(const Bytes& file) {
  const size_t tail = file.size() - std::min<size_t>(file.size(), end_record::kSize + end_record::kLongestComment);
  const size_t found = file.view().substr(tail).rfind(end_record::kSignature);
  if (found == std::string_view::npos) fail("the zip archive is cut short");
  const size_t end = tail + found;
  const size_t locator = end - std::min<size_t>(end, zip64_locator::kSize);
  if (end >= zip64_locator::kSize && file.view().substr(locator).starts_with(zip64_locator::kSignature)) {
    const Bytes record = Cursor(file, file.load<uint64_t>(locator + zip64_locator::kEndRecord))
                             .record(zip64_end_record::kSignature, zip64_end_record::kSize);
    return {record.load<uint64_t>(zip64_end_record::kCount), record.load<uint64_t>(zip64_end_record::kDirectory)};
  }
  return {Cursor(file, end + end_record::kCount).u16(), Cursor(file, end + end_record::kDirectory).u32()};
}

void read_zip64_fields(Cursor extras, ZipArchive::Entry& entry) {
  while (extras.left() >= 2 * sizeof(uint16_t)) {
    const uint64_t kind = extras.u16();
    Cursor fields(extras.take(extras.u16()));
    for (uint64_t* field : {&entry.size, &entry.stored_size, &entry.header}) {
      if (kind == kZip64Extra && *field == kSeeZip64) *field = fields.u64();
    }
  }
}

}  // namespace

// Dense numbers shrink to a few tenths at best, and a run of zeros to a thousandth.
InflationBudget::InflationBudget(uint64_t file_size)
    : limit_(std::clamp(100 * file_size, uint64_t{16} << 20, uint64_t{1} << 30)) {}

void InflationBudget::charge(uint64_t bytes, std::string_view advice) {
  if (bytes > limit_ - spent_)
    throw LimitExceeded(
        fmt::format("it inflates to more than {}, the limit for a file of its size; {}", human_size(limit_), advice));
  spent_ += bytes;
}

std::string inflated(std::string_view data, uint64_t size, Framing framing) {
  z_stream stream{};
  if (inflateInit2(&stream, framing == Framing::kRaw ? -MAX_WBITS : MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(data.data());
  stream.avail_in = std::min<uint64_t>(data.size(), UINT32_MAX);
  // The buffer grows with the data, so a false size costs nothing.
  std::string result;
  int status = Z_OK;
  while (status == Z_OK && stream.total_out <= size) {
    result.resize(std::min(size + 1, stream.total_out + kBlock));
    stream.next_out = reinterpret_cast<Bytef*>(result.data()) + stream.total_out;
    stream.avail_out = result.size() - stream.total_out;
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (status != Z_STREAM_END || stream.total_out != size) fail("its compressed data is corrupt");
  result.resize(size);
  return result;
}

bool ZipArchive::has_signature(const Bytes& file) { return file.view().starts_with(local_header::kSignature); }

ZipArchive::ZipArchive(Bytes file) : file_(std::move(file)), budget_(file_.size()) {
  const auto [count, start] = find_directory(file_);
  Cursor directory(file_, start);
  for (uint64_t i = 0; i < count; ++i) {
    const Bytes fields = directory.record(directory_entry::kSignature, directory_entry::kSize);
    Entry entry{.flags = fields.load<uint16_t>(directory_entry::kFlags),
                .method = fields.load<uint16_t>(directory_entry::kMethod),
                .checksum = fields.load<uint32_t>(directory_entry::kChecksum),
                .stored_size = fields.load<uint32_t>(directory_entry::kStoredSize),
                .size = fields.load<uint32_t>(directory_entry::kFullSize),
                .header = fields.load<uint32_t>(directory_entry::kHeader)};
    std::string name(directory.take(fields.load<uint16_t>(directory_entry::kNameSize)).view());
    std::replace(name.begin(), name.end(), '\\', '/');
    read_zip64_fields(Cursor(directory.take(fields.load<uint16_t>(directory_entry::kExtrasSize))), entry);
    directory.skip(fields.load<uint16_t>(directory_entry::kCommentSize));
    entries_[name] = entry;
  }
}

Bytes ZipArchive::read(const std::string& name) {
  const Entry& member = entries_.at(name);
  if ((member.flags & kEncryptedFlag) != 0) fail("its member {} is encrypted", quote(name));
  Cursor stored(file_, member.header);
  const Bytes header = stored.record(local_header::kSignature, local_header::kSize);
  stored.skip(header.load<uint16_t>(local_header::kNameSize)).skip(header.load<uint16_t>(local_header::kExtrasSize));
  Bytes data = stored.take(member.stored_size);
  if (member.method == kStoredMethod) return data;
  if (member.method != Z_DEFLATED) fail("its member {} is neither stored nor deflated; unzip it first", quote(name));
  budget_.charge(member.size, "unzip it, and convert the folder");
  return Bytes(inflated(data.view(), member.size, Framing::kRaw));
}

void ZipArchive::check(const std::string& name, const Bytes& content) const {
  uLong sum = 0;
  for (uint64_t start = 0; start < content.size(); start += kBlock) {
    const Bytes block = content.slice(start, std::min(kBlock, content.size() - start));
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(block.data()), block.size());
    block.evict();
  }
  if (sum != entries_.at(name).checksum) fail("its member {} is corrupt: the checksum differs", quote(name));
}

}  // namespace tensorferry
