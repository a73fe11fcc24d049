#include "frontends/stablehlo/bytecode.h"

#include <array>
#include <bit>

#include "support/limits.h"
#include "support/text.h"

namespace tensorferry::hlo {
namespace {

constexpr std::string_view kMagic = "ML\xEFR";

// The versions of the container that brought each feature.
constexpr uint64_t kDialectVersions = 1;
constexpr uint64_t kNestedSections = 2;
constexpr uint64_t kUseLists = 3;
constexpr uint64_t kOptionalLocations = 4;
constexpr uint64_t kNativeProperties = 5;
constexpr uint64_t kNewestVersion = 6;

enum Section : uint8_t { kStrings, kDialects, kEntryData, kEntrySizes, kOperations, kProperties = 8, kSectionCount };

enum OperationPart : uint8_t {
  kHasDictionary = 0x01,
  kHasResults = 0x02,
  kHasOperands = 0x04,
  kHasSuccessors = 0x08,
  kHasRegions = 0x10,
  kHasUseLists = 0x20,
  kHasProperties = 0x40,
};

[[noreturn]] void corrupt(std::string_view what) { fail("its StableHLO is corrupt: {}", what); }

class Parser {
 public:
  explicit Parser(const Bytes& file) { code_.file = file; }

  Bytecode parse() && {
    Cursor in(code_.file.view());
    read_header(in);
    std::array<std::string_view, kSectionCount> sections;
    while (!in.at_end()) {
      const auto [id, bytes] = read_section(in);
      if (id < kSectionCount) sections[id] = bytes;
    }
    read_strings(Cursor(sections[kStrings]));
    read_dialects(Cursor(sections[kDialects]));
    read_entries(Cursor(sections[kEntrySizes]), Cursor(sections[kEntryData]));
    if (!sections[kProperties].empty()) read_properties(Cursor(sections[kProperties]));
    Cursor operations(sections[kOperations]);
    Scope scope;
    code_.top = read_block(operations, scope, 0, 0);
    return std::move(code_);
  }

 private:
  /// The values that the file's own numbers stand for, which restart in an isolated operation.
  using Scope = std::vector<std::optional<ValueId>>;

  void read_header(Cursor& in) {
    if (!is_bytecode(in.rest())) fail("its StableHLO is not MLIR bytecode");
    in.take(kMagic.size());
    version_ = in.varint();
    const std::string_view producer = in.take(in.rest().find('\0'));
    in.byte();
    if (version_ > kNewestVersion) {
      fail("{} wrote version {} of MLIR bytecode, and the newest known is {}", quote(producer), version_,
           kNewestVersion);
    }
  }

  std::pair<uint8_t, std::string_view> read_section(Cursor& in) const {
    constexpr uint8_t kAligned = 0x80;
    const uint8_t id = in.byte();
    const uint64_t length = in.varint();
    if (id & kAligned) {
      const uint64_t alignment = in.varint();
      if (!std::has_single_bit(alignment)) corrupt("an alignment is no power of two");
      in.take(static_cast<uint64_t>(code_.file.data() - in.rest().data()) % alignment);
    }
    return {id & ~kAligned, in.take(length)};
  }

  void read_strings(Cursor in) {
    std::vector<uint64_t> lengths(in.count());
    for (auto length = lengths.rbegin(); length != lengths.rend(); ++length) *length = in.varint();
    for (const uint64_t length : lengths) code_.strings.push_back(in.take(length).substr(0, length - 1));
  }

  std::string_view read_name(Cursor& in, bool has_flag) const {
    return entry_at(code_.strings, has_flag ? in.flagged().first : in.varint());
  }

  void read_dialects(Cursor in) {
    for (size_t left = in.count(); left > 0; --left) {
      const auto [name, has_version] = version_ >= kDialectVersions ? in.flagged() : std::pair(in.varint(), false);
      dialects_.push_back(entry_at(code_.strings, name));
      if (has_version) read_section(in);
    }
    if (version_ >= kOptionalLocations) in.varint();
    while (!in.at_end()) {
      const std::string_view dialect = entry_at(dialects_, in.varint());
      for (size_t left = in.count(); left > 0; --left) {
        operation_names_.emplace_back(dialect, read_name(in, version_ >= kNativeProperties));
      }
    }
  }

  void read_entries(Cursor sizes, Cursor data) {
    const size_t attribute_count = sizes.count();
    sizes.count();
    while (!sizes.at_end()) {
      const std::string_view dialect = entry_at(dialects_, sizes.varint());
      for (size_t left = sizes.count(); left > 0; --left) {
        const auto [size, is_binary] = sizes.flagged();
        auto& table = code_.attributes.size() < attribute_count ? code_.attributes : code_.types;
        table.push_back({is_binary ? dialect : "", data.take(size)});
      }
    }
  }

  void read_properties(Cursor in) {
    for (size_t left = in.count(); left > 0; --left) code_.properties.push_back(in.take(in.varint()));
  }

  static void skip_use_lists(Cursor& in, size_t values) {
    for (size_t lists = values > 1 ? in.count() : 1; lists > 0; --lists) {
      if (values > 1) in.varint();
      for (uint64_t left = in.flagged().first; left > 0; --left) in.varint();
    }
  }

  ValueId new_value(uint64_t type, std::optional<uint64_t> location = std::nullopt) {
    code_.values.push_back({type, location});
    return code_.values.size() - 1;
  }

  static void define(const std::vector<ValueId>& values, Scope& scope, size_t& next) {
    if (values.size() > scope.size() - next) corrupt("a region has more values than it declares");
    for (const ValueId value : values) scope[next++] = value;
  }

  std::vector<ValueId> read_arguments(Cursor& in) {
    std::vector<ValueId> arguments(in.count());
    for (ValueId& argument : arguments) {
      const auto [type, has_location] = version_ >= kOptionalLocations ? in.flagged() : std::pair(in.varint(), true);
      argument = new_value(type, has_location ? std::optional(in.varint()) : std::nullopt);
    }
    if (version_ >= kUseLists && in.byte() != 0) skip_use_lists(in, arguments.size());
    return arguments;
  }

  Block read_block(Cursor& in, Scope& scope, size_t next, int depth) {
    Block block;
    const auto [operations, has_arguments] = in.flagged();
    if (has_arguments) block.arguments = read_arguments(in);
    define(block.arguments, scope, next);
    for (uint64_t i = 0; i < operations; ++i) {
      block.operations.push_back(read_operation(in, scope, depth));
      define(block.operations.back().results, scope, next);
    }
    return block;
  }

  // A region reserves the numbers of all its values on entry, and frees them for its siblings.
  Block read_region(Cursor& in, Scope& scope, int depth) {
    if (depth > limits::kNesting)
      throw LimitExceeded(fmt::format("its regions nest deeper than the limit of {}", limits::kNesting));
    const uint64_t blocks = in.varint();
    if (blocks == 0) return {};
    if (blocks > 1) corrupt("a region has several blocks");
    const size_t first = scope.size();
    const size_t values = in.count();
    if (values > limits::kNodes - first)
      throw LimitExceeded(fmt::format("it has more values than the limit of {}", limits::kNodes));
    scope.resize(first + values);
    Block block = read_block(in, scope, first, depth);
    if (values > 0 && !scope.back()) corrupt("a region has fewer values than it declares");
    scope.resize(first);
    return block;
  }

  std::vector<Block> read_regions(Cursor& in, Scope& outer, int depth) {
    const auto [count, isolated] = in.flagged();
    Cursor nested(isolated && version_ >= kNestedSections ? read_section(in).second : "");
    Scope own;
    std::vector<Block> regions;
    for (uint64_t i = 0; i < count; ++i) {
      regions.push_back(
          read_region(isolated && version_ >= kNestedSections ? nested : in, isolated ? own : outer, depth));
    }
    return regions;
  }

  Operation read_operation(Cursor& in, Scope& scope, int depth) {
    if (++operation_count_ > limits::kNodes)
      throw LimitExceeded(fmt::format("it has more operators than the limit of {}", limits::kNodes));
    Operation op;
    std::tie(op.dialect, op.name) = entry_at(operation_names_, in.varint());
    const uint8_t parts = in.byte();
    op.location = in.varint();
    if (parts & kHasDictionary) op.dictionary = in.varint();
    if (parts & kHasProperties) op.properties = in.varint();
    for (size_t left = parts & kHasResults ? in.count() : 0; left > 0; --left)
      op.results.push_back(new_value(in.varint()));
    for (size_t left = parts & kHasOperands ? in.count() : 0; left > 0; --left) {
      const std::optional<ValueId> operand = entry_at(scope, in.varint());
      if (!operand) corrupt("a value is used before it is defined");
      op.operands.push_back(*operand);
    }
    if (parts & kHasSuccessors) corrupt("an operator jumps to another block");
    if (parts & kHasUseLists) skip_use_lists(in, op.results.size());
    if (parts & kHasRegions) op.regions = read_regions(in, scope, depth + 1);
    return op;
  }

  Bytecode code_;
  uint64_t version_ = 0;
  int64_t operation_count_ = 0;
  std::vector<std::string_view> dialects_;
  std::vector<std::pair<std::string_view, std::string_view>> operation_names_;
};

}  // namespace

std::string_view Cursor::take(uint64_t length) {
  if (length > rest_.size()) fail("its StableHLO is truncated or corrupt");
  const std::string_view taken = rest_.substr(0, length);
  rest_.remove_prefix(length);
  return taken;
}

// The trailing zeros of the first byte count the bytes that follow.
uint64_t Cursor::varint() {
  const uint8_t first = byte();
  const int extra = std::countr_zero(first);
  uint64_t high = 0;
  std::memcpy(&high, take(extra).data(), extra);
  return first == 0 ? high : (high << 8 | first) >> (extra + 1);
}

int64_t Cursor::signed_varint() {
  const auto [magnitude, negative] = flagged();
  return static_cast<int64_t>(negative ? ~magnitude : magnitude);
}

std::pair<uint64_t, bool> Cursor::flagged() {
  const uint64_t bits = varint();
  return {bits >> 1, (bits & 1) != 0};
}

size_t Cursor::count() {
  const uint64_t items = varint();
  if (items > rest_.size()) corrupt("a list is longer than the file");
  return items;
}

bool is_bytecode(std::string_view content) { return content.starts_with(kMagic); }

Bytecode parse_bytecode(const Bytes& file) { return Parser(file).parse(); }

}  // namespace tensorferry::hlo
