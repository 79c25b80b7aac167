#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "core/real.h"
#include "harness/generation/case_generator.h"
#include "tests/support/attention.h"
#include "tests/support/cases.h"

namespace kvassay::harness {
namespace {

using Seen = std::map<std::string, bool>;

void note_sizes(const Case& call, Seen& seen) {
  const Integers queries = call.tensor("cu_seqlens_q").integers();
  const Integers keys = call.tensor("cu_seqlens_k").integers();
  seen["over 65535 sequences"] |= queries.size() > 65'536;
  for (size_t i = 1; i < queries.size(); ++i) {
    const int64_t m = queries[i] - queries[i - 1];
    const int64_t n = keys[i] - keys[i - 1];
    seen["an empty sequence"] |= m == 0 && n == 0 && i + 1 < queries.size();
    seen["queries without keys"] |= m > 0 && n == 0;
    seen["rows hidden by the mask"] |= call.flag("causal") && m > n && n > 0;
    seen["over 32768 keys"] |= m > 0 && n > 32'768;
    seen["over 32768 queries"] |= m > 32'768;
  }
  const TensorData& q = call.tensor("q");
  for (const int64_t size : {1, 72, 96, 576})
    seen["head size " + std::to_string(size)] |= q.shape[2] == size;
  seen["an unaligned base"] |= q.first_byte() % 8 != 0;
  seen["a strided lse"] |= call.has("lse") && !call.tensor("lse").view(nullptr).is_contiguous();
  seen["offsets past 2^31"] |= call.tensor("k").span().end / element_bytes(q.dtype) > int64_t{1}
                                                                                          << 31;
}

void note_values(const Case& call, const reference::Outcome& outcome, Seen& seen) {
  if (!outcome.estimates.contains("lse")) return;
  const TensorData& v = call.tensor("v");
  bool has_nan = false;
  for (int64_t i = 0; i < v.count(); ++i) has_nan |= std::isnan(load_real(v.dtype, v.at(i)));
  for (const reference::Estimate& lse : outcome.estimates.at("lse")) {
    seen["scores near 1e11"] |= lse.exact > 3e10 && lse.exact < 3e11;
    seen["scores below -5e4"] |= lse.exact < -5e4 && lse.exact > -1e5;
    seen["a NaN in another sequence"] |= has_nan && std::isfinite(lse.exact);
  }
}

TEST(AttentionGenerator, ReachesWhatHasBrokenOtherKernels) {
  const Op& op = *find_op("attention_varlen");
  Seen seen;
  const auto has_seen_all = [&] {
    return seen.size() == 16 &&
           std::ranges::all_of(seen, [](const auto& entry) { return entry.second; });
  };
  const Op* only_op = &op;
  const CaseGenerator generator({&only_op, 1}, FuzzProfile::of("emulator"));
  constexpr auto kCapacity = LargeCallPlan::Kind::kCapacity;
  for (uint8_t seed = 0; seed < 40; ++seed) {
    const LargeCallPlan past_2_to_16{kCapacity, seed % op.lanes(kCapacity), 3};
    if (const auto call = generator.make({.input = {seed}, .large = past_2_to_16}))
      note_sizes(*call, seen);
  }
  for (int seed = 0; seed < 50'000 && !has_seen_all(); ++seed) {
    const Case call = testing::fuzzed_case(seed, &op);
    if (call.expect) continue;
    const reference::Outcome outcome = testing::evaluate(call, *make_reference_backend()).outcome;
    if (outcome.bad_data) continue;
    note_sizes(call, seen);
    note_values(call, outcome, seen);
  }
  EXPECT_TRUE(has_seen_all()) << ::testing::PrintToString(seen);
}

}  // namespace
}  // namespace kvassay::harness
