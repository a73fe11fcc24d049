#include "containers/hdf5.h"

#include "ir/axes.h"
#include "support/limits.h"

namespace tensorferry::keras::hdf5 {
namespace {

enum MessageType : uint8_t {
  kDataspace = 1,
  kLinkInfo = 2,
  kDatatype = 3,
  kLink = 6,
  kExternalFiles = 7,
  kLayout = 8,
  kFilters = 11,
  kAttribute = 12,
  kSymbolTable = 17,
  kAttributeInfo = 21,
};
enum TypeClass : uint8_t { kInteger = 0, kFloat = 1, kString = 3, kOpaque = 5, kEnum = 8, kVariable = 9 };

std::string until_nul(std::string_view text) { return std::string(text.substr(0, text.find('\0'))); }

Ints read_shape(Cursor space) {
  const uint64_t version = space.number(1);
  const uint64_t rank = space.number(1);
  const bool is_null = space.skip(1).number(1) == 2 && version > 1;
  if (rank > limits::kRank) fail("it has a dataset of rank {}", rank);
  space.skip(version == 1 ? 4 : 0);
  Ints dims;
  for (uint64_t i = 0; i < rank; ++i) dims.push_back(static_cast<int64_t>(space.number(8)));
  return is_null ? Ints{0} : dims;
}

struct Datatype {
  explicit Datatype(Cursor message) : kind(message.number(1) & 15), bits(message.number(3)), size(message.number(4)) {}

  DType dtype() const {
    if (kind == kEnum && size == 1) return DType::kBool;
    const bool is_little_endian = (bits & 1) == 0;
    const char* family = kind == kFloat ? "f" : (bits & 8) != 0 ? "i" : "u";
    const auto found = dtype_from_short_name(fmt::format("{}{}", family, 8 * size));
    if (kind > kFloat || !is_little_endian || !found) fail("it has a weight that is not of little-endian numbers");
    return *found;
  }

  uint64_t kind, bits, size;
};

Strings read_strings(Storage& file, const Datatype& type, int64_t count, Cursor data) {
  if (count > 0 && ((type.kind != kString && type.kind != kVariable) || type.size == 0))
    fail("it has an attribute that should be text and is not");
  Strings strings;
  for (int64_t i = 0; i < count; ++i) {
    Bytes text = data.take(type.size);
    if (type.kind == kVariable) {
      const auto length = text.load<uint32_t>(0);
      text = length == 0 ? Bytes()
                         : global_heap_object(file, text.load<uint64_t>(4), text.load<uint32_t>(12)).slice(0, length);
    }
    file.charge(text.size() + sizeof(std::string));
    strings.push_back(until_nul(text.view()));
  }
  return strings;
}

// The objects that a link info or attribute info message keeps outside the header.
std::vector<Bytes> dense_storage(Storage& file, const Bytes* info, uint64_t counter_size, uint64_t id_offset) {
  if (!info) return {};
  Cursor fields(*info, 1);
  const uint64_t heap = fields.skip((fields.number(1) & 1) * counter_size).number(8);
  return dense_objects(file, heap, fields.number(8), id_offset);
}

}  // namespace

bool has_signature(const Bytes& file) { return file.view().starts_with("\x89HDF\r\n\x1a\n"); }

Object Object::root(const Bytes& file) {
  if (!has_signature(file)) fail("its weights are not an HDF5 file");
  const auto version = Cursor(file, 8).number(1);
  if (version > 3) fail("it is of HDF5 version {}, which is too new", version);
  if (Cursor(file, version < 2 ? 13 : 9).number(2) != 0x0808) fail("its HDF5 addresses do not have 8 bytes");
  return {std::make_shared<Storage>(file), Cursor(file, version < 2 ? 64 + 4 * version : 36).number(8)};
}

Object::Object(std::shared_ptr<Storage> file, uint64_t address)
    : file_(std::move(file)), messages_(object_messages(*file_, address)) {
  for (const Message& entry : messages_) {
    if (entry.type == kSymbolTable) add_symbols(entry.data);
    if (entry.type == kLink) add_link(Cursor(entry.data));
  }
  for (const Bytes& link : dense_storage(*file_, message(kLinkInfo), 8, 4)) add_link(Cursor(link));
}

void Object::add_symbols(const Bytes& table) {
  Cursor heap = file_->at(table.load<uint64_t>(8));
  const uint64_t size = heap.expect("HEAP").skip(4).number(8);
  const Bytes names = file_->at(heap.skip(8).number(8)).take(size);
  for (const auto& leaf : tree_leaves(*file_, table.load<uint64_t>(0), 8)) {
    Cursor node = file_->at(leaf.second);
    for (uint64_t count = node.expect("SNOD").skip(2).number(2); count > 0; --count) {
      const std::string name = until_nul(Cursor(names, node.number(8)).rest().view());
      const uint64_t address = node.number(8);
      node.skip(24);
      file_->charge(name.size() + sizeof(std::string));
      if (address != kNoAddress) links_[name] = address;
    }
  }
}

void Object::add_link(Cursor link) {
  const uint64_t flags = link.skip(1).number(1);
  if ((flags & 8) != 0 && link.number(1) != 0) return;
  link.skip(((flags & 4) != 0 ? 8 : 0) + ((flags & 16) != 0 ? 1 : 0));
  const std::string name(link.take(link.number(uint64_t{1} << (flags & 3))).view());
  file_->charge(name.size());
  links_[name] = link.number(8);
}

const Bytes* Object::message(uint64_t type) const {
  for (const Message& entry : messages_) {
    if (entry.type != type) continue;
    if (entry.is_shared) fail("it has shared HDF5 messages, which are not supported");
    return &entry.data;
  }
  return nullptr;
}

const Bytes& Object::required_message(uint64_t type) const {
  if (!message(type)) fail("it is corrupt: a weight is not a dataset");
  return *message(type);
}

bool Object::is_dataset() const { return message(kLayout) != nullptr; }

std::optional<Object> Object::find(std::string_view path) const {
  std::optional<Object> found;
  for (const std::string& name : split(path, '/')) {
    if (name.empty()) continue;
    const auto& links = found ? found->links_ : links_;
    const auto link = links.find(name);
    if (link == links.end()) return std::nullopt;
    found = Object(file_, link->second);
  }
  return found;
}

std::optional<Strings> Object::strings(std::string_view name) const {
  std::vector<Bytes> attributes = dense_storage(*file_, message(kAttributeInfo), 2, 0);
  for (const Message& entry : messages_) {
    if (entry.type == kAttribute && !entry.is_shared) attributes.push_back(entry.data);
  }
  for (const Bytes& attribute : attributes) {
    const uint64_t version = attribute.load<uint8_t>(0);
    Cursor fields(attribute, version == 3 ? 9 : 8);
    const auto field = [&](uint64_t size_offset) {
      const uint64_t size = attribute.load<uint16_t>(size_offset);
      return fields.take(version == 1 ? (size + 7) / 8 * 8 : size);
    };
    if (until_nul(field(2).view()) != name) continue;
    const Datatype type{Cursor(field(4))};
    const int64_t count = element_count(read_shape(Cursor(field(6))));
    return read_strings(*file_, type, count, fields);
  }
  return std::nullopt;
}

std::string Object::text(std::string_view name) const { return join(strings(name).value_or(Strings()), ""); }

Tensor Object::dataset() const {
  if (message(kExternalFiles)) fail("it keeps a weight in another file, which is never read");
  const Ints dims = read_shape(Cursor(required_message(kDataspace)));
  const Datatype type{Cursor(required_message(kDatatype))};
  Cursor layout(required_message(kLayout));
  const uint64_t version = layout.number(1);
  const uint64_t kind = layout.number(1);
  if (version < 3 || kind > 2) fail("it has a virtual dataset, or one older than HDF5 1.6.3");
  const DType dtype = type.kind == kOpaque && text("dtype") == "bfloat16" ? DType::kBF16
                      : type.kind == kVariable || type.kind == kString    ? DType::kString
                                                                          : type.dtype();
  if (element_count(dims) == 0) return Tensor::zeros(dtype, dims);
  Bytes data;
  if (kind == 0) data = layout.take(layout.number(2));
  if (kind == 1) data = file_->at(layout.number(8)).take(layout.number(8));
  if (kind == 2) data = read_chunks(*file_, layout, version, message(kFilters), dims, static_cast<int64_t>(type.size));
  if (dtype != DType::kString) return Tensor::from_bytes(dtype, dims, data);
  return Tensor::from_strings(dims, read_strings(*file_, type, element_count(dims), Cursor(data)));
}

}  // namespace tensorferry::keras::hdf5
