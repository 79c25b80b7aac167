// What the guard refuses.
#include <set>

#include "guard/rule_list.h"
#include "harness/backends/device/captured_graph.h"
#include "tests/device/guarded_pool.h"

namespace kvassay::testing {
namespace {

using namespace ::testing;
using GuardRules = GuardedPool;

template <class Given>
using Mistakes = std::vector<std::pair<std::function<void(Given&)>, std::string>>;

TEST_F(GuardRules, EveryLimitIsCheckedAtConstructionInEveryMode) {
  config.real_kv_hash_mode = RealKvHashMode::kAll;
  const Tensor mapping = list(run_of(0, kSlots));
  const auto layer = [](GuardConfig& c) -> RealKvSource& { return c.groups[0].v_layers[3]; };
  const Mistakes<GuardConfig> mistakes{
      {[](auto& c) { c.mode = GuardMode{3}; },
       "kv-canary: kv_canary must be one of none/log/raise, got '3'"},
      {[](auto& c) { c.real_kv_hash_mode = RealKvHashMode{-1}; },
       "real_kv_hash_mode must be none (0)"},
      {[](auto& c) { c.ring_capacity = 0; },
       "kv-canary: ViolationLog ring_capacity must be positive, got 0"},
      {[](auto& c) { c.ring_capacity = 1 << 21; }, "ring_capacity must be at most 1048576"},
      {[](auto& c) { c.req_to_token.shape[0] = 0; },
       "kv-canary: req_to_token_pool_size must be positive, got 0"},
      {[](auto& c) { c.req_to_token.shape[1] = 0; },
       "kv-canary: max_seq_len_per_req must be positive, got 0"},
      {[](auto& c) { c.req_to_token.shape[1] = c.req_to_token.strides[0] = 1 << 28; },
       "max_seq_len_per_req must be at most 134217728"},
      {[](auto& c) { c.req_to_token.dtype = DType::kInt64; },
       "req_to_token must have dtype torch.int32"},
      {[](auto& c) { c.req_to_token.rank = 1; }, "req_to_token must be 2-D"},
      {[](auto& c) { c.req_to_token.strides[0] = 1; }, "req_to_token must be contiguous"},
      {[](auto& c) { c.req_to_token.device = Device::host(); },
       "must be on a CUDA device, got cpu"},
      {[](auto& c) { c.write_req_capacity = -1; },
       "kv-canary: per_forward_write_req_capacity must be positive, got -1"},
      {[](auto& c) { c.write_req_capacity = 1 << 21; },
       "write_req_capacity must be at most 1048576"},
      {[](auto& c) { c.write_entry_capacity = 0; },
       "kv-canary: per_forward_write_entry_capacity must be positive, got 0"},
      {[](auto& c) { c.write_entry_capacity = int64_t{1} << 31; },
       "write_entry_capacity must be at most 2147483647"},

      {[](auto& c) { c.health_period = -1; }, "health_period must be non-negative, got -1"},
      {[](auto& c) { c.stats_period = -1; }, "stats_period must be non-negative, got -1"},
      {[](auto& c) { c.groups.clear(); }, "groups must be a full one"},
      {[](auto& c) { c.groups.push_back(c.groups[0]); }, "groups must be a full one"},
      {[](auto& c) { c.groups[0].slots = 0; },
       "kv-canary: pool_slot_count must be positive, got 0"},
      {[](auto& c) { c.groups[0].slots = kSlots + 1; },
       "must hold all 321 slots, got 320 (groups[0].k_layers[0])"},
      {[](auto& c) { c.groups[0].window = -1; }, "window must be non-negative"},
      {[](auto& c) { c.groups[0].window = 4; },
       "requires full_to_swa_index_mapping when swa_window_size > 0"},
      {[&](auto& c) { c.groups[0].full_to_swa_index_mapping = mapping; }, "requires a window"},
      {[&](auto& c) {
         c.groups[0] = {.slots = 1, .window = 1, .full_to_swa_index_mapping = list({})};
       },
       "must not be empty"},
      {[](auto& c) { c.groups[0].token_offset = -1; }, "token_offset must be in [0, 64]"},
      {[](auto& c) { c.groups[0].k_layers.clear(); },
       "needs at least one hashed layer in groups[0].k_layers"},
      {[](auto& c) { c.hashed_layers = {0, kLayers}; }, "hashed_layers must be in [0, 6), got 6"},
      {[](auto& c) { c.hashed_layers = {0}, c.real_kv_hash_mode = RealKvHashMode::kNone; },
       "hashed_layers requires a real_kv_hash_mode"},
      {[&](auto& c) { layer(c).num_bytes_per_token = 140; },
       "kv-canary: num_bytes_per_token must be a positive multiple of 8, got 140 "
       "(groups[0].v_layers[3])"},
      {[&](auto& c) { layer(c).num_bytes_per_token = 160; },
       "is 144 bytes wide but page_size=1 x num_bytes_per_token=160 needs 160"},
      {[&](auto& c) { layer(c).read_bytes = -16; },
       "kv-canary: read_bytes must be non-negative, got -16"},
      {[&](auto& c) { layer(c).read_bytes = 160; },
       "kv-canary: read_bytes must be <= num_bytes_per_token (144), got 160"},
      {[&](auto& c) { layer(c).read_bytes = 20; },
       "kv-canary: read_bytes must be a multiple of 8, got 20"},
      {[&](auto& c) { layer(c).page_size = 0; }, "page_size must be positive"},
      {[&](auto& c) { layer(c).page_size = 2; }, "a row for each slot has a page_size of 1, got 2"},
      {[&](auto& c) { layer(c).page_size = 4, layer(c).tensor.shape[0] = 80; },
       "must be [pages, page_size, ...], got shape (80, 2, 36)"},
      {[&](auto& c) { layer(c) = {Tensor::contiguous(mapping.data, DType::kUint8, {9, 144}), 7}; },
       "144 bytes is no page of 7 tokens"},
      {[](auto& c) { c.hashed_layers = {3}, c.groups[0].v_layers.resize(2); },
       "in groups[0].v_layers"},
      {[&](auto& c) {
         c.groups.push_back({.slots = 1, .window = 1, .full_to_swa_index_mapping = list({0})});
       },
       "each of the 320 full slots"},
      {[&](auto& c) { layer(c).tensor.rank = 1; }, "a layer must be at least 2-D"},
      {[&](auto& c) { layer(c).tensor.strides[0] = 1; },
       "a layer's rows must be contiguous, and must not overlap"},
      {[&](auto& c) { layer(c).tensor.strides[2] = 2; }, "a layer's rows must be contiguous"},
      {[&](auto& c) { layer(c).tensor.strides[0] += 1; },
       "row stride must be a multiple of 8 bytes"},
      {[&](auto& c) { layer(c).tensor.device = Device::cuda(1); },
       "a layer must be on req_to_token's device"},
      {[&](auto& c) { layer(c).tensor.data = mapping.as<int32_t>() + 1; },
       "a multiple of 8 bytes"}};
  for (const auto& [make, message] : mistakes) {
    for (const GuardMode mode : {GuardMode::kNone, GuardMode::kLog, GuardMode::kRaise}) {
      GuardConfig wrong = config;
      wrong.mode = mode;
      make(wrong);
      EXPECT_THAT([&] { const Guard guard(wrong); }, ThrowsMessage<Error>(HasSubstr(message)));
    }
  }
}

TEST_F(GuardRules, AWrongBatchIsRefusedAndTheNextStepIsGuarded) {
  Guard guard(config);
  const Mistakes<GuardBatch> mistakes{
      {[&](auto& b) { b.req_pool_indices = list(Integers(6)); },
       "kv-canary: forward_batch.batch_size=6 exceeds pre-allocated write_req_capacity=5"},
      {[&](auto& b) { b.input_ids = list(Integers(321)); },
       "kv-canary: forward_batch token count=321 exceeds pre-allocated write_entry_capacity=320"},
      {[](auto& b) { b.positions.shape[0] = 1; }, "positions length must be 2, got 1"},
      {[](auto& b) { b.out_cache_loc.dtype = DType::kInt32; },
       "out_cache_loc must have dtype torch.int64"},
      {[](auto& b) { b.input_ids.strides[0] = 2; }, "input_ids must be contiguous"},
      {[](auto& b) { b.prefix_lens->device = Device::host(); },
       "prefix_lens must be on req_to_token's device"},
      {[](auto& b) { b.extend_seq_lens->data = nullptr; },
       "extend_seq_lens must have a non-null address"},
      {[](auto& b) { b.expected_input_tokens = b.prefix_lens; },
       "expected_input_tokens length must be 2"},
      {[](auto& b) { b.prefix_lens.reset(); }, "must be given together"},
      {[](auto& b) { b.prefix_lens = b.extend_seq_lens = std::nullopt; },
       "each request has one token, got 2 for 1"}};
  for (const auto& [make, message] : mistakes) {
    GuardBatch wrong = extend(1, 0, 2);
    make(wrong);
    EXPECT_THAT([&] { guard.before_forward(wrong, stream); },
                ThrowsMessage<Error>(HasSubstr(message)));
  }
  step(guard, extend(1, 0, 2));
  guard.flush(stream);
  EXPECT_EQ(guard.stats().protected_tokens, 4);
}

TEST_F(GuardRules, OtherCallsAreRefusedWithTheirCause) {
  Guard guard(config);
  const Tensor one = list({1});
  const Tensor two = list({1, 2});
  const auto refused = [](const char* message) { return ThrowsMessage<Error>(HasSubstr(message)); };
  EXPECT_THAT(([&] { guard.record_tokens({one, one, one, two}); }),
              refused("req_all_ids_lens length 2 != batch_size 1; ForwardBatch snapshot diverged"));
  EXPECT_THAT(
      ([&] { guard.record_tokens({one, one, two}); }),
      refused("cumsum(req_all_ids_lens)=1 != req_all_ids_flat.numel()=2; snapshot inconsistent"));
  EXPECT_THAT(([&] { guard.sweep({one, one, two}); }), refused("previous_slots length must be 1"));
  EXPECT_THAT([&] { guard.after_forward(stream); }, refused("SimplePhaseChecker: phase mismatch"));
  guard.before_forward(extend(1, 0, 1), stream);
  EXPECT_THAT([&] { guard.before_forward(extend(1, 0, 1), stream); }, refused("phase mismatch"));

  const harness::CapturedGraph unspoilt(stream, [&] {
    EXPECT_THAT([&] { guard.poll(stream); }, refused("poll cannot be captured"));
    EXPECT_THAT([&] { guard.flush(stream); }, refused("flush cannot be captured"));
    EXPECT_THAT([&] { guard.close(stream); }, refused("close cannot be captured"));
    EXPECT_THAT(([&] { guard.sweep({one, one, one}, stream); }),
                refused("sweep cannot be captured"));
  });
  EXPECT_GT(guard.stats().device_bytes, 0) << "a refused close leaves the guard open";
}

TEST_F(GuardRules, ALayerMayHaveAnyRankFromTwo) {
  config.real_kv_hash_mode = RealKvHashMode::kAll;
  Tensor& layer = group().k_layers[0].tensor;
  for (int rank = 2; rank <= kMaxRank; ++rank) {
    Integers shape(rank, 1);
    shape.front() = kSlots;
    shape.back() = kSlotBytes;
    layer = Tensor::contiguous(layer.data, DType::kUint8, shape);
    EXPECT_NO_THROW(Guard{config}) << rank;
  }
}

TEST(GuardRuleList, HasEachRuleOfTheSettingsAndOfTheCallsOnce) {
  std::multiset<std::string> ids;
  for (const Rule& rule : guard::all_rules()) ids.insert(rule.id);
  for (const std::string& id : ids) EXPECT_EQ(ids.count(id), 1) << id;
  for (const char* id : {"guard.mode.range", "guard.req_to_token.dtype", "guard.input_ids.dtype"})
    EXPECT_TRUE(ids.contains(id)) << id;
}

}  // namespace
}  // namespace kvassay::testing
