// What the guard notices.
#include <thread>

#include "harness/backends/device/captured_graph.h"
#include "tests/device/guarded_pool.h"

namespace kvassay::testing {
namespace {

using namespace ::testing;
using GuardChecks = GuardedPool;

TEST_F(GuardChecks, AStepIsTwoLaunchesThatAGraphReplays) {
  config.real_kv_hash_mode = RealKvHashMode::kAll;
  config.check_tokens = true;
  Guard guard(config);
  const GuardBatch batch = extend(1, 9, 1);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  step(guard, batch);
  cudaGraph_t captured = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream, &captured), cudaSuccess);
  size_t nodes = 0;
  ASSERT_EQ(cudaGraphGetNodes(captured, nullptr, &nodes), cudaSuccess);
  cudaGraphDestroy(captured);
  EXPECT_EQ(nodes, 2);

  const harness::CapturedGraph graph(stream, [&] { step(guard, batch); });
  step(guard, extend(1, 0, 9));
  for (int i = 0; i < 3; ++i) graph.replay(stream);
  damage(group().v_layers[5], kContext + 4, kSlotBytes - 1);
  graph.replay(stream);
  const auto found = verdict(guard);
  ASSERT_THAT(found, ElementsAre(row_of(3, kContext + 4, kReasonRealKvHash)));
  EXPECT_EQ(found[0].step, 4);
  EXPECT_EQ(found[0].req_pool_idx, 1);
  EXPECT_EQ(found[0].expected_position, 4);
  EXPECT_NE(found[0].kv_hash, found[0].stored_kv_hash);
}

#ifdef KVASSAY_EMULATOR
TEST_F(GuardChecks, NoCallAllocatesOrIsTheFirstToLaunchAKernel) {
  config.check_tokens = true;
  const std::vector batches{extend(1, 0, kContext - 4), extend(1, kContext - 4, 3),
                            extend(1, kContext - 1, 1)};
  const GuardTokens tokens{list({1}), list({0}), list(run_of(100, kContext)), list({kContext})};
  const GuardCache cache{list({kContext}), list({0}), list({-1})};
  for (const auto hashing :
       {RealKvHashMode::kNone, RealKvHashMode::kPartial, RealKvHashMode::kAll}) {
    config.real_kv_hash_mode = hashing;
    emulator::take_usage();
    Guard guard(config);
    const emulator::Usage construction = emulator::take_usage();
    EXPECT_GT(construction.allocations, 0);

    std::thread([&] {
      guard.record_tokens(tokens, stream);
      for (const GuardBatch& batch : batches) step(guard, batch);
      guard.sweep(cache, stream);
    }).join();
    guard.poll(stream, std::ssize(batches));
    EXPECT_THAT(verdict(guard), IsEmpty());
    const emulator::Usage serving = emulator::take_usage();
    EXPECT_EQ(serving.allocations, 0);
    EXPECT_EQ(serving.occupancy_queries, 0);
    EXPECT_EQ(serving.kernels, construction.kernels);
  }
}
#endif

// The launches ask to start early, which CUDA allows only straight after another kernel.
TEST_F(GuardChecks, AGraphMayHaveCopiesStraightBeforeEitherLaunch) {
  config.real_kv_hash_mode = RealKvHashMode::kAll;
  Guard guard(config);
  const GuardBatch batch = extend(1, 9, 1);
  const Tensor token = list({77});
  const auto copy_token_to = [&](void* target) {
    check_cuda(cudaMemcpyAsync(target, token.data, 8, cudaMemcpyDeviceToDevice, stream),
               "cudaMemcpyAsync");
  };
  const harness::CapturedGraph graph(stream, [&] {
    copy_token_to(batch.input_ids.data);
    guard.before_forward(batch, stream);
    copy_token_to(group().k_layers[0].tensor.as<uint8_t>() + (kContext + 9) * kSlotBytes);
    guard.after_forward(stream);
  });
  step(guard, extend(1, 0, 9));
  graph.replay(stream);
  step(guard, extend(1, 10, 1));
  EXPECT_THAT(verdict(guard), IsEmpty());

  damage(group().k_layers[0], kContext + 9);
  step(guard, extend(1, 11, 1));
  const auto found = verdict(guard);
  ASSERT_THAT(found, ElementsAre(row_of(2, kContext + 9, kReasonRealKvHash)));
  EXPECT_EQ(found[0].stored_token, 77);
}

TEST_F(GuardChecks, HashesJustTheChosenLayersAndBytes) {
  config.real_kv_hash_mode = RealKvHashMode::kPartial;
  config.hashed_layers = {4, 1};
  Guard guard(config);
  step(guard, extend(1, 0, 2 * kLayers));
  for (int64_t layer = 0; layer < kLayers; ++layer) {
    damage(group().k_layers[layer], kContext + layer, 15);
    damage(group().k_layers[layer], kContext + kLayers + layer, 16);
  }
  step(guard, extend(1, 2 * kLayers, 1));
  EXPECT_THAT(verdict(guard), ElementsAre(row_of(2, kContext + 1, kReasonRealKvHash),
                                          row_of(2, kContext + 4, kReasonRealKvHash)));
}

TEST_F(GuardChecks, ReportsAZeroedAndAWildEntryOfTheTable) {
  Guard guard(config);
  step(guard, extend(1, 0, 8));
  poke<int32_t>(config.req_to_token, kContext + 2, 0);
  poke<int32_t>(config.req_to_token, kContext + 5, 1 << 30);
  step(guard, extend(1, 8, 1));
  const auto found = verdict(guard);
  EXPECT_THAT(found, Contains(row_of(0, 0, kReasonBadIndex)));
  EXPECT_THAT(found, Contains(row_of(0, 1 << 30, kReasonBadIndex)));
}

TEST_F(GuardChecks, ReportsANegativeLengthButForPadding) {
  Guard guard(config);
  step(guard, {list({1, 0}), list({}), list({}), list({}), list({-4, -1}), list({-3, -1})});
  EXPECT_THAT(verdict(guard),
              ElementsAre(row_of(0, -4, kReasonBadIndex), row_of(0, -3, kReasonBadIndex)));
}

TEST_F(GuardChecks, ForgetsARowsTokensFromWhereNewOnesAreRecorded) {
  config.check_tokens = true;
  Guard guard(config);
  guard.record_tokens(
      {list({2, 0, 1}), list({0, 0, 0}), list({7, 100, 101, 9, 9, 9}), list({1, 4, 5})}, stream);
  step(guard, extend(1, 0, 6));
  guard.record_tokens({list({1}), list({2}), list({102})}, stream);
  step(guard, extend(1, 6, 1));
  EXPECT_THAT(verdict(guard), IsEmpty());

  guard.record_tokens(
      {list({1}), list({3}), list(Integers(2 * kContext, 104)), list({2 * kContext})}, stream);
  step(guard, extend(1, 5, 1));
  const auto found = verdict(guard);
  ASSERT_THAT(found, ElementsAre(row_of(0, kContext + 3, kReasonVerifyToken),
                                 row_of(2, kContext + 3, kReasonVerifyToken)));
  EXPECT_EQ(found[0].expected_token, 104);

  guard.record_tokens({list({kRows, 1, 2}), list({0, -3, 0}), list({1, 2, 3}), list({1, 1, 2})},
                      stream);
  EXPECT_THAT(verdict(guard),
              UnorderedElementsAre(row_of(0, kRows, kReasonBadIndex),
                                   row_of(0, -3, kReasonBadIndex), row_of(0, 4, kReasonBadIndex)));

  guard.record_tokens({list({1, 0}), list({0, 0}), list({}), list({-4, -1})}, stream);
  EXPECT_THAT(verdict(guard), ElementsAre(row_of(0, -4, kReasonBadIndex)));
  step(guard, extend(1, 5, 1));
  EXPECT_THAT(verdict(guard), SizeIs(2)) << "the row's tokens are still known";
}

TEST_F(GuardChecks, SweepsInSlicesAndClaimsSuccessOnlyOnceItKnows) {
  config.real_kv_hash_mode = RealKvHashMode::kAll;
  Guard guard(config);
  step(guard, extend(1, 0, 60));
  const auto sweep = [&](int64_t first) {
    Integers previous = run_of(kContext + first - 1, 20);
    if (first == 0) previous[0] = -1;
    guard.sweep({list(run_of(kContext + first, 20)), list(run_of(first, 20)), list(previous)},
                stream, first == 40);
  };
  for (const int64_t first : {0, 20, 40}) sweep(first);
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_THAT(verdict(guard), IsEmpty());
  EXPECT_THAT(notes, ElementsAre("[canary] sweep succeeded 1 times (last_step=0)"));

  damage(group().k_layers[0], kContext + 20);
  sweep(0);
  EXPECT_THAT(verdict(guard), IsEmpty());
  sweep(20);
  EXPECT_THAT(verdict(guard), ElementsAre(row_of(4, kContext + 20, kReasonRealKvHash)));
  sweep(40);
  EXPECT_THAT(verdict(guard), IsEmpty());
  EXPECT_EQ(guard.stats().sweep_passes, 2);
  EXPECT_EQ(notes.size(), 1);
}

TEST_F(GuardChecks, APassWithARefusedSliceIsNotCounted) {
  config.mode = GuardMode::kLog;
  Guard guard(config);
  const GuardCache nothing{list({}), list({}), list({})};
  guard.sweep({}, stream, false);
  guard.sweep(nothing, stream, false);
  guard.sweep(nothing, stream, true);
  guard.flush(stream);
  EXPECT_THAT(notes, IsEmpty());
  EXPECT_EQ(guard.stats().sweep_passes, 0);

  guard.sweep(nothing, stream, true);
  guard.flush(stream);
  EXPECT_THAT(notes, ElementsAre(HasSubstr("sweep succeeded 1 times")));
}

TEST_F(GuardChecks, ARefusedSecondHeadLeavesTheStepOpen) {
  Guard guard(config);
  guard.before_forward(extend(1, 0, 4), stream);
  EXPECT_THROW(guard.before_forward(extend(2, 0, 1), stream), Error);
  guard.after_forward(stream);
  step(guard, extend(1, 4, 1));
  EXPECT_THAT(verdict(guard), IsEmpty());
}

TEST_F(GuardChecks, CanariesThatMoveWithTheirKvShowDamageOnTheWay) {
  config.real_kv_hash_mode = RealKvHashMode::kPartial;
  Guard prefill(config);
  Guard decode(config);
  step(prefill, extend(3, 0, 10));
  damage(group().k_layers[2], 3 * kContext + 9);
  const std::vector<Tensor> from = prefill.canary_buffers(0);
  ASSERT_EQ(from.size(), 4);
  for (size_t i = 0; i < from.size(); ++i) {
    ASSERT_EQ(cudaMemcpyAsync(decode.canary_buffers(0)[i].data, from[i].data,
                              from[i].element_count(), cudaMemcpyDeviceToDevice, stream),
              cudaSuccess);
  }
  step(decode, extend(3, 10, 1));
  EXPECT_THAT(verdict(prefill), IsEmpty());
  EXPECT_THAT(verdict(decode), ElementsAre(row_of(2, 3 * kContext + 9, kReasonRealKvHash)));
  EXPECT_THROW(decode.canary_buffers(1), std::out_of_range);
}

TEST_F(GuardChecks, TakesTheStatedMemoryForEachSlot) {
  const auto bytes_a_slot = [&] {
    group().slots = kSlots - 1;
    const int64_t fewer = Guard(config).stats().device_bytes;
    group().slots = kSlots;
    return Guard(config).stats().device_bytes - fewer;
  };
  EXPECT_EQ(bytes_a_slot(), 64);
  config.real_kv_hash_mode = RealKvHashMode::kAll;
  EXPECT_EQ(bytes_a_slot(), 128);
  config.mode = GuardMode::kNone;
  Guard none(config);
  step(none, {});
  none.poll(stream, 1000);
  none.flush(stream);
  EXPECT_EQ(none.stats().device_bytes, 0);
}

}  // namespace
}  // namespace kvassay::testing
