#include "tests/support/attention.h"

#include <cmath>
#include <numbers>

#include "core/real.h"
#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"
#include "harness/judging/memory_comparison.h"
#include "harness/judging/run_case.h"
#include "tests/device/on_device.h"

namespace kvassay::testing {
namespace {

using harness::Case;
using harness::Draw;
using harness::Integers;
using harness::Scale;
using harness::TensorData;
using Tensors = harness::ByName<TensorData>;

class Attention : public OnDevice {
 protected:
  Tensors merged(const Tensors& a, const Tensors& b) {
    Case call{.op = "attention_merge"};
    for (const std::string name : {"out", "lse"}) {
      call.set(name + "_a", a.at(name));
      call.set(name + "_b", b.at(name));
    }
    return evaluate(call, *backend).outputs;
  }

  // Cuts each sequence's keys anywhere. Under the mask only the last chunk hides keys, so it must
  // hold the diagonal.
  Tensors ring(const Case& whole, const AttentionSizes& sizes, int64_t chunks, Draw& draw) {
    const bool causal = whole.flag("causal");
    std::vector<Tensors> parts;
    Integers begins(sizes.keys.size());
    for (int64_t chunk = 1; chunk <= chunks; ++chunk) {
      Integers ends = sizes.keys;
      for (size_t i = 0; i < ends.size() && chunk < chunks; ++i) {
        const int64_t last = causal ? std::max<int64_t>(ends[i] - sizes.queries[i], 0) : ends[i];
        ends[i] = begins[i] + draw.extent(last - begins[i]);
      }
      Case part = with_keys(whole, std::exchange(begins, ends), ends);
      part.set("causal", causal && chunk == chunks);
      parts.push_back(evaluate(part, *backend).outputs);
    }
    const Integers order = draw.permutation(chunks);
    Tensors joined = parts[order[0]];
    for (int64_t i = 1; i < chunks; ++i) joined = merged(joined, parts[order[i]]);
    return joined;
  }
};

TEST_F(Attention, ChunksJoinedByMergeEqualTheWhole) {
  for (uint64_t seed = 0; seed < 120; ++seed) {
    Draw draw(seed << 20, Scale::kSmall);
    const int64_t batch = draw.between(1, 4);
    const AttentionSizes sizes{
        draw_float_dtype(draw), draw.lengths(batch, 24), draw.lengths(batch, 200), 4, 2,
        draw.pick({5, 16, 72})};
    Case whole = attention_case(sizes, draw);
    whole.set("causal", draw.one_in(2));
    const int64_t chunks = draw.between(2, 5);
    const Tensors joined = ring(whole, sizes, chunks, draw);

    for (auto [name, estimates] :
         evaluate(whole, *harness::make_reference_backend()).outcome.estimates) {
      // The chunks together may be off by the bound, and each merge by as much again.
      for (reference::Estimate& estimate : estimates)
        estimate = {estimate.exact, estimate.bound * static_cast<double>(chunks)};
      const auto fault = harness::compare_floats(name, {}, estimates, joined.at(name));
      ASSERT_FALSE(fault) << "seed " << seed << ": " << fault->details;
    }
  }
}

TEST_F(Attention, AMergeKeepsAnInfiniteValue) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16, DType::kFloat32}) {
    const Tensors finite{{"out", TensorData::filled(dtype, {1, 1, 8}, 1)},
                         {"lse", TensorData::filled(DType::kFloat32, {1, 1}, 0)}};
    Tensors overflowed = finite;
    store_real(dtype, overflowed.at("out").at(3), -INFINITY);
    const TensorData out = merged(finite, overflowed).at("out");
    for (int64_t i = 0; i < 8; ++i) EXPECT_EQ(load_real(dtype, out.at(i)), i == 3 ? -INFINITY : 1);
  }
}

TEST_F(Attention, TakesMoreSequencesThanAGridHasRows) {
  Draw draw(1, Scale::kSmall);
  Integers lengths(70'000, is_emulated() ? 0 : 2);
  lengths.front() = lengths[65'536] = lengths.back() = 3;
  const harness::Verdict verdict =
      run_case(attention_case({DType::kFloat16, lengths, lengths, 2, 1, 8}, draw), *backend);
  EXPECT_EQ(verdict.status, harness::Verdict::Status::kPassed) << verdict.fault.details;
}

// The reference would take minutes here, but with equal scores the answer is known.
TEST_F(Attention, CountsTheKeysOfAVeryLongCausalSequence) {
  const int64_t length = is_emulated() ? 700 : 70'000;
  Draw draw(1, Scale::kSmall);
  Case call = attention_case({DType::kFloat32, {length}, {length}, 1, 1, 1}, draw);
  call.set("v", harness::real_tensor(DType::kFloat32, {length, 1, 1},
                                     [](int64_t key) { return key % 2; }));
  call.set("softmax_scale", 0.0);
  call.set("causal", true);
  const Tensors got = evaluate(call, *backend).outputs;
  for (int64_t query = 0; query < length; ++query) {
    const auto seen = static_cast<double>(query + 1);
    ASSERT_NEAR(load_real(DType::kFloat32, got.at("out").at(query)), std::floor(seen / 2) / seen,
                1e-7);
    ASSERT_NEAR(load_real(DType::kFloat32, got.at("lse").at(query)), std::log(seen), 2e-6);
  }
}

class TensorCores : public Attention, public ::testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    Attention::SetUp();
    if (IsSkipped()) return;
    int major = 0;
    ASSERT_EQ(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0), cudaSuccess);
    if (std::string_view(GetParam()).starts_with("hopper") && major != 9)
      GTEST_SKIP() << "this variant runs only on a Hopper GPU";
  }

  static void force_variant(Case& call) {
    call.conditions.variant = GetParam();
    if (call.conditions.variant != "decode") return;
    for (const char* name : {"cu_seqlens_q", "cu_seqlens_k"})
      call.tensor(name).convert(DType::kInt32);
  }

  harness::Verdict run(Case call) {
    force_variant(call);
    return run_case(call, *backend);
  }

  // The sizes that this variant takes.
  static Integers head_sizes(Integers sizes) {
    if (std::string_view(GetParam()).starts_with("hopper_medium"))
      std::erase_if(sizes, [](int64_t size) { return size > 128; });
    return sizes;
  }

  void expect_passes(Case call) {
    for (const bool causal : {false, true}) {
      call.set("causal", causal);
      const harness::Verdict verdict = run(call);
      EXPECT_EQ(verdict.status, harness::Verdict::Status::kPassed) << verdict.fault.what << "\n"
                                                                   << verdict.fault.details;
    }
  }
};

TEST_P(TensorCores, KeepANeighboursNanOut) {
  for (const int64_t size : head_sizes({64, 72, 128, 256})) {
    Draw draw(size, Scale::kSmall);
    Case call = attention_case({DType::kBfloat16, {5, 3, 33}, {81, 50, 7}, 3, 1, size}, draw);
    for (const char* name : {"k", "v"}) {
      for (int64_t i = 81 * size; i < 131 * size; ++i)
        store_real(DType::kBfloat16, call.tensor(name).at(i), NAN);
    }
    expect_passes(call);
  }
}

TEST_P(TensorCores, AverageTheLargestValuesUnderRisingAndHugeScores) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16}) {
    for (const double slope : {0.0, 0.02, -0.02, 100.0, -100.0}) {
      Draw draw(1, Scale::kSmall);
      Case call = attention_case({dtype, {20}, {400}, 1, 1, 8}, draw);
      call.set("q", harness::real_tensor(dtype, {20, 1, 8},
                                         [&](int64_t) { return 1 + 100 * std::abs(slope); }));
      call.set("k", harness::real_tensor(dtype, {400, 1, 8}, [&](int64_t i) {
                 return slope * static_cast<double>(i >> 3);
               }));
      call.set("v", harness::real_tensor(dtype, {400, 1, 8},
                                         [](int64_t i) { return i % 7 == 0 ? -1e39 : 1e39; }));
      expect_passes(call);
    }
  }
}

// No step adds much to the weights' total, but all of them together do.
TEST_P(TensorCores, AverageTheLargestValuesOverManyEqualScores) {
  Draw draw(1, Scale::kSmall);
  Case call = attention_case({DType::kBfloat16, {1}, {6000}, 1, 1, 8}, draw);
  call.set("k", harness::real_tensor(DType::kBfloat16, {6000, 1, 8}, [](int64_t) { return 256; }));
  call.set("v", harness::real_tensor(DType::kBfloat16, {6000, 1, 8},
                                     [](int64_t i) { return i % 7 == 0 ? -1e39 : 1e39; }));
  for (const double query : {0, -256}) {
    call.set("q",
             harness::real_tensor(DType::kBfloat16, {1, 1, 8}, [&](int64_t) { return query; }));
    expect_passes(call);
  }
}

// Two rows rise in alternate steps: one slowly enough to keep its base, and one so fast that it has
// the whole warp look for maxima just when the first has none.
TEST_P(TensorCores, FollowRowsThatRiseInTurn) {
  constexpr int64_t kSteps = 120;
  for (const int64_t step_keys : {64, 80}) {
    for (const bool is_from_the_end : {false, true}) {
      const int64_t keys = kSteps * step_keys;
      Draw draw(1, Scale::kSmall);
      Case call = attention_case({DType::kBfloat16, {2}, {keys}, 1, 1, 8}, draw);
      call.set("softmax_scale", 1.0);
      call.set("q", harness::real_tensor(DType::kBfloat16, {2, 1, 8},
                                         [](int64_t i) { return i % 9 == 0 ? 1 : 0; }));
      call.set("k", harness::real_tensor(DType::kBfloat16, {keys, 1, 8}, [&](int64_t i) {
                 const int64_t step = (is_from_the_end ? keys - 1 - i / 8 : i / 8) / step_keys;
                 if (i % 8 == 0) return step % 2 == 0 ? step : -1000;
                 return step % 2 == 1 ? 16 * step : 0;
               }));
      call.set("v", harness::real_tensor(DType::kBfloat16, {keys, 1, 8},
                                         [](int64_t i) { return i % 7 == 0 ? -1e39 : 1e39; }));
      expect_passes(call);
    }
  }
}

// A row of many keys is damped further. Weights that are nearly too small for a float32 still count
// there, if their values are the largest.
TEST_P(TensorCores, KeepTheSmallestWeightsOfTheLargestValues) {
  for (const int64_t keys : {40, 128, 600}) {
    Draw draw(1, Scale::kSmall);
    Case call = attention_case({DType::kBfloat16, {12}, {keys}, 1, 1, 8}, draw);
    const auto is_top = [&](int64_t i) { return i / 8 == keys - 12; };
    call.set("softmax_scale", std::numbers::ln2);
    call.set("q", harness::real_tensor(DType::kBfloat16, {12, 1, 8},
                                       [](int64_t i) { return i % 8 == 0 ? 112 + i / 8 : 0; }));
    call.set("k", harness::real_tensor(DType::kBfloat16, {keys, 1, 8},
                                       [&](int64_t i) { return is_top(i) ? 0 : -1; }));
    call.set("v", harness::real_tensor(DType::kBfloat16, {keys, 1, 8},
                                       [&](int64_t i) { return is_top(i) ? 0 : 1e39; }));
    expect_passes(call);
  }
}

// With two to four causal tiles for each block, some blocks take a pair of the longest.
TEST_P(TensorCores, TakeEveryTileOfOneLongSequence) {
  if (is_emulated()) GTEST_SKIP() << "only a kernel with one block on a multiprocessor pairs tiles";
  for (const int64_t tokens : {140, 220}) {
    Draw draw(1, Scale::kSmall);
    expect_passes(attention_case({DType::kBfloat16, {tokens}, {tokens + 9}, 256, 2, 8}, draw));
  }
}

// Round each width of a first step, with rows for one, two and three warpgroups.
TEST_P(TensorCores, TakeEveryEdgeOfAStepAndOfATile) {
  for (const int64_t size : is_emulated() ? Integers{8, 72} : Integers{8, 72, 88}) {
    Integers queries;
    Integers keys;
    for (int64_t edge = 16; edge <= (is_emulated() ? 80 : 256); edge += 16) {
      for (const int64_t count : {1, 64, 65, 128, 129, 192, 193}) {
        if (is_emulated() && count > 1 && count != 65) continue;
        queries.insert(queries.end(), {count, count});
        keys.insert(keys.end(), {edge, edge + 1});
      }
    }
    Draw draw(size, Scale::kSmall);
    expect_passes(attention_case({DType::kBfloat16, queries, keys, 1, 1, size}, draw));
  }
}

TEST_P(TensorCores, TakeValuesNarrowerThanTheKeys) {
  Draw draw(1, Scale::kSmall);
  Case call = attention_case(
      {DType::kBfloat16, {140, 1}, {270, 129}, 1, 1, head_sizes({128, 192}).back()}, draw);
  call.set("v", harness::real_tensor(DType::kBfloat16, {399, 1, 120},
                                     [&](int64_t) { return harness::about_normal(draw); }));
  expect_passes(call);
}

TEST_P(TensorCores, ShowANonFiniteInputInEveryResultThatItReaches) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16}) {
    for (const double value : {double{INFINITY}, double{-INFINITY}, double{NAN}}) {
      Draw draw(1, Scale::kSmall);
      Case call = attention_case({dtype, {20}, {200}, 1, 1, 8}, draw);
      force_variant(call);
      store_real(dtype, call.tensor("v").at(130 * 8 + 5), value);
      const TensorData out = evaluate(call, *backend).outputs.at("out");
      for (int64_t i = 0; i < out.count(); ++i)
        ASSERT_EQ(std::isfinite(load_real(dtype, out.at(i))), i % 8 != 5) << value << " at " << i;
      for (const char* name : {"k", "q"}) {
        store_real(dtype, call.tensor(name).at(10), value);
        expect_passes(call);
      }
    }
  }
}

// A warpgroup then has 21 tokens and a spare row.
TEST_P(TensorCores, TakeGroupsOfThreeHeads) {
  Draw draw(1, Scale::kSmall);
  expect_passes(attention_case({DType::kFloat16, {43, 63, 64}, {90, 63, 20}, 3, 1, 72}, draw));
}

// More tiles than the device has blocks, so that each block runs on from one tile into the next.
TEST_P(TensorCores, TakeManyRaggedTiles) {
  for (const int64_t size : head_sizes({8, 72, 104, 136})) {
    Draw draw(size, Scale::kSmall);
    const int64_t batch = is_emulated() ? 6 : 500;
    Integers queries(batch);
    Integers keys(batch);
    for (int64_t i = 0; i < batch; ++i) {
      queries[i] = i % 50 == 1 ? 70 : draw.below(4);
      keys[i] = draw.below(i % 5 == 0 ? 330 : 40);
    }
    expect_passes(attention_case({DType::kFloat16, queries, keys, 6, 3, size}, draw));
  }
}

// Under the causal mask, whole tiles then see no key.
TEST_P(TensorCores, TakeFarMoreQueriesThanKeys) {
  Draw draw(1, Scale::kSmall);
  expect_passes(attention_case({DType::kBfloat16, {400, 2}, {140, 70}, 2, 1, 8}, draw));
}

// On a Hopper the paged kernels split such calls, in teams if the boundaries have 32 bits.
TEST_P(TensorCores, TakeEquallyManyQueriesOnEarlierKeys) {
  if (!std::string_view(GetParam()).starts_with("hopper"))
    GTEST_SKIP() << "only Hopper has other kernels for such calls";
  for (const int64_t size : head_sizes({64, 128, 192, 256})) {
    Draw draw(size, Scale::kSmall);
    Case call = attention_case({DType::kBfloat16, {30, 30, 30}, {701, 7, 150}, 7, 1, size}, draw);
    for (const DType dtype : {DType::kInt32, DType::kInt64}) {
      for (const char* name : {"cu_seqlens_q", "cu_seqlens_k"}) call.tensor(name).convert(dtype);
      expect_passes(call);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Variants, TensorCores,
                         ::testing::Values("decode", "mma", "mma_split", "hopper", "hopper_split",
                                           "hopper_medium", "hopper_medium_split", "hopper_narrow",
                                           "hopper_narrow_split"),
                         [](const auto& info) { return std::string(info.param); });

class Scatter : public OnDevice {};

TEST_F(Scatter, ReadsTokensPastTwoToThe31) {
  if (is_emulated()) GTEST_SKIP() << "the emulator would take an hour over the first request";
  constexpr int64_t kFirstLength = (int64_t{1} << 31) + 5;
  Case call{.op = "scatter_req_token_ids"};
  call.set("flat_in", harness::int64s({7, 8, 9}));
  shift_rows(call.tensor("flat_in"), kFirstLength);
  call.set("offsets", harness::int64s({0, kFirstLength, kFirstLength + 3}));
  call.set("req_pool_indices", harness::int64s({1, 0}));
  call.set("pool_out", harness::unwritten(DType::kInt32, {2, 4}));
  const harness::Verdict verdict = run_case(call, *backend);
  if (verdict.status == harness::Verdict::Status::kSkipped) GTEST_SKIP() << verdict.fault.what;
  EXPECT_EQ(verdict.status, harness::Verdict::Status::kPassed) << verdict.fault.details;
}

}  // namespace
}  // namespace kvassay::testing
