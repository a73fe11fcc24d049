#include "containers/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "containers/cursor.h"
#include "support/text.h"

namespace tensorferry::keras {
namespace {

constexpr uint64_t kBlock = uint64_t{4} << 20;
constexpr uint64_t kSeeZip64 = 0xffffffff;

// The number of members, and where their directory starts.
std::pair<uint64_t, uint64_t> find_directory(const Bytes& file) {
  constexpr size_t kLongestTail = 22 + 0xffff;
  constexpr size_t kLocatorSize = 20;
  const size_t tail = file.size() - std::min(file.size(), kLongestTail);
  const size_t found = file.view().substr(tail).rfind("PK\5\6");
  if (found == std::string_view::npos) fail("the zip archive is cut short");
  const size_t end = tail + found;
  if (end >= kLocatorSize && file.view().substr(end - kLocatorSize).starts_with("PK\6\7")) {
    Cursor record(file, Cursor(file, end - kLocatorSize + 8).number(8));
    const uint64_t count = record.expect("PK\6\6").skip(28).number(8);
    return {count, record.skip(8).number(8)};
  }
  return {Cursor(file, end + 10).number(2), Cursor(file, end + 16).number(4)};
}

void read_zip64_fields(Cursor extras, ZipArchive::Member& member) {
  while (extras.left() >= 4) {
    const uint64_t kind = extras.number(2);
    Cursor fields(extras.take(extras.number(2)));
    for (uint64_t* field : {&member.size, &member.stored_size, &member.header}) {
      if (kind == 1 && *field == kSeeZip64) *field = fields.number(8);
    }
  }
}

}  // namespace

// Weights shrink to a few tenths at best, and a run of zeros to a thousandth.
InflationBudget::InflationBudget(uint64_t file_size)
    : limit_(std::clamp(100 * file_size, uint64_t{16} << 20, uint64_t{1} << 30)) {}

void InflationBudget::charge(uint64_t bytes, std::string_view advice) {
  if (bytes > limit_ - spent_)
    fail("it inflates to more than {}, the limit for a file of its size; {}", human_size(limit_), advice);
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

ZipArchive::ZipArchive(Bytes file) : file_(std::move(file)), budget_(file_.size()) {
  const auto [count, start] = find_directory(file_);
  Cursor entry(file_, start);
  for (uint64_t i = 0; i < count; ++i) {
    Member member{};
    member.flags = entry.expect("PK\1\2").skip(4).number(2);
    member.method = entry.number(2);
    member.checksum = entry.skip(4).number(4);
    member.stored_size = entry.number(4);
    member.size = entry.number(4);
    const uint64_t name_size = entry.number(2);
    const uint64_t extras_size = entry.number(2);
    const uint64_t comment_size = entry.number(2);
    member.header = entry.skip(8).number(4);
    std::string name(entry.take(name_size).view());
    std::replace(name.begin(), name.end(), '\\', '/');
    read_zip64_fields(Cursor(entry.take(extras_size)), member);
    entry.skip(comment_size);
    members_[name] = member;
  }
}

Bytes ZipArchive::read(const std::string& name) {
  const Member& member = members_.at(name);
  if ((member.flags & 1) != 0) fail("its member {} is encrypted", quote(name));
  Cursor header(file_, member.header);
  const uint64_t name_size = header.expect("PK\3\4").skip(22).number(2);
  const uint64_t extras_size = header.number(2);
  Bytes data = header.skip(name_size + extras_size).take(member.stored_size);
  if (member.method == 0) return data;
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
  if (sum != members_.at(name).checksum) fail("its member {} is corrupt: the checksum differs", quote(name));
}

}  // namespace tensorferry::keras
