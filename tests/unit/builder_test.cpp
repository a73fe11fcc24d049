#include <gtest/gtest.h>

#include "ir/text_form.h"
#include "ir/verifier.h"
#include "ops/rebuild.h"

namespace tensorferry {
namespace {

Model rebuilt(std::string_view text) {
  Model model = rebuild(parse_model(text));
  verify(model);
  return model;
}

std::string result_type(const Model& model) { return to_string(model.main().results()[0].type()); }

TEST(Builder, ShapeArithmeticThatSymbolsDecideLeavesNoNode) {
  const Model model = rebuilt(R"(graph(%x: f32[n,m,12]) {
    %shape = Shape(%x)
    %narrow = Cast(%shape) {to=i32}
    %head = Slice(%narrow, i64[1]{0}, i64[1]{2})
    %target = Concat(%head, i32[2]{3, -1}) {axis=0}
    %wide = Cast(%target) {to=i64}
    %y = Reshape(%x, %wide) {allowzero=1}
    return %y })");
  EXPECT_EQ(result_type(model), "f32[n,m,3,4]");
  EXPECT_EQ(count_nodes(model.main()), 1);
}

TEST(Builder, FoldsIntegersAsOnnxDefinesThem) {
  const Model model = rebuilt(R"(graph() {
    %quotient = Div(i32[4]{7, -7, 7, -7}, i32[4]{2, 2, -2, -2})
    %rest = Mod(i32[4]{7, -7, 7, -7}, i32[4]{2, 2, -2, -2})
    %wrapped = Add(i8[]{127}, i8[]{1})
    %undefined = Div(i32[]{1}, i32[]{0})
    return %quotient, %rest, %wrapped, %undefined })");
  const Values& results = model.main().results();
  EXPECT_EQ(results[0].constant_ints(), (Ints{3, -3, -3, 3}));
  EXPECT_EQ(results[1].constant_ints(), (Ints{1, 1, -1, -1}));
  EXPECT_EQ(results[2].constant_ints(), (Ints{-128}));
  EXPECT_FALSE(results[3].constant());
}

TEST(Builder, NeitherGrowsWeightsNorMergesRandomNodes) {
  const Model model = rebuilt(R"(graph() {
    %tiled = Tile(f32[2]{1, 2}, i64[1]{1000000})
    %a = RandomUniform() {shape=[2]}
    %b = RandomUniform() {shape=[2]}
    return %tiled, %a, %b })");
  EXPECT_EQ(count_nodes(model.main(), "Tile"), 1);
  EXPECT_EQ(count_nodes(model.main(), "RandomUniform"), 2);
}

TEST(Builder, ACarriedValueLosesOnlyTheSizesThatChange) {
  const Model model = rebuilt(R"(graph(%x: f32[n,3], %trips: i64[]) {
    %y, %unused = Loop(%trips, _, %x, %x) region(%i: i64[], %c: bool[], %rows: f32[*], %other: f32[*]) {
      %longer = Concat(%rows, %x) {axis=0}
      %negated = Neg(%other)
      return %c, %longer, %negated }
    return %y })");
  const Value y = model.main().results()[0];
  EXPECT_NE(y.dim(0), Dim::named("n"));
  EXPECT_EQ(y.dim(1), 3);
  EXPECT_EQ(count_nodes(model.main(), "Neg"), 0);
}

TEST(Builder, AnIllFormedNodeCountsOnlyIfItIsUsed) {
  const std::string head = "graph(%x: f32[2], %y: f32[3]) { %sum = Add(%x, %y) return ";
  EXPECT_EQ(count_nodes(rebuilt(head + "%sum }").main(), Op::kRefused), 1);
  EXPECT_EQ(count_nodes(rebuilt(head + "%x }").main(), Op::kRefused), 0);
}

}  // namespace
}  // namespace tensorferry
