#include <gtest/gtest.h>

#include "ir/text_form.h"
#include "support/error.h"
#include "writer/writer.h"

namespace tensorferry {
namespace {

struct DiscardingSink : Sink {
  void begin_whole_model(uint64_t) override {}
  void begin_data_file(uint64_t, ModelForData) override {}
  void write_at(uint64_t, std::string_view) const override {}
  void commit(const Confirm&) override {}
};

// Only the types of the outermost graph show whether the innermost sum is valid.
void write_sum_in_nested_branch(const std::string& addend) {
  Model model = parse_model("graph(%c: bool[], %x: f32[3], %w: " + addend + R"() {
    %outer = Neg(%w)
    %y = If(%c) : f32[3] region() {
      %inner = If(%c) : f32[3] region() { %sum = Add(%x, %outer) : f32[3]  return %sum }
                               region() { %a = Abs(%x) : f32[3]  return %a }
      return %inner
    } region() { %b = Abs(%x) : f32[3]  return %b }
    return %y })");
  model.info.output_names = {"y"};
  for (const Value input : model.main().arguments()) input.set_name("x" + std::to_string(input.index()));
  DiscardingSink sink;
  write_onnx(model, kDefaultOpset, sink, {});
}

TEST(MessageCheck, SeesOuterTypesInsideNestedSubgraphs) {
  EXPECT_NO_THROW(write_sum_in_nested_branch("f32[3]"));
  EXPECT_THROW(write_sum_in_nested_branch("f32[4]"), InternalError);
  EXPECT_THROW(write_sum_in_nested_branch("i64[3]"), InternalError);
}

}  // namespace
}  // namespace tensorferry
