#include "core/float8.h"

#include <gtest/gtest.h>

namespace kvassay {
namespace {

TEST(Float8, HasTheValuesOfItsSpecification) {
  EXPECT_EQ(decode_e4m3fn(0x01), 0x1p-9);
  EXPECT_EQ(decode_e4m3fn(0x07), 0.875 * 0x1p-6);
  EXPECT_EQ(decode_e4m3fn(0x08), 0x1p-6);
  EXPECT_EQ(decode_e4m3fn(0x38), 1);
  EXPECT_EQ(decode_e4m3fn(0xfe), -448);
  EXPECT_TRUE(std::isnan(decode_e4m3fn(0x7f)));
}

TEST(Float8, KeepsEveryValueAndRoundsEachTieToEven) {
  for (int bits = 0; bits < 0x7f; ++bits) {
    EXPECT_EQ(encode_e4m3fn(decode_e4m3fn(bits)), bits);
    EXPECT_EQ(encode_e4m3fn(-decode_e4m3fn(bits)), bits | 0x80);
    if (bits == 0) continue;
    const double tie = (decode_e4m3fn(bits - 1) + decode_e4m3fn(bits)) / 2;
    EXPECT_EQ(encode_e4m3fn(tie), bits / 2 * 2);
  }
}

TEST(Float8, HasNothingPastItsLargestValueButNan) {
  EXPECT_EQ(encode_e4m3fn(464), 0x7e);
  for (const double value : {464.5, double{INFINITY}, double{NAN}})
    EXPECT_EQ(encode_e4m3fn(value), 0x7f);
}

}  // namespace
}  // namespace kvassay
