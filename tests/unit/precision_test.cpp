// The RMS check passes attention that rounds as tensor cores do, and fails sums in 16 bits.
#include "harness/judging/precision.h"

#include <gmock/gmock.h>

#include <cmath>

#include "core/real.h"
#include "harness/judging/memory_comparison.h"
#include "tests/support/attention.h"

namespace kvassay::harness {
namespace {

constexpr int64_t kKeys = 16384;
constexpr int64_t kHeadSize = 64;

// One head of attention. Each weight is rounded to the dtype, and so is the running sum after every
// `keys_between_roundings` keys.
TensorData attend_in_tiles(const Case& call, int64_t keys_between_roundings) {
  const TensorData& q = call.tensor("q");
  const auto at = [&](const char* name, int64_t token, int64_t dim) {
    return static_cast<float>(load_real(q.dtype, call.tensor(name).at(token * kHeadSize + dim)));
  };
  const auto rounded = [&](float value) { return static_cast<float>(rounded_to(q.dtype, value)); };
  TensorData out = TensorData::filled(q.dtype, q.shape);
  for (int64_t query = 0; query < q.length(); ++query) {
    std::vector<float> weights(kKeys);
    float total = 0;
    for (int64_t key = 0; key < kKeys; ++key) {
      float score = 0;
      for (int64_t i = 0; i < kHeadSize; ++i) score += at("q", query, i) * at("k", key, i);
      total += weights[key] = std::exp(score / 8);
    }
    for (float& weight : weights) weight = rounded(weight / total);
    for (int64_t i = 0; i < kHeadSize; ++i) {
      float sum = 0;
      for (int64_t key = 0; key < kKeys; ++key) {
        sum += weights[key] * at("v", key, i);
        if ((key + 1) % keys_between_roundings == 0) sum = rounded(sum);
      }
      store_real(q.dtype, out.at(query * kHeadSize + i), sum);
    }
  }
  return out;
}

Case long_call(DType dtype) {
  Draw draw(1, Scale::kSmall);
  return testing::attention_case({dtype, {4}, {kKeys}, 1, 1, kHeadSize}, draw);
}

std::vector<reference::Estimate> estimates_of(const Case& call) {
  return testing::evaluate(call, *make_reference_backend()).outcome.estimates.at("out");
}

TEST(Precision, SumsIn16BitsAreWithinTheWorstCaseAndFailTheRmsCheck) {
  const Case call = long_call(DType::kBfloat16);
  const TensorData out = attend_in_tiles(call, 64);
  EXPECT_FALSE(compare_floats("out", {}, estimates_of(call), out));
  EXPECT_TRUE(find_excess_rounding("out", estimates_of(call), out));
}

TEST(Precision, RoundedWeightsAndFloat32SumsPass) {
  for (const DType dtype : {DType::kBfloat16, DType::kFloat16, DType::kFloat32}) {
    const Case call = long_call(dtype);
    EXPECT_FALSE(find_excess_rounding("out", estimates_of(call), attend_in_tiles(call, kKeys)))
        << dtype_name(dtype);
  }
}

// As when requests share a few pages. The roundings of equal weights do not average out.
TEST(Precision, KeysThatRepeatPass) {
  Case call = long_call(DType::kBfloat16);
  for (const char* name : {"k", "v"}) {
    std::vector<std::byte>& bytes = call.tensor(name).bytes;
    const size_t period = 16 * kHeadSize * 2;
    for (size_t i = period; i < bytes.size(); ++i) bytes[i] = bytes[i - period];
  }
  EXPECT_FALSE(find_excess_rounding("out", estimates_of(call), attend_in_tiles(call, kKeys)));
}

}  // namespace
}  // namespace kvassay::harness
