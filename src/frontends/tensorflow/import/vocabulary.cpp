#include "frontends/tensorflow/import/vocabulary.h"

#include <charconv>

#include "ir/axes.h"
#include "support/checked.h"

namespace tensorferry::tf {
namespace {

constexpr int64_t kWholeLine = -2;
constexpr int64_t kLineNumber = -1;

// TensorFlow drops one carriage return at the end of a line, and keeps a byte-order mark as part of the first word.
Strings vocabulary_lines(std::string_view text, int64_t wanted) {
  Strings lines = split(text, '\n');
  for (std::string& line : lines) {
    if (line.ends_with('\r')) line.pop_back();
  }
  if (!lines.empty() && lines.back().empty()) lines.pop_back();
  if (wanted > std::ssize(lines)) fail("it has {} lines, and the model expects {}", lines.size(), wanted);
  if (wanted >= 0) lines.resize(wanted);
  if (lines.empty()) fail("it has no words, which TensorFlow rejects");
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].empty()) fail("line {} is empty, which TensorFlow rejects", i + 1);
  }
  return lines;
}

template <typename Number, typename Wide>
std::vector<Wide> parse_numbers(const Strings& cells, DType dtype) {
  constexpr std::string_view kSpace = " \t\r\v\f";
  std::vector<Wide> numbers;
  for (const std::string& cell : cells) {
    std::string_view digits = std::string_view(cell).substr(0, cell.find_last_not_of(kSpace) + 1);
    digits.remove_prefix(std::min(digits.find_first_not_of(kSpace), digits.size()));
    if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
    Number number{};
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc() || end != digits.data() + digits.size())
      fail("line {}: {} is not a number of type {}", numbers.size() + 1, quote(cell), name_of(dtype));
    numbers.push_back(number);
  }
  return numbers;
}

Strings cells_of(const Strings& lines, int64_t index, const Attributes& attrs) {
  if (index == kWholeLine) return lines;
  const std::string& delimiter = attrs.text("delimiter");
  if (delimiter.size() != 1) fail("its delimiter {} is not one character", quote(delimiter));
  Strings cells;
  for (const std::string& line : lines) {
    const Strings fields = split(line, delimiter[0]);
    if (index < 0 || index >= std::ssize(fields)) fail("line {} has no column {}", cells.size() + 1, index);
    cells.push_back(fields[index]);
  }
  return cells;
}

Tensor column(const Strings& lines, int64_t index, DType dtype, const Attributes& attrs) {
  const Ints dims = {std::ssize(lines)};
  const auto with_offset = [&](Ints numbers) {
    for (int64_t& number : numbers) number = checked_add(number, attrs.integer("offset"));
    return Tensor::from_ints(dtype, dims, numbers);
  };
  if (index == kLineNumber) {
    if (dtype != DType::kI64) fail("its line numbers would be of type {}, which TensorFlow rejects", name_of(dtype));
    return with_offset(axis_range(0, dims[0]));
  }
  Strings cells = cells_of(lines, index, attrs);
  switch (dtype) {
    case DType::kString: return Tensor::from_strings(dims, std::move(cells));
    // Of the numbers in a file, TensorFlow adds the offset to these alone.
    case DType::kI32: return with_offset(parse_numbers<int32_t, int64_t>(cells, dtype));
    case DType::kI64: return Tensor::from_ints(dtype, dims, parse_numbers<int64_t, int64_t>(cells, dtype));
    case DType::kF32: return Tensor::from_floats(dtype, dims, parse_numbers<float, double>(cells, dtype));
    case DType::kF64: return Tensor::from_floats(dtype, dims, parse_numbers<double, double>(cells, dtype));
    default: fail("TensorFlow reads no column of type {}", name_of(dtype));
  }
}

}  // namespace

std::pair<Tensor, Tensor> parse_vocabulary(std::string_view text, const Attributes& attrs, DType key, DType value) {
  const Strings lines = vocabulary_lines(text, attrs.integer("vocab_size"));
  return {column(lines, attrs.integer("key_index"), key, attrs),
          column(lines, attrs.integer("value_index"), value, attrs)};
}

}  // namespace tensorferry::tf
