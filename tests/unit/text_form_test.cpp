#include "ir/text_form.h"

#include <gtest/gtest.h>

#include "ir/verifier.h"
#include "ops/type_check.h"
#include "passes/rewrite.h"

namespace tensorferry {
namespace {

TEST(TextForm, ReadsWhatItPrints) {
  const std::string text = R"(graph(%0: f32[n,3], %1: bool[], %2: sequence<i64[*]>) {
  %3 = Add(%0, f32[3]{1.0, -2.5, inf}) : f32[n,3]  # 3
  %4 = tf.Thing(%3, _, string[2]{"a\x22", ""}) {a=1, b=0.5, c="x", d=[1, 2], e=i8[100]{7}, f=u8[?,2]} : f32[2*n+1,floordiv(n+1,2)]  # 4
  %5 = If(%1) : f32[?,3] region() {
    return %3
  } region() {
    %6 = Neg(%3) : f32[n,3]  # 6
    return %6
  }  # 5
  return %4, %5
}
)";
  const Model model = parse_model(text);
  verify(model);
  EXPECT_EQ(to_string(model), text);
}

TEST(TextForm, PrintsOneOrderHoweverTheNodesWereBuilt) {
  const auto printed = [](std::string_view nodes) {
    return to_string(
        parse_model(fmt::format("graph(%x: f32[2], %c: bool[]) {{ {} %s = Sub(%a, %b)  return %s }}", nodes)));
  };
  const std::string first = "%a = Sin(%x) : f32[$7] ";
  const std::string second = "%n = Neg(%x)  %b = If(%c) region() { return %n } region() { return %x } ";
  EXPECT_EQ(printed(first + second), printed(second + first));
  EXPECT_LT(printed(second + first).find("Sin"), printed(second + first).find("Neg"));
}

TEST(Verifier, RejectsTypesThatInferenceContradicts) {
  const auto check = [](std::string_view node) {
    verify_types(parse_model(fmt::format("graph(%x: f32[n,3], %c: bool[]) {{ %y = {}  return %y }}", node)));
  };
  check("Neg(%x) : f32[n,3]");
  check("Neg(%x) : f32[5,3]");
  for (const char* node : {"Neg(%x) : f64[n,3]", "Neg(%x) : f32[n,4]", "Neg(%x) : f32[n]", "Add(%x, %c) : f32[n,3]",
                           "If(%c) : f32[n,3] region() { return %x } region() { return %c }"}) {
    EXPECT_THROW(check(node), InternalError) << node;
  }
}

TEST(Rewrites, ARuleThatBuildsNonsenseIsABug) {
  Model model = parse_model("graph(%x: f32[3]) { %y = Neg(%x) : f32[3]  return %y }");
  const auto broken = [](Builder& b, const Node& root) -> Rewrite { return b.reshape(root.input(0), {4}); };
  EXPECT_THROW(apply_rewrites(model, {{Op::kNeg, "broken", broken}}), InternalError);
}

TEST(Verifier, RejectsAValueThatLeavesItsRegion) {
  const Model model = parse_model(R"(graph(%c: bool[]) {
    %y = If(%c) region() { %inner = Not(%c)  return %inner } region() { return %c }
    return %inner })");
  EXPECT_THROW(verify(model), InternalError);
}

TEST(Verifier, RejectsALoopThatDoesNotFitItsBody) {
  const Model model = parse_model(R"(graph(%n: i64[], %x: f32[]) {
    %y = Loop(%n, _, %x) region(%i: i64[], %c: bool[]) { return %c, %x }
    return %y })");
  EXPECT_THROW(verify(model), InternalError);
}

}  // namespace
}  // namespace tensorferry
