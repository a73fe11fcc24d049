#include <unordered_map>

#include "ir/canonical_order.h"
#include "ir/text_form.h"

namespace tensorferry {
namespace {

std::string show(int64_t value) { return std::to_string(value); }
std::string show(const Tensor& value) { return to_string(value); }
std::string show(const Type& value) { return to_string(value); }

std::string show(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::string show(const std::string& value) {
  std::string escaped;
  for (const char c : value) escaped += c == '"' ? "\\x22" : c == '\\' ? "\\x5c" : std::string(1, c);
  return '"' + printable(escaped) + '"';
}

template <typename T>
std::string show_items(const std::vector<T>& values) {
  Strings parts;
  for (const T& value : values) parts.push_back(show(value));
  return join(parts, ", ");
}

template <typename T>
std::string show(const std::vector<T>& values) {
  return "[" + show_items(values) + "]";
}

class Printer {
 public:
  std::string print(const Model& model) {
    print_graph("graph", model.main(), "");
    return out_ + "\n";
  }

 private:
  std::string name(Value value) {
    if (!value) return "_";
    if (value.constant()) {
      const std::string text = to_string(*value.constant());
      if (!text.ends_with("{...}")) return text;
      return fmt::format("{}#{}", text, elided_.try_emplace(value, elided_.size()).first->second);
    }
    return fmt::format("%{}", numbers_.try_emplace(value, numbers_.size()).first->second);
  }

  std::string names(const Values& values) {
    Strings parts;
    for (const Value value : values) parts.push_back(name(value));
    return join(parts, ", ");
  }

  void print_graph(std::string_view keyword, const Graph& graph, const std::string& indent) {
    Strings arguments;
    for (const Value value : graph.arguments()) arguments.push_back(name(value) + ": " + to_string(value.type()));
    out_ += fmt::format("{}({}) {{\n", keyword, join(arguments, ", "));
    for (const Node* node : canonical_order(graph)) print_node(*node, indent + "  ");
    out_ += fmt::format("{}  return {}\n{}}}", indent, names(graph.results()), indent);
  }

  void print_node(const Node& node, const std::string& indent) {
    out_ += indent + names(node.outputs()) + (node.outputs().empty() ? "" : " = ");
    out_ += fmt::format("{}({})", printable(node.op.name()), names(node.inputs()));
    Strings attributes;
    for (const auto& [key, value] : node.attrs) attributes.push_back(printable(key) + "=" + to_string(value));
    if (!attributes.empty()) out_ += " {" + join(attributes, ", ") + "}";
    if (!node.outputs().empty()) out_ += " : " + show_items(types_of(node.outputs()));
    for (const Graph* region : node.regions()) print_graph(" region", *region, indent);
    if (node.origin) out_ += "  # " + printable(node.origin->name);
    out_ += "\n";
  }

  std::string out_;
  std::unordered_map<Value, size_t, ValueHash> numbers_, elided_;
};

// Sizes without a name are numbered as they are made, in the whole process.
std::string with_sizes_renumbered(const std::string& text) {
  std::string result;
  std::unordered_map<std::string, size_t> numbers;
  for (size_t i = 0; i < text.size(); ++i) {
    result += text[i];
    const bool starts_size = text[i] == '$' && i > 0 && contains(std::string_view("[,(*+-"), text[i - 1]);
    const size_t digits = starts_size ? text.find_first_not_of("0123456789", i + 1) - i - 1 : 0;
    if (digits > 0)
      result += std::to_string(numbers.try_emplace(text.substr(i + 1, digits), numbers.size()).first->second);
    i += digits;
  }
  return result;
}

std::string show_elements(const Tensor& tensor) {
  constexpr int64_t kMostShown = 64;
  if (tensor.is_splat()) return show_elements(tensor.element(0));
  if (tensor.count() > kMostShown) return "...";
  if (tensor.dtype() == DType::kString) return show_items(tensor.strings());
  if (!is_computable(tensor.dtype())) return "...";
  return is_float(tensor.dtype()) ? show_items(tensor.floats()) : show_items(tensor.ints());
}

}  // namespace

std::string to_string(const Model& model) { return with_sizes_renumbered(Printer().print(model)); }
std::string to_string(const Tensor& tensor) { return to_string(tensor.type()) + "{" + show_elements(tensor) + "}"; }

std::string to_string(const Attribute& attribute) {
  return std::visit([](const auto& value) { return show(value); }, attribute.variant());
}

}  // namespace tensorferry
