#include "cxrsev/core/text.hpp"

#include "support/files.hpp"

namespace cxrsev {
namespace {

TEST(Text, IsHexadecimalAcceptsOnlyLowercaseDigits) {
  EXPECT_TRUE(is_hexadecimal("0123456789abcdef"));
  EXPECT_TRUE(is_hexadecimal(""));
  for (const char* text : {"ABCDEF", "0x1f", "1g", "1 "}) EXPECT_FALSE(is_hexadecimal(text)) << text;
}

}  // namespace
}  // namespace cxrsev
