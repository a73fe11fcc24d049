// MLIR's bytecode container. It knows no dialect, and leaves attributes and types encoded.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "support/bytes.h"
#include "support/error.h"

namespace tensorferry::hlo {

/// Reads the primitive encodings, and fails at the end of its bytes.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}
  bool at_end() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t length);
  uint8_t byte() { return take(1)[0]; }
  uint64_t varint();
  int64_t signed_varint();
  /// A number and the flag in its lowest bit.
  std::pair<uint64_t, bool> flagged();
  /// The length of a list whose items take at least a byte each.
  size_t count();

 private:
  std::string_view rest_;
};

template <typename T>
const T& entry_at(const std::vector<T>& table, uint64_t index) {
  if (index >= table.size()) fail("its StableHLO is corrupt: it refers to entry {} of {}", index, table.size());
  return table[index];
}

/// Values are numbered across the whole module.
using ValueId = size_t;

struct Operation;

/// A region. Those of StableHLO have one block.
struct Block {
  std::vector<ValueId> arguments;
  std::vector<Operation> operations;
};

struct Operation {
  std::string_view dialect, name;
  uint64_t location = 0;
  std::optional<uint64_t> dictionary, properties;
  std::vector<ValueId> operands, results;
  std::vector<Block> regions;
};

struct Bytecode {
  /// An attribute or a type.
  struct Entry {
    /// Empty if the entry is stored as text.
    std::string_view dialect;
    std::string_view bytes;
  };
  struct ValueInfo {
    uint64_t type;
    std::optional<uint64_t> location;
  };

  /// Keeps all the views alive.
  Bytes file;
  std::vector<std::string_view> strings, properties;
  std::vector<Entry> attributes, types;
  std::vector<ValueInfo> values;
  Block top;
};

bool is_bytecode(std::string_view content);
Bytecode parse_bytecode(const Bytes& file);

}  // namespace tensorferry::hlo
