// A transpose between reshapes that trades channels for pixels is DepthToSpace or SpaceToDepth.
#include "ops/infer.h"
#include "passes/matching.h"
#include "passes/near_convolutions.h"
#include "passes/rules.h"

namespace tensorferry {
namespace {

// The sizes and strides by which a transpose reads, in a form that two spellings of one order share.
std::vector<std::pair<Dim, Dim>> reading_order(const Dims& shape, const Ints& perm) {
  std::vector<std::pair<Dim, Dim>> runs;
  for (const int64_t axis : perm) {
    if (shape[axis] == 1) continue;
    const Dim stride = product(sublist(shape, axis + 1));
    if (!runs.empty() && runs.back().second == stride * shape[axis]) {
      runs.back() = {runs.back().first * shape[axis], stride};
    } else {
      runs.emplace_back(shape[axis], stride);
    }
  }
  return runs;
}

// An image names its factors: batch n, channels c, rows h and columns w, and the rows y and columns x of a block.
std::string deep_factors(bool channels_first, bool blocks_first) {
  const std::string depth = blocks_first ? "yxc" : "cyx";
  return channels_first ? "n" + depth + "hw" : "nhw" + depth;
}
std::string wide_factors(bool channels_first) { return channels_first ? "nchywx" : "nhywxc"; }

Ints to_onnx_layout(bool channels_first) { return channels_first ? axis_range(0, 4) : to_channels_first(4); }

struct BlockSpelling {
  bool source_first, result_first, blocks_first;
};

// Null unless `transpose` takes `x` to `y` as the spelling says.
Value rearranged_blocks(Builder& b, Value x, const Node& transpose, Value y, const BlockSpelling& spelling) {
  const Dims from = pick(x.shape(), to_onnx_layout(spelling.source_first));
  const Dims to = pick(y.shape(), to_onnx_layout(spelling.result_first));
  if (!from[1].is_static() || !to[1].is_static()) return {};
  const bool widens = from[1].value() > to[1].value();
  const Dims& deep = widens ? from : to;
  const Dims& wide = widens ? to : from;
  const Dim block = exact_div(wide[2], deep[2]).value_or(0);
  if (!block.is_static() || block.value() < 2 || deep[1] != wide[1] * block * block ||
      wide != Dims{deep[0], wide[1], deep[2] * block, deep[3] * block} || (!widens && !spelling.blocks_first))
    return {};

  const std::string source =
      widens ? deep_factors(spelling.source_first, spelling.blocks_first) : wide_factors(spelling.source_first);
  const std::string result =
      widens ? wide_factors(spelling.result_first) : deep_factors(spelling.result_first, spelling.blocks_first);
  const Dims sizes = {deep[0], wide[1], deep[2], deep[3], block, block};
  Dims shape;
  Ints perm;
  for (const char factor : source) shape.push_back(sizes[std::string_view("nchwyx").find(factor)]);
  for (const char factor : result) perm.push_back(static_cast<int64_t>(source.find(factor)));
  if (reading_order(shape, perm) !=
      reading_order(transpose.input(0).shape(), transpose_permutation(call_of(transpose))))
    return {};

  if (!spelling.source_first && !spelling.result_first && !comes_from_window(x) && !goes_into_window(y))
    decline_because("its channels are last on both sides, so it would take two transposes more");
  Attributes attrs = {{"blocksize", block.value()}};
  if (!spelling.blocks_first) attrs.set("mode", "CRD");
  const Value image = b.transpose(x, to_onnx_layout(spelling.source_first));
  const Value moved = b.op(widens ? Op::kDepthToSpace : Op::kSpaceToDepth, {image}, attrs);
  return b.transpose(b.assume(moved, to), inverse_permutation(to_onnx_layout(spelling.result_first)));
}

Rewrite recognise_blocks(Builder& b, const Node& reshape) {
  const Value y = reshape.output();
  const Node* transpose = reshape.input(0).produced_by(Op::kTranspose);
  if (!transpose || y.rank() != 4 || (y.dtype() != DType::kF32 && y.dtype() != DType::kF16)) return {};
  const Value x = before_reshapes(transpose->input(0));
  if (x.rank() != 4 || x.constant()) return {};
  for (const bool source_first : {true, false}) {
    for (const bool result_first : {source_first, !source_first}) {
      for (const bool blocks_first : {true, false}) {
        if (const Value moved = rearranged_blocks(b, x, *transpose, y, {source_first, result_first, blocks_first}))
          return moved;
      }
    }
  }
  return {};
}

}  // namespace

RewriteRules block_rules() { return {{Op::kReshape, "rearranging blocks", recognise_blocks}}; }

}  // namespace tensorferry
