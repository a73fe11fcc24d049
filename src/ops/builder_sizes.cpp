// Turns symbolic sizes into nodes, and run-time integers into symbols.
#include "ops/builder_scope.h"
#include "ops/infer.h"

namespace tensorferry {

/// Each size is read from the earliest value that has it, usually an input of the model, so that all the shape
/// arithmetic of a network shares a few nodes and keeps no inner tensor alive.
class Builder::SizeComputer {
 public:
  explicit SizeComputer(Builder& b) : b_(b), was_computing_(std::exchange(b.computing_sizes_, true)) {}
  SizeComputer(const SizeComputer&) = delete;
  SizeComputer& operator=(const SizeComputer&) = delete;
  ~SizeComputer() { b_.computing_sizes_ = was_computing_; }

  static std::optional<SizeSource> source_of(const Builder& b, const Dim& dim) {
    for (const auto& scope : b.scopes_) {
      const auto entry = scope->size_sources.find(dim);
      if (entry == scope->size_sources.end()) continue;
      for (const SizeSource& source : entry->second) {
        if (source.value.graph()) return source;
      }
    }
    return std::nullopt;
  }

  static bool can_compute(const Builder& b, const Dim& dim) {
    if (dim.is_unknown()) return false;
    if (dim.is_static() || source_of(b, dim)) return true;
    for (const Term& term : dim.terms()) {
      for (const auto& atom : term.factors) {
        if (!source_of(b, as_dim(atom)) && (atom->operands.empty() || !b.can_compute(atom->operands))) return false;
      }
    }
    return true;
  }

  Value vector(const Dims& elements) {
    Values pieces;
    for (size_t first = 0, last = 0; first < elements.size(); first = last) {
      last = first + 1;
      if (const auto source = source_of(b_, elements[first])) {
        const Dims rest = sublist(source->all(), source->index);
        while (last < elements.size() && last - first < rest.size() && elements[last] == rest[last - first]) ++last;
        pieces.push_back(read(*source, static_cast<int64_t>(last - first)));
      } else if (elements[first].is_static()) {
        while (last < elements.size() && elements[last].is_static()) ++last;
        pieces.push_back(b_.ints(*static_values(sublist(elements, first, last))));
      } else {
        pieces.push_back(polynomial(elements[first]));
      }
    }
    return b_.concat(pieces, 0);
  }

  Value scalar(const Dim& element) {
    const auto source = source_of(b_, element);
    if (!source) return b_.squeeze(vector({element}), {0});
    if (source->all().size() == 1 && source->elements) return b_.squeeze(source->value, {0});
    return b_.gather(source->elements ? source->value : b_.shape_of(source->value), source->index);
  }

 private:
  static Dim as_dim(const std::shared_ptr<const Atom>& atom) { return Dim::sum(0, {Term{1, {atom}}}); }

  Value read(const SizeSource& source, int64_t count) {
    const int64_t end = source.index + count;
    if (source.elements) return b_.slice_axis(source.value, 0, source.index, end);
    Attributes range;
    if (source.index > 0) range.set("start", source.index);
    if (end < source.value.rank()) range.set("end", end);
    return b_.op(Op::kShape, {source.value}, range);
  }

  Value polynomial(const Dim& dim) {
    Value sum;
    for (const Term& term : dim.terms()) {
      Value product;
      for (const auto& factor : term.factors) product = product ? b_.mul(product, atom(factor)) : atom(factor);
      if (sum && term.coefficient < 0) {
        sum = b_.sub(sum, b_.mul(product, -term.coefficient));
      } else {
        product = b_.mul(product, term.coefficient);
        sum = sum ? b_.add(sum, product) : product;
      }
    }
    return b_.add(sum, dim.constant());
  }

  Value atom(const std::shared_ptr<const Atom>& atom) {
    if (const auto source = source_of(b_, as_dim(atom))) return read(*source, 1);
    Value x = vector({atom->operands[0]});
    for (const Dim& operand : sublist(atom->operands, 1)) {
      const Value y = vector({operand});
      if (atom->kind == Atom::Kind::kFloorDiv) {
        x = b_.div(atom->nonnegative ? x : b_.sub(x, b_.mod(x, y)), y);
      } else if (atom->kind == Atom::Kind::kBroadcast) {
        x = b_.where(b_.equal(x, 1), y, x);
      } else {
        x = atom->kind == Atom::Kind::kMin ? b_.min(x, y) : b_.max(x, y);
      }
    }
    if (as_dim(atom).is_global() && !x.constant()) x.set_elements({as_dim(atom)});
    return x;
  }

  Builder& b_;
  bool was_computing_;
};

bool Builder::can_compute(const Dims& elements) const {
  return std::all_of(elements.begin(), elements.end(),
                     [&](const Dim& dim) { return SizeComputer::can_compute(*this, dim); });
}

Value Builder::from_elements(const Dims& elements, const Type& type) {
  if (const auto values = static_values(elements)) {
    return constant(Tensor::from_ints(type.dtype, *static_values(*type.shape), *values));
  }
  if (!can_compute(elements))
    throw Unknowable(fmt::format("it needs the sizes {}, which cannot be computed", to_string(elements)));
  SizeComputer computer(*this);
  if (type.shape->empty()) return cast(computer.scalar(elements[0]), type.dtype);
  return cast(reshape(computer.vector(elements), *type.shape), type.dtype);
}

Value Builder::dims(const Dims& elements) {
  return from_elements(elements, Type::tensor(DType::kI64, Dims{std::ssize(elements)}));
}

Value Builder::dim(const Dim& element) { return from_elements({element}, Type::of_rank(DType::kI64, 0)); }

Dims Builder::integers(Value x) { return symbols_for(x, false); }
Dims Builder::sizes(Value x) { return symbols_for(x, true); }

Dims Builder::symbols_for(Value x, bool nonnegative) {
  if (const auto values = x.constant_ints()) return to_dims(*values);
  if (!is_integer(x.dtype())) refuse("it needs integers, and has {}", to_string(x.type()));
  const Dim count = product(x.shape());
  auto elements = vector_elements(x);
  if (!elements)
    throw Unknowable(fmt::format("it needs a short list of integers of known length, and has {}", to_string(x.type())));
  if (can_compute(*elements)) return *elements;

  Scope& scope = *scopes_.back();
  const Value flat = reshape(as_index(x), {count});
  const auto [entry, added] = scope.symbols[nonnegative].try_emplace(flat);
  if (!added) return entry->second;
  Ints symbolic;
  for (int64_t i = 0; i < count.value(); ++i) {
    if (can_compute({(*elements)[i]})) continue;
    (*elements)[i] = nonnegative ? Dim::fresh() : Dim::fresh_signed();
    symbolic.push_back(i);
  }
  const auto all = std::make_shared<const Dims>(*elements);
  for (const int64_t i : symbolic) scope.size_sources[(*all)[i]].push_back({flat, i, all});
  return entry->second = *elements;
}

}  // namespace tensorferry
