#include "frontends/stablehlo/exported.h"

#include <charconv>

#include "containers/flat_table.h"
#include "frontends/stablehlo/bytecode.h"
#include "support/limits.h"

namespace tensorferry::hlo {
namespace {

enum ExportedSlot : uint8_t {
  kInputs = 3,
  kPlatforms = 9,
  kArtifact = 13,
  kCallingConvention = 14,
  kUsedInputs = 15,
  kDistinctTypes = 19,
  kInputTypeIndices = 22,
};
enum TypeSlot : uint8_t { kShape = 1, kElementType = 2 };

Strings short_texts(const FlatTable& table, int slot) {
  constexpr size_t kLongestText = 256;
  if (table.count(slot) > limits::kRank) fail("it has a list of over {} sizes or platforms", limits::kRank);
  Strings texts;
  for (int64_t i = 0; i < table.count(slot); ++i) {
    const std::string_view text = table.text_item(slot, i).view();
    if (text.size() > kLongestText) fail("it has a size or platform of over {} characters", kLongestText);
    texts.emplace_back(text);
  }
  return texts;
}

// A size is a number, a variable, or an expression such as "2*b", which serves as a name too.
Dim size_from(const std::string& text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  return error == std::errc() && end == text.data() + text.size() && size >= 0 ? Dim(size) : Dim::named(text);
}

Type type_from(const FlatTable& table) {
  using enum DType;
  constexpr DType kTypes[] = {kBool, kI8,        kI16,      kI32,        kI64,    kU8,        kU16,  kU32,
                              kU64,  kF16,       kF32,      kF64,        kC64,    kC128,      kBF16, kI4,
                              kU4,   kUndefined, kF8E4M3FN, kF8E4M3FNUZ, kF8E5M2, kF8E5M2FNUZ};
  // Typed random keys are vectors of uint32: two for threefry, and four for the other two kinds.
  constexpr uint8_t kThreefryKey = 27;
  constexpr uint8_t kLastKey = 29;
  Dims dims;
  for (const std::string& size : short_texts(table, kShape)) dims.push_back(size_from(size));
  const auto code = table.scalar<uint8_t>(kElementType);
  if (code < kThreefryKey || code > kLastKey)
    return Type::tensor(code < std::size(kTypes) ? kTypes[code] : kUndefined, dims);
  dims.emplace_back(code == kThreefryKey ? 2 : 4);
  return Type::tensor(kU32, dims);
}

// Newer files list each distinct type once.
Types input_types(const FlatTable& root) {
  const Ints indices = root.vector(kInputTypeIndices, DType::kU32).ints();
  const int64_t count = indices.empty() ? root.count(kInputs) : std::ssize(indices);
  if (count > limits::kOutputsOfOneNode) fail("it has over {} inputs", limits::kOutputsOfOneNode);
  Types types;
  for (int64_t i = 0; i < count; ++i) {
    types.push_back(
        type_from(indices.empty() ? root.item(kInputs, i, "input") : root.item(kDistinctTypes, indices[i], "type")));
  }
  return types;
}

}  // namespace

bool is_exported(const Bytes& content) {
  try {
    return is_bytecode(FlatTable::root(content).bytes(kArtifact).view());
  } catch (const Error&) {
    return false;
  }
}

Exported parse_exported(const Bytes& content) {
  const FlatTable root = FlatTable::root(content);
  check_calling_convention(root.scalar<uint16_t>(kCallingConvention));
  return {root.bytes(kArtifact), short_texts(root, kPlatforms), input_types(root),
          root.vector(kUsedInputs, DType::kU16).ints()};
}

void check_calling_convention(int64_t version) {
  constexpr int64_t kNewest = 10;
  if (version > kNewest) refuse("its calling convention has version {}, and the newest known is {}", version, kNewest);
}

}  // namespace tensorferry::hlo
