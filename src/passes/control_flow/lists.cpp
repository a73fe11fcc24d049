#include "passes/control_flow/lists.h"

#include <numeric>

#include "ops/lists.h"
#include "ops/rebuild.h"

namespace tensorferry {
namespace {

// The lists that flow into one another, and so need one form.
struct Family {
  /// What holds for all items; undefined while there is none.
  Type item;
  int writers = 0;
  bool is_only_stacked = true;
  bool is_indexed = false;
  /// Whether an item can be left unwritten.
  bool has_blanks = false;

  bool has_one_shape() const { return item.shape && !any_unknown(*item.shape); }
  // Stacking demands items of one shape, so that need not be proven unless a second writer may replace them.
  bool fits_tensor() const {
    return writers == 0 || has_one_shape() || (is_only_stacked && writers == 1 && item.shape);
  }
};

class Families {
 public:
  explicit Families(const Model& model) : parents_(model.value_count()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    walk(model.main(), [this](const Node& node) { link(node); });
    walk(model.main(), [this](const Node& node) { describe(node); });
  }

  const Family& of(Value list) { return families_[root(list)]; }

 private:
  size_t root(Value value) {
    size_t id = value.id();
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }

  void unite(Value a, Value b) { parents_[root(a)] = root(b); }

  void link(const Node& node) {
    if (node.op == Op::kListSet || node.op == Op::kListPush || node.op == Op::kListResize)
      unite(node.output(), node.input(0));
    for (const Value output : node.outputs()) {
      const size_t i = output.index();
      if (output.type().is_tensor()) continue;
      if (node.op == Op::kIf) {
        for (const Graph* branch : node.regions()) unite(output, branch->results()[i]);
      } else if (node.op == Op::kLoop) {
        for (const Value other :
             {node.input(i + 2), node.region(0).arguments()[i + 2], node.region(0).results()[i + 1]})
          unite(output, other);
      }
    }
  }

  void describe(const Node& node) {
    if (node.op == Op::kListGet || node.op == Op::kListConcat) families_[root(node.input(0))].is_only_stacked = false;
    if (node.op == Op::kListGet) families_[root(node.input(0))].is_indexed = true;
    if ((node.op == Op::kListNew && node.input(0).uniform() != 0.0) || node.op == Op::kListResize ||
        (node.op == Op::kListSet && node.attrs.flag("grows")))
      families_[root(node.output())].has_blanks = true;
    if (node.op == Op::kListSet || node.op == Op::kListPush) ++families_[root(node.input(0))].writers;
    for (const Value output : node.outputs()) {
      if (output.type().kind != Type::Kind::kSequence || output.type().vacant || !output.type().is_defined()) continue;
      Type& item = families_[root(output)].item;
      item = item.is_defined() ? join(item, *output.type().item) : *output.type().item;
    }
  }

  std::vector<size_t> parents_;
  std::unordered_map<size_t, Family> families_;
};

Value shape_with_rows(Builder& b, Value rows, Value item_shape) {
  return b.concat({b.unsqueeze(rows, {0}), item_shape}, 0);
}
Value item_shape_of(Builder& b, Value rows) { return b.op(Op::kShape, {rows}, {{"start", 1}}); }
Value row_count(Builder& b, Value rows) { return b.gather(b.shape_of(rows), 0); }

// The items of a new list, stacked. A size that nothing has settled yet is `unsettled`.
Value blank_items(Builder& b, const Call& call, const Family& family, int64_t unsettled) {
  const Type& declared = call.attrs.type("item");
  const Type& item = family.item.shape ? family.item : declared;
  Dims dims = item.shape.value_or(Dims());
  const bool declares_rank = declared.shape && declared.shape->size() == dims.size();
  const Dims given = call.optional_input(1) && declares_rank ? b.integers(call.input(1)) : Dims();
  for (size_t i = 0; i < dims.size(); ++i) {
    if (!dims[i].is_global() && declares_rank) dims[i] = (*declared.shape)[i];
    if (dims[i].is_global() && b.can_compute({dims[i]})) continue;
    // A size of -1 at run time is not settled either.
    dims[i] = given.empty() ? Dim(unsettled) : unsettled == 0 ? max(given[i], 0) : max(given[i], -given[i]);
  }
  const DType dtype = family.item.is_defined() ? family.item.dtype
                      : declared.is_defined()  ? declared.dtype
                                               : DType::kF32;
  return b.fill(shape_with_rows(b, call.input(0), b.dims(dims)), b.scalar(0, dtype));
}

// A list as one tensor with a row for each item. Until an item is written, an unsettled size is 1 and broadcasts.
class TensorForm {
 public:
  TensorForm(Builder& b, const Family& family) : b_(b), family_(family) {}

  Value expand(const Call& call) {
    const Value rows = call.input(0);
    if (call.op == Op::kListNew) return blank_items(b_, call, family_, 1);
    if (call.op == Op::kListFromTensor) return rows;
    if (call.op == Op::kListLength) return row_count(b_, rows);
    if (call.op == Op::kListGet) return b_.gather(settled(rows), call.input(1));
    if (call.op == Op::kListPush) return b_.concat({fitted(rows, call.input(1)), b_.unsqueeze(call.input(1), {0})}, 0);
    if (call.op == Op::kListResize)
      return lengthened(b_.op(Op::kSlice, {rows, b_.ints({0}), b_.unsqueeze(call.input(1), {0})}), call.input(1));
    if (call.op == Op::kListSet)
      return set(fitted(rows, call.input(2)), call.input(1), call.input(2), call.attrs.flag("grows"));
    const Value whole = settled(rows);
    if (call.op == Op::kListStack) return whole;
    return b_.reshape(whole, concatenated({whole.dim(0) * whole.dim(1)}, sublist(whole.shape(), 2)));
  }

 private:
  Value fitted(Value rows, Value item) const {
    if (rows.has_rank() && sublist(rows.shape(), 1) == item.shape()) return rows;
    const Value spread = b_.expand(rows, b_.dims(concatenated({1}, item.shape())));
    return b_.assume(spread, concatenated({Dim::unknown()}, item.shape()));
  }

  // With the sizes of its items even if none was written.
  Value settled(Value rows) const {
    if (!family_.has_one_shape() || family_.writers == 0) return rows;
    Dims dims = concatenated({1}, *family_.item.shape);
    for (Dim& dim : dims) dim = dim.is_global() && b_.can_compute({dim}) ? dim : 1;
    return b_.expand(rows, b_.dims(dims));
  }

  Value lengthened(Value rows, Value length) const {
    const Value missing = b_.max(b_.sub(length, row_count(b_, rows)), 0);
    return b_.concat({rows, b_.fill(shape_with_rows(b_, missing, item_shape_of(b_, rows)), b_.scalar(0, rows.dtype()))},
                     0);
  }

  Value set(Value rows, Value index, Value item, bool grows) const {
    if (grows) rows = lengthened(rows, b_.add(index, 1));
    return b_.op(Op::kScatterND, {rows, b_.unsqueeze(index, {0, 1}), b_.unsqueeze(item, {0})});
  }

  Builder& b_;
  const Family& family_;
};

// A list as ONNX's sequence. An item that was never written has 0 for each unsettled size. Where such a blank may be
// read, it must differ from an empty item that was written: then items get a first axis, of 0 if blank and else of 1.
class SequenceForm {
 public:
  SequenceForm(Builder& b, const Family& family)
      : b_(b),
        family_(family),
        marks_blanks_(family.is_indexed && family.has_blanks && family.item.shape &&
                      !static_values(*family.item.shape)) {}

  Value expand(const Call& call) {
    const Value list = call.input(0);
    if (call.op == Op::kListNew && list.uniform() == 0.0)
      return b_.op(Op::kSequenceEmpty, {}, {{"dtype", family_.item.dtype}});
    if (call.op == Op::kListNew) return unstacked(as_blanks(blank_items(b_, call, family_, 0), 1));
    if (call.op == Op::kListFromTensor) return unstacked(as_written(list, 1));
    if (call.op == Op::kListLength) return length(list);
    if (call.op == Op::kListGet)
      return marks_blanks_ ? item_or_zeros(list, call.input(1)) : item_at(list, call.input(1));
    if (call.op == Op::kListPush) return typed(b_.op(Op::kSequenceInsert, {list, as_written(call.input(1), 0)}));
    if (call.op == Op::kListResize) return lengthened(shortened(list, call.input(1)), call.input(1));
    if (call.op == Op::kListSet) {
      const Value index = call.input(1);
      const Value long_enough = call.attrs.flag("grows") ? lengthened(list, b_.add(index, 1)) : list;
      return typed(b_.op(Op::kSequenceInsert,
                         {b_.op(Op::kSequenceErase, {long_enough, index}), as_written(call.input(2), 0), index}));
    }
    if (!marks_blanks_) return joined(list, call.op == Op::kListStack);
    Family unmarked = family_;
    unmarked.has_blanks = false;
    const SequenceForm plain(b_, unmarked);
    return plain.joined(without_marks(list, plain), call.op == Op::kListStack);
  }

 private:
  // Blank items have other sizes than written ones, so only the rank and the static sizes hold for all.
  Type item_type() const {
    return forget_dims(family_.item, [](const Dim& dim) { return dim.is_static(); });
  }

  Type stored_type() const {
    const Type item = item_type();
    return marks_blanks_ ? Type::tensor(item.dtype, concatenated({Dim::unknown()}, *item.shape)) : item;
  }

  Value as_written(Value x, int64_t axis) const { return marks_blanks_ ? b_.unsqueeze(x, {axis}) : x; }
  Value as_blanks(Value x, int64_t axis) const {
    return marks_blanks_ ? b_.slice_axis(as_written(x, axis), axis, 0, 0) : x;
  }

  Value unmarked_or(Value stored, const std::function<Value()>& blank) const {
    const Values item = b_.if_else(
        b_.greater(b_.dim(stored.dim(0)), 0), [&] { return Values{b_.gather(stored, 0)}; },
        [&] { return Values{blank()}; });
    return b_.assume(item[0], *item_type().shape);
  }

  // Where a blank is read, TensorFlow demands that the written items have one shape.
  Value item_or_zeros(Value list, Value index) const {
    return unmarked_or(item_at(list, index), [&] {
      return b_.fill(b_.slice_axis(largest_shape(list), 0, 1, INT64_MAX), b_.scalar(0, family_.item.dtype));
    });
  }

  Value without_marks(Value list, const SequenceForm& plain) const {
    const Value empty = plain.typed(b_.op(Op::kSequenceEmpty, {}, {{"dtype", family_.item.dtype}}));
    return b_.loop(length(list), {}, {empty}, [&](Value i, const Values& carried) {
      const Value item = unmarked_or(item_at(list, i), [&] { return b_.full(blank_dims(), 0, family_.item.dtype); });
      return LoopStep{{}, {plain.typed(b_.op(Op::kSequenceInsert, {carried[0], item}))}};
    })[0];
  }

  Value largest_shape(Value list) const {
    const Value zeros = b_.ints(Ints(stored_type().shape->size(), 0));
    return b_.loop(length(list), {}, {zeros}, [&](Value i, const Values& carried) {
      return LoopStep{{}, {b_.max(carried[0], b_.shape_of(item_at(list, i)))}};
    })[0];
  }

  Value typed(Value sequence) const {
    sequence.set_type(Type::holding(Type::Kind::kSequence, stored_type()));
    return sequence;
  }

  Value length(Value list) const { return b_.op(Op::kSequenceLength, {list}); }
  Value unstacked(Value rows) const { return typed(b_.op(Op::kSplitToSequence, {rows}, {{"keepdims", 0}})); }

  Value item_at(Value list, Value index) const {
    const Value item = b_.op(Op::kSequenceAt, {list, index});
    return stored_type().shape ? b_.assume(item, *stored_type().shape) : item;
  }

  Dims blank_dims() const {
    Dims dims = item_type().shape.value_or(Dims{0});
    for (Dim& dim : dims) dim = dim.is_static() ? dim : 0;
    return dims;
  }

  Value shortened(Value list, Value wanted) const {
    return b_.loop(b_.sub(length(list), wanted), {}, {typed(list)}, [&](Value, const Values& carried) {
      return LoopStep{{}, {b_.op(Op::kSequenceErase, {carried[0]})}};
    })[0];
  }

  Value lengthened(Value list, Value wanted) const {
    return b_.loop(b_.sub(wanted, length(list)), {}, {typed(list)}, [&](Value, const Values& carried) {
      const Value blank = as_blanks(b_.full(blank_dims(), 0, family_.item.dtype), 0);
      return LoopStep{{}, {typed(b_.op(Op::kSequenceInsert, {carried[0], blank}))}};
    })[0];
  }

  // An empty sequence has no item from which ConcatFromSequence could take a shape.
  Value joined(Value list, bool stacks) const {
    const auto all = [&] {
      if (stacks && family_.item.shape) return Values{with_blanks_filled(list)};
      return Values{b_.op(Op::kConcatFromSequence, {list}, {{"axis", 0}, {"new_axis", stacks}})};
    };
    const auto none = [&] {
      Dims dims = blank_dims();
      for (size_t i = 0; family_.item.shape && i < dims.size(); ++i) {
        const Dim& known = (*family_.item.shape)[i];
        if (known.is_global() && b_.can_compute({known})) dims[i] = known;
      }
      return Values{b_.full(concatenated({0}, sublist(dims, stacks ? 0 : 1)), 0, family_.item.dtype)};
    };
    return b_.if_else(b_.greater(length(list), 0), all, none)[0];
  }

  // Stacks the items after padding the blank ones to the size of the written ones.
  Value with_blanks_filled(Value list) const {
    const Value largest = largest_shape(list);
    return b_.loop(length(list), {}, {}, [&](Value i, const Values&) {
      const Value item = item_at(list, i);
      const Values filled = b_.if_else(
          b_.greater(b_.op(Op::kSize, {item}), 0), [&] { return Values{item}; },
          [&] { return Values{b_.fill(largest, b_.scalar(0, item.dtype()))}; });
      return LoopStep{{}, {}, filled};
    })[0];
  }

  Builder& b_;
  const Family& family_;
  bool marks_blanks_;
};

}  // namespace

Model expand_lists(Model model) {
  bool has_lists = false;
  walk(model.main(), [&](const Node& node) { has_lists |= lists::is_list_op(node.op); });
  if (!has_lists) return model;
  Families families(model);
  for (size_t i = 0; i < model.info.output_names.size(); ++i) {
    const Value result = model.main().results()[i];
    if (result.type().is_tensor() || result.is_blocked()) continue;
    fail("the output {} is a tensor list; stack it in the source, or name another with --outputs",
         quote(model.info.output_names[i]));
  }
  return rebuild(model, [&](Rebuilder& rebuilder, const Node& node, const Values& inputs) -> std::optional<Values> {
    if (!lists::is_list_op(node.op)) return std::nullopt;
    Builder& b = rebuilder.builder();
    const Family& family = families.of(node.output().type().is_tensor() ? node.input(0) : node.output());
    const Call call{node.op, inputs, node.attrs};
    const Value result =
        family.fits_tensor() ? TensorForm(b, family).expand(call) : SequenceForm(b, family).expand(call);
    const Type known = forget_dims(node.output().type(), [](const Dim& dim) { return dim.is_global(); });
    return Values{known.shape ? b.assume(result, *known.shape) : result};
  });
}

}  // namespace tensorferry
