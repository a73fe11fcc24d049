#include "frontends/tflite/list_writes.h"

namespace tensorferry::tflite {
namespace {

const Node* producer_of(Value x, std::string_view op, size_t inputs) {
  const Node* node = x ? x.produced_by(op) : nullptr;
  const bool fits = node && node->inputs().size() == inputs && !contains(node->inputs(), Value());
  return fits && node->attrs.integer("activation", 0) == 0 ? node : nullptr;
}

bool is_all(Value x, double number) { return x.uniform() == number || (x.constant() && x.constant()->count() == 0); }

// The scalar n of a vector [n, rest, rest, ...], or null.
Value first_of(Value vector, double rest) {
  const Node* joined = producer_of(vector, "tfl.CONCATENATION", 2);
  const Value head = joined && is_all(joined->input(1), rest) ? joined->input(0) : vector;
  const Node* reshape = producer_of(head, "tfl.RESHAPE", 2);
  return reshape && reshape->input(1).constant_ints() == Ints{1} ? reshape->input(0) : Value();
}

}  // namespace

Values list_and_index(const Values& parts) {
  if (parts.size() != 3) return {};
  const Node* before = producer_of(parts[0], "tfl.SLICE", 3);
  const Node* after = producer_of(parts[2], "tfl.SLICE", 3);
  if (!before || !after || before->input(0) != after->input(0)) return {};
  if (!is_all(before->input(1), 0) || !is_all(after->input(2), -1)) return {};
  const Value index = first_of(before->input(2), -1);
  const Node* next = producer_of(first_of(after->input(1), 0), "tfl.ADD", 2);
  if (!next || next->input(0) != index || next->input(1).uniform() != 1) return {};
  return {before->input(0), index};
}

}  // namespace tensorferry::tflite
