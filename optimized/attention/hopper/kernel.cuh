// Packed attention on Hopper's tensor cores: persistent blocks, each of one producer and up to
// three consumers.
#pragma once

#include "optimized/attention/hopper/overlapping_consumer.cuh"
#include "optimized/attention/hopper/producer.cuh"
#include "optimized/attention/hopper/serial_consumer.cuh"

namespace kvassay::hopper {

// Consumers that fill a multiprocessor need more than an even share of its registers, which only a
// whole warpgroup can give up.
template <Shape kShape>
inline constexpr bool kMovesRegisters = kShape.consumers > 1 && kShape.blocks == 1;
template <Shape kShape>
inline constexpr int kThreads =
    kShape.consumers * kGroupThreads + (kMovesRegisters<kShape> ? kGroupThreads : kWarpSize);

// The shape comes inside a type, since nvcc cannot launch a template of a class's value.
template <DType kDtype, class Named>
__global__ void __launch_bounds__(kThreads<Named::kShape>, Named::kShape.blocks)
    attention_kernel(const __grid_constant__ Pending<Params> pending) {
  constexpr Shape kShape = Named::kShape;
  extern __shared__ __align__(kPanelAlignment) uint4 panels[];
  auto& shared = *reinterpret_cast<Shared<kShape>*>(panels);
  if (thread_in_block() == kWarpSize) {
    const Params& early = pending.before_waiting();
    for (const TokenMap* tensor : {&early.k, &early.q, &early.v}) prefetch_map(&tensor->map);
  }
  if (thread_in_block() == 0) {
    constexpr int kReadingWarps = kShape.consumers * kGroupThreads / kWarpSize;
    shared.q_ring.reset(kReadingWarps * kWarpSize);
    shared.k_ring.reset(kReadingWarps);
    shared.v_ring.reset(kReadingWarps);
  }
  // If a tile's heads do not divide 64, no copy fills the last rows.
  for (size_t i = thread_in_block(); i < sizeof(shared.q) / sizeof(uint4); i += kThreads<kShape>)
    panels[i] = {};
  publish_to_async_units();
  __syncthreads();
  const Params& p = pending.wait();
  if (p.call.sharing.most_pieces > 1 || kShape.consumers > 1) let_next_kernel_start();

  const int group = uniform(thread_in_block() / kGroupThreads);
  if (group == kShape.consumers) {
    const bool produces = uniform(thread_in_block() % kGroupThreads / kWarpSize) == 0;
    WalkerLane in_registers;
    Producer<kShape> producer(
        p, shared, kMovesRegisters<kShape> ? shared.walker[lane_in_warp()] : in_registers);
    // This needs more registers than the rest, so it comes before the warp gives them up.
    if (produces) producer.prepare();
    if constexpr (kMovesRegisters<kShape>) give_up_registers<kShape.consumers == 2 ? 40 : 32>();
    if (produces) producer.run();
  } else {
    if constexpr (kMovesRegisters<kShape>) take_registers<kShape.consumers == 2 ? 232 : 160>();
    using Consumer = std::conditional_t<kShape.overlaps, OverlappingConsumer<kDtype, kShape>,
                                        SerialConsumer<kDtype, kShape>>;
    Consumer(p, shared, group).run();
  }
}

template <DType kDtype, class Named>
bool launch(const AttentionProblem& problem, const Sharing& sharing, const CurrentDevice& device,
            cudaStream_t stream) {
  constexpr Shape kShape = Named::kShape;
  const Tiling tiling = Tiling::of(problem, kShape.consumers, kShape.keys);
  const auto q = TokenMap::of(problem.q, problem.query_count, problem.kv_heads * problem.group,
                              tiling.group_tokens, tiling.tile_heads);
  const auto k = TokenMap::of(problem.k, problem.key_count, problem.kv_heads, kShape.keys, 1);
  const auto v = TokenMap::of(problem.v, problem.key_count, problem.kv_heads, kShape.keys, 1);
  if (!q || !k || !v) return false;

  const Kernel<Params> kernel{attention_kernel<kDtype, Named>, kThreads<kShape>,
                              sizeof(Shared<kShape>)};
  kernel.allow_shared_bytes(sizeof(Shared<kShape>));
  const TensorCoreCall call =
      TensorCoreCall::of(problem, tiling, sharing, kernel.resident_blocks(device), device);
  call.launch(stream, [&](int blocks) { kernel.launch(blocks, stream, {*q, *k, *v, call}); });
  return true;
}

}  // namespace kvassay::hopper
