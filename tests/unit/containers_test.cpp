#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "containers/json.h"
#include "containers/source.h"
#include "containers/wire.h"
#include "support/files.h"
#include "support/natural_order.h"

namespace tensorferry {
namespace {

TEST(Json, ReadsPythonsWordsForNumbers) {
  const Json list = Json::parse(R"([null, NaN, "null \" NaN", -Infinity, {"a": null, "b": Infinity}, null])");
  EXPECT_TRUE(list.at(0).is_null());
  EXPECT_TRUE(std::isnan(list.at(1).real()));
  EXPECT_EQ(list.at(2).text(), "null \" NaN");
  EXPECT_EQ(list.at(3).real(), -INFINITY);
  EXPECT_TRUE(list.at(4)["a"].is_null());
  EXPECT_EQ(list.at(4)["b"].real(), INFINITY);
  EXPECT_TRUE(list.at(5).is_null());
  EXPECT_THROW(Json::parse("[NaN0]"), Error);
}

TEST(Json, KeepsEveryFiniteNumber) {
  EXPECT_EQ(Json::parse("1.2345678e308").real(), 1.2345678e308);
  EXPECT_EQ(Json::parse("-1.2345679e308").real(), -1.2345679e308);
}

TEST(Json, DeepNestingIsAStatedLimit) { EXPECT_THROW(Json::parse(std::string(501, '[')), LimitExceeded); }

TEST(Wire, AnEndlessNumberIsBadInput) {
  const WireField packed{.number = 1, .is_delimited = true, .bytes = "\x01\x80"};
  std::vector<int64_t> values;
  EXPECT_THROW(packed.append_integers(values), Error);
}

TEST(Member, APathFromAModelStaysInside) {
  const Member folder = Member::at_path("no/such/folder");
  EXPECT_EQ(folder.inside("a/b").path(), "no/such/folder/a/b");
  for (const char* path : {"", "/a", "..", "a/../../b"}) EXPECT_THROW(folder.inside(path), Error) << path;
}

TEST(Member, WhatTheFileSystemDeniesIsBadInput) {
  const Member too_long = Member::at_path(std::string(5000, 'a'));
  EXPECT_THROW(too_long.exists(), Error);
  EXPECT_THROW(too_long.open(), Error);
}

TEST(NamingFile, KeepsTheKindOfFailure) {
  EXPECT_THROW(naming_file("f", [] { fail("bad"); }), Error);
  EXPECT_THROW(naming_file("f", [] { throw LimitExceeded("large"); }), LimitExceeded);
  EXPECT_THROW(naming_file("f", [] { internal_error("bug"); }), InternalError);
}

TEST(NaturalOrder, ComparesNumbersByValue) {
  const Strings sorted = {"x", "x000", "x00", "x01", "x010", "x09", "x0", "x1", "x9", "x9b", "x10", "x_2", "x_10", "y"};
  for (size_t i = 0; i < sorted.size(); ++i) {
    for (size_t j = 0; j < sorted.size(); ++j)
      EXPECT_EQ(precedes_naturally(sorted[i], sorted[j]), i < j) << sorted[i] << " " << sorted[j];
  }
}

}  // namespace
}  // namespace tensorferry
