#include <gtest/gtest.h>

#include <system_error>

#include "convert/convert.h"
#include "support/error.h"

namespace tensorferry {
namespace {

bool is_called_a_bug(const std::exception& error) { return describe_failure(error).starts_with("internal error"); }

TEST(Failure, IsABugUnlessTheInputOrTheSystemExplainsIt) {
  EXPECT_FALSE(is_called_a_bug(Refusal("")));
  EXPECT_FALSE(is_called_a_bug(LimitExceeded("")));
  EXPECT_FALSE(is_called_a_bug(std::system_error(std::make_error_code(std::errc::io_error))));
  EXPECT_FALSE(is_called_a_bug(std::bad_alloc()));
  EXPECT_TRUE(is_called_a_bug(InternalError("")));
  EXPECT_TRUE(is_called_a_bug(std::runtime_error("")));
  EXPECT_TRUE(is_called_a_bug(std::bad_cast()));
}

}  // namespace
}  // namespace tensorferry
