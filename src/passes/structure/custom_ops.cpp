#include "passes/structure/custom_ops.h"

#include <charconv>
#include <set>

#include "ops/schema.h"

namespace tensorferry {
namespace {

// The one that runtimes' custom kernels for converted TensorFlow operators are commonly registered in.
constexpr std::string_view kDefaultDomain = "ai.onnx.converters.tensorflow";

// "NAME:REST", where the rest may be left out.
std::pair<std::string, std::string> split_at_colon(const std::string& text) {
  const size_t colon = std::min(text.find(':'), text.size());
  return {text.substr(0, colon), text.substr(std::min(colon + 1, text.size()))};
}

void check_domain(const std::string& domain, const std::vector<Dialect>& dialects) {
  const std::string prefix = domain + ".";
  const auto is_taken = [&](const Dialect& dialect) { return prefix.starts_with(dialect.prefix); };
  if (domain.empty() || domain == "ai.onnx" || domain == "ai.onnx.ml" || prefix.starts_with("core.") ||
      std::any_of(dialects.begin(), dialects.end(), is_taken)) {
    fail("{} cannot be the domain of a custom operator", quote(domain));
  }
}

void read_versions(ModelInfo& info, const Options& options, const std::vector<Dialect>& dialects) {
  for (const std::string& entry : options.extra_opset) {
    const auto [domain, text] = split_at_colon(entry);
    int version = 0;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), version).ptr;
    if (version < 1 || end != text.data() + text.size())
      fail("--extra_opset takes DOMAIN:VERSION, not {}", quote(entry));
    check_domain(domain, dialects);
    info.domain_versions[domain] = version;
  }
}

// A file does not say what an operator yields that its framework does not define.
DType guess_output_type(const Node& node) {
  for (const std::string_view name : {"Tout", "out_type", "dtype", "T"}) {
    const Attribute* attribute = node.attrs.find(name);
    if (attribute && std::holds_alternative<int64_t>(attribute->variant())) return node.attrs.dtype(name);
  }
  return node.optional_input(0) ? node.input(0).dtype() : DType::kF32;
}

// A shape becomes a list with -1 for unknown sizes. Lists of shapes and the types of operands are left out.
Attributes portable(const Attributes& attrs) {
  Attributes kept;
  for (const auto& [name, value] : attrs) {
    const Type* type = std::get_if<Type>(&value.variant());
    const bool names_operand_type = name.starts_with('T') && std::holds_alternative<int64_t>(value.variant());
    if (name.starts_with('_') || names_operand_type || std::holds_alternative<Types>(value.variant()) ||
        (type && !type->shape))
      continue;
    Ints sizes;
    for (const Dim& size : type ? *type->shape : Dims()) sizes.push_back(size.is_static() ? size.value() : -1);
    kept.set(name, type ? Attribute(sizes) : value);
  }
  return kept;
}

void move_to_domain(Model& model, Node& node, const std::string& name, const std::string& domain) {
  for (const Value output : node.outputs()) {
    if (output.type().is_defined()) continue;
    output.set_type(output.type().with_dtype(guess_output_type(node)));
    model.note(fmt::format("the custom operator {} is taken to yield {}", quote(name), name_of(output.dtype())));
  }
  node.op = model.kept(domain + "." + name);
  node.attrs = portable(node.attrs);
}

}  // namespace

void keep_custom_operators(Model& source, const Options& options, const std::vector<Dialect>& dialects) {
  read_versions(source.info, options, dialects);
  if (options.custom_ops.empty()) return;
  std::map<std::string, std::string> domains;
  for (const std::string& entry : options.custom_ops) {
    const auto [name, domain] = split_at_colon(entry);
    check_domain(domains[name] = domain.empty() ? std::string(kDefaultDomain) : domain, dialects);
  }
  std::set<std::string> present;
  walk(source.main(), [&](Node& node) {
    const auto [dialect, name] = split_domain(node.op);
    if (dialect == "core" || !node.regions().empty()) return;
    present.insert(name);
    if (domains.contains(name)) move_to_domain(source, node, name, domains.at(name));
  });
  for (const auto& [name, domain] : domains) {
    if (present.contains(name)) continue;
    fail("--custom-ops: the outputs depend on no node of the operator {}; {}", quote(name),
         suggest(name, {present.begin(), present.end()}));
  }
}

}  // namespace tensorferry
