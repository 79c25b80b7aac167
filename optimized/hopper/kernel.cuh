// Packed attention on Hopper's tensor cores: persistent blocks, each of one producer and up to
// three consumers.
#pragma once

#include "optimized/hopper/overlapping_consumer.cuh"
#include "optimized/hopper/producer.cuh"
#include "optimized/hopper/serial_consumer.cuh"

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
  const Params& p = pending.wait();
  extern __shared__ __align__(kPanelAlignment) uint4 panels[];
  auto& shared = *reinterpret_cast<Shared<kShape>*>(panels);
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

  const int group = uniform(thread_in_block() / kGroupThreads);
  if (group == kShape.consumers) {
    if constexpr (kMovesRegisters<kShape>) give_up_registers<kShape.consumers == 2 ? 40 : 32>();
    if (thread_in_block() % kGroupThreads < kWarpSize) Producer<kShape>(p, shared).run();
  } else {
    if constexpr (kMovesRegisters<kShape>) take_registers<kShape.consumers == 2 ? 232 : 160>();
    using Consumer = std::conditional_t<kShape.overlaps, OverlappingConsumer<kDtype, kShape>,
                                        SerialConsumer<kDtype, kShape>>;
    Consumer(p, shared, group).run();
  }
}

// The most heads that need hardly more tiles than any other number, for the average sequence. With
// more heads a tile has fewer tokens, and a causal mask wastes less of it.
inline int heads_in_a_tile(const AttentionProblem& p) {
  int best = 1;
  int64_t fewest_tiles = INT64_MAX;
  for (int heads = 1; heads <= std::min<int64_t>(p.group, kGroupRows); ++heads) {
    if (p.group % heads != 0) continue;
    const int64_t tiles =
        p.group / heads * ceil_div(ceil_div(p.query_count, p.batch), kGroupRows / heads);
    fewest_tiles = std::min(fewest_tiles, tiles);
    if (tiles <= fewest_tiles + fewest_tiles / 8) best = heads;
  }
  return best;
}

template <DType kDtype, class Named>
void launch(const AttentionProblem& problem, uint32_t* counter, const CurrentDevice& device,
            cudaStream_t stream) {
  constexpr Shape kShape = Named::kShape;
  constexpr int kCacheBytes = 32 << 20;
  const int64_t heads = problem.kv_heads * problem.group;
  const int tile_heads = heads_in_a_tile(problem);
  const int group_tokens = kGroupRows / tile_heads;
  const Params params{
      .q = TokenMap::of(problem.q, problem.query_count, heads, group_tokens, tile_heads),
      .k = TokenMap::of(problem.k, problem.key_count, problem.kv_heads, kShape.keys, 1),
      .v = TokenMap::of(problem.v, problem.key_count, problem.kv_heads, kShape.keys, 1),
      .problem = problem,
      .schedule = {.tile_tokens = group_tokens * kShape.consumers,
                   .tile_heads = tile_heads,
                   .head_sets = static_cast<int>(heads / tile_heads),
                   .sets_a_kv_head = static_cast<int>(problem.group / tile_heads),
                   .keys_in_cache =
                       kCacheBytes / static_cast<int>(2 * (problem.k.size + problem.v.size)),
                   .drawn = counter},
      .scale = SoftmaxScale::of(problem.scale),
      .group_tokens = group_tokens,
      .head_reciprocal = ceil_div(1 << 16, tile_heads)};

  const Kernel<Params> kernel{attention_kernel<kDtype, Named>, kThreads<kShape>,
                              sizeof(Shared<kShape>)};
  kernel.allow_shared_bytes(sizeof(Shared<kShape>));
  const int64_t most_tiles = (problem.query_count / params.schedule.tile_tokens + problem.batch) *
                             params.schedule.head_sets;
  if (counter != nullptr)
    check_cuda(cudaMemsetAsync(counter, 0, sizeof(*counter), stream), "cudaMemsetAsync");
  kernel.launch(std::min(most_tiles, kernel.resident_blocks(device)), stream, params);
}

}  // namespace kvassay::hopper
