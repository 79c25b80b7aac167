// Paged calls that are larger than those which the fuzzer usually makes.
#include <algorithm>
#include <cmath>

#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"
#include "harness/judging/run_case.h"
#include "tests/device/on_device.h"
#include "tests/support/attention.h"

namespace kvassay::testing {
namespace {

using harness::Case;
using harness::Draw;
using harness::Integers;
using harness::TensorData;

class PagedAttention : public OnDevice, public ::testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped()) return;
    int major = 0;
    ASSERT_EQ(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0), cudaSuccess);
    if (is_hopper() && major != 9) GTEST_SKIP() << "this variant runs only on a Hopper GPU";
  }
  static bool is_hopper() { return std::string_view(GetParam()).starts_with("hopper"); }

  Case paged(const AttentionSizes& sizes, int64_t page_size) {
    return paged_twin(attention_case(sizes, draw), page_size, draw);
  }
  TensorData normal(DType dtype, const Integers& shape) {
    return harness::real_tensor(dtype, shape, [&](int64_t) { return about_normal(draw); });
  }

  // `sizes` has the rotary part of the heads.
  Case latent(const AttentionSizes& sizes, int64_t page_size) {
    Case call = paged(sizes, page_size);
    for (const auto& [name, like] : {std::pair{"v_cache", "v_cache"}, std::pair{"qv", "q"}}) {
      Integers shape = call.tensor(like).shape;
      shape.back() = 512;
      call.set(name, normal(sizes.dtype, shape));
    }
    return call;
  }

  void expect_passes(Case call) {
    call.conditions.variant = GetParam();
    call.conditions.multiprocessors = 8;
    const harness::Verdict verdict = run_case(call, *backend);
    EXPECT_EQ(verdict.status, harness::Verdict::Status::kPassed) << verdict.fault.what << "\n"
                                                                 << verdict.fault.details;
  }

  Draw draw{1, harness::Scale::kSmall};
};

TEST_P(PagedAttention, TakesDecodesAndAChunkInOneBatchWithEveryOption) {
  for (const int64_t page_size : {1, 16}) {
    Case call = paged({DType::kBfloat16, {1, 70, 0, 3}, {700, 300, 40, 2}, 3, 1, 16}, page_size);
    call.set("causal", true);
    expect_passes(call);
    call.set("window_left", int64_t{150});
    call.set("softcap", 2.0);
    call.set("sinks", normal(DType::kFloat32, {3}));
    expect_passes(call);
  }
}

TEST_P(PagedAttention, WidensEveryFloat8ValueAtEachHeadSize) {
  for (const int64_t size : {64, 128, 192, 256}) {
    for (const DType dtype : {DType::kBfloat16, DType::kFloat16, DType::kFloat8E4m3fn}) {
      Case call = paged({DType::kFloat8E4m3fn, {2, 1}, {144, 16}, 2, 1, size}, 16);
      call.tensor("q").convert(dtype);
      for (const char* name : {"k_cache", "v_cache"}) {
        TensorData& cache = call.tensor(name);
        for (std::byte& element : cache.bytes)
          element = static_cast<std::byte>(draw.below(0x7f) | draw.below(2) << 7);
      }
      call.set("k_descale", harness::real_tensor(DType::kFloat32, {2, 1}, [](int64_t i) {
                 return 0.01 * static_cast<double>(i + 1);
               }));
      call.set("v_descale", normal(DType::kFloat32, {2, 1}));
      expect_passes(call);
    }
  }
}

// Teams share out the requests that could each have equally many queries. With a group of 6, the
// second 64 rows of a tile do not follow straight on from the first.
TEST_P(PagedAttention, TakesSeveralQueriesOnAFloat8Cache) {
  const int64_t longest = is_emulated() ? 200 : 2000;
  for (const auto& [page_size, queries] : {std::pair{16, 24}, {5, 24}, {64, 25}}) {
    Case call = paged({DType::kBfloat16, {queries, 3, 21}, {longest, 2, 130}, 6, 1, 96}, page_size);
    for (const char* name : {"k_cache", "v_cache"}) call.tensor(name).convert(DType::kFloat8E4m3fn);
    call.set("causal", true);
    call.set("k_descale", normal(DType::kFloat32, {3, 1}));
    expect_passes(call);
  }
}

// Kernels hold such queries in float16, so each row needs a scale of its own.
TEST_P(PagedAttention, TakesBfloat16QueriesOfAnySizeOnAFloat8Cache) {
  for (const int64_t size : {64, 128, 192, 256}) {
    Case call = paged({DType::kBfloat16, {20}, {is_emulated() ? 150 : 700}, 4, 1, size}, 16);
    for (const char* name : {"k_cache", "v_cache"}) call.tensor(name).convert(DType::kFloat8E4m3fn);
    call.set("q", harness::real_tensor(DType::kBfloat16, {20, 4, size}, [&](int64_t i) {
               return std::ldexp(about_normal(draw), static_cast<int>(i / size % 7) * 10 - 30);
             }));
    for (const double scale : {0x1p-33, 0.1, 0x1p27}) {
      call.set("softmax_scale", scale);
      expect_passes(call);
    }
  }
}

// More requests than a warp has lanes, and than the device has blocks.
TEST_P(PagedAttention, TakesManyRaggedRequests) {
  Integers queries(is_emulated() ? 170 : 700);
  Integers keys(queries.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    queries[i] = i % 4 == 0 ? draw.between(1, 3) : is_emulated() ? 0 : 1;
    keys[i] = draw.below(i % 20 == 0 ? 600 : 40);
  }
  expect_passes(paged({DType::kFloat16, queries, keys, 4, 2, 8}, 16));
}

TEST_P(PagedAttention, TakesAGroupOfMoreHeadsThanATileHasRows) {
  expect_passes(paged({DType::kBfloat16, {2}, {is_emulated() ? 300 : 20'000}, 67, 1, 8}, 64));
}

TEST_P(PagedAttention, TakesTheHeadsOfMla) {
  for (const int64_t page_size : {1, 64}) {
    Case call = latent({DType::kBfloat16, {1, 2}, {150, 70}, 16, 1, 64}, page_size);
    call.set("causal", true);
    call.set("only_qv", page_size == 1);
    expect_passes(call);
  }
}

// Scores that lie far apart make the sums of both halves of the values rescale, step after step.
TEST_P(PagedAttention, TakesManyTilesOfMlaUnderWideScores) {
  if (!is_hopper() && GetParam() != std::string_view("decode"))
    GTEST_SKIP() << "only the Hopper and decode kernels share a row's weights among warps";
  const Integers keys{700, 1, 33, 64, 0, 65, 300, 96, 129, 20, 200, 128};
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16}) {
    Case call = latent({dtype, Integers(keys.size(), 1), keys, 70, 1, 64}, 16);
    call.set("softmax_scale", 0.3);
    expect_passes(call);
  }
}

// Tiles of odd and even numbers of steps follow each other, and some leave rows of a tile unused.
TEST_P(PagedAttention, TakesSeveralQueriesOfMlaInEachSizeOfPage) {
  if (!is_hopper()) GTEST_SKIP() << "only Hopper's kernel takes turns at the steps of MLA";
  for (const auto& [page_size, heads] : {std::pair{8, 12}, {32, 16}, {48, 5}, {128, 32}}) {
    Case call =
        latent({DType::kBfloat16, {3, 3, 0, 9, 3}, {190, 64, 70, 520, 2}, heads, 1, 64}, page_size);
    call.set("causal", true);
    expect_passes(call);
    call.set("invariant", true);
    expect_passes(call);
  }
}

TEST_P(PagedAttention, TakesMlaOnAFloat8Cache) {
  if (!is_hopper()) GTEST_SKIP() << "only Hopper's kernel widens MLA's keys a part at a time";
  Case call = latent({DType::kFloat16, {1, 1}, {330, 70}, 20, 1, 64}, 64);
  for (const char* name : {"k_cache", "v_cache"}) call.tensor(name).convert(DType::kFloat8E4m3fn);
  expect_passes(call);
}

// A request's heads are spread over the blocks of a team, and its keys over several teams.
TEST_P(PagedAttention, TakesRaggedRequestsOfSeveralQueries) {
  const int64_t longest = is_emulated() ? 200 : 3000;
  Case call = paged({DType::kBfloat16, {9, 9, 1, 20}, {longest, 4, 130, 400}, 12, 2, 16}, 16);
  call.set("causal", true);
  call.set("sinks", normal(DType::kFloat32, {12}));
  expect_passes(call);
}

// A group of 7 does not divide 64, so most tiles begin and end in the middle of a token's heads.
TEST_P(PagedAttention, TakesTilesThatShareATokenAtEachHeadSize) {
  for (const int64_t size : is_emulated() ? Integers{8} : Integers{64, 128, 192, 256}) {
    const Integers queries{is_emulated() ? 22 : 100, 11, 2};
    Case call =
        paged({DType::kBfloat16, queries, {is_emulated() ? 140 : 900, 8, 70}, 7, 1, size}, 16);
    call.set("causal", true);
    expect_passes(call);
    call.set("window_left", int64_t{60});
    expect_passes(call);
    call.set("invariant", true);
    if (GetParam() != std::string_view("decode")) expect_passes(call);
  }
}

// Hopper's teams then have tiles of up to three groups of rows, of which the last may be empty.
TEST_P(PagedAttention, TakesEquallyManyQueriesARequestAtEachHeadSize) {
  if (!is_hopper()) GTEST_SKIP() << "only Hopper's kernels have teams for so many queries";
  for (const int64_t size : {64, 128, 192, 256}) {
    for (const auto& [page_size, queries] : {std::pair{16, 70}, {5, 50}, {16, 38}}) {
      Case call = paged({DType::kFloat16, {queries, queries}, {1100, 60}, 5, 1, size}, page_size);
      call.set("causal", true);
      expect_passes(call);
      for (const char* name : {"k_cache", "v_cache"})
        call.tensor(name).convert(DType::kFloat8E4m3fn);
      expect_passes(call);
    }
  }
}

// A block then has many tiles of one or two steps, whose copies run ahead of the widening.
TEST_P(PagedAttention, TakesManyShortTilesOnAFloat8Cache) {
  if (!is_hopper()) GTEST_SKIP() << "only Hopper's kernels have warps that do nothing but widen";
  for (const int64_t size : {64, 128, 192, 256}) {
    for (const auto& [page_size, heads] : {std::pair{16, 16}, {1, 14}}) {
      Integers keys(is_emulated() ? 40 : 200);
      for (size_t i = 0; i < keys.size(); ++i) keys[i] = draw.below(i % 16 == 0 ? 300 : 20);
      Integers queries(keys.size(), 2);
      queries[0] = page_size == 1 ? 41 : 2;
      Case call = paged({DType::kBfloat16, queries, keys, heads, 2, size}, page_size);
      for (const char* name : {"k_cache", "v_cache"})
        call.tensor(name).convert(DType::kFloat8E4m3fn);
      call.set("causal", true);
      expect_passes(call);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Variants, PagedAttention,
                         ::testing::Values("decode", "hopper", "hopper_narrow", "hopper_split",
                                           "hopper_narrow_split", "mma_split", "tiled"),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace kvassay::testing
