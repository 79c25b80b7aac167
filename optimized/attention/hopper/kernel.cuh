// Attention on Hopper's tensor cores: persistent blocks, each of one producer and up to three
// consumers.
#pragma once

#include "optimized/attention/hopper/gatherer.cuh"
#include "optimized/attention/hopper/overlapping_consumer.cuh"
#include "optimized/attention/hopper/producer.cuh"
#include "optimized/attention/hopper/serial_consumer.cuh"

namespace kvassay::hopper {

// Consumers that fill a multiprocessor need more than an even share of its registers, which only a
// whole warpgroup can give up.
template <Shape kShape>
inline constexpr bool kMovesRegisters =
    kShape.is_paged || (kShape.consumers > 1 && kShape.blocks == 1);
template <Shape kShape>
inline constexpr int kThreads =
    kShape.consumers * kGroupThreads + (kMovesRegisters<kShape> ? kGroupThreads : kWarpSize);

// What each thread has once the registers have moved.
template <Shape kShape>
inline constexpr int kProducerRegisters = kShape.is_paged         ? 72
                                          : kShape.consumers == 3 ? 32
                                                                  : 40;
template <Shape kShape>
inline constexpr int kConsumerRegisters =
    ((kShape.consumers == 2 ? 504 : 512) / kShape.blocks - kProducerRegisters<kShape>) /
    kShape.consumers / 8 * 8;

template <Shape kShape>
__device__ void prepare_block(const Params<kShape>& params, Shared<kShape>& shared) {
  if (thread_in_block() == 0) {
    constexpr int kReadingWarps = kShape.consumers * kGroupThreads / kWarpSize;
    const int writers = gathers_keys(params) ? kGroupThreads
                        : kShape.is_paged    ? kGroupThreads / kWarpSize
                                             : 1;
    shared.q_ring.reset(kShape.is_paged ? kGroupThreads + 1 : 1, kReadingWarps * kWarpSize);
    shared.k_ring.reset(kShape.is_latent ? 2 * writers : writers, kReadingWarps);
    shared.v_ring.reset(writers, kReadingWarps);
    if constexpr (kShape.is_latent) shared.handover.reset();
  }
  if (thread_in_block() == kWarpSize && !gathers_keys(params)) {
    for (const TokenMap* tensor : {&params.k, &params.v}) prefetch_map(&tensor->map);
  }
  if constexpr (!kShape.is_paged) {
    if (thread_in_block() == kWarpSize) prefetch_map(&params.q.map);
    // If a tile's heads do not divide 64, no copy fills the last rows.
    auto* queries = reinterpret_cast<uint4*>(&shared);
    for (size_t i = thread_in_block(); i < sizeof(shared.q) / sizeof(uint4); i += kThreads<kShape>)
      queries[i] = {};
    publish_to_async_units();
  }
  __syncthreads();
}

// The shape comes inside a type, since nvcc cannot launch a template of a class's value.
template <DType kDtype, class Named, class NamedParams>
__global__ void __launch_bounds__(kThreads<Named::kShape>, Named::kShape.blocks)
    attention_kernel(const __grid_constant__ Pending<NamedParams> pending) {
  constexpr Shape kShape = Named::kShape;
  extern __shared__ __align__(kPanelAlignment) uint4 panels[];
  auto& shared = *reinterpret_cast<Shared<kShape>*>(panels);
  prepare_block<kShape>(pending.before_waiting(), shared);
  const NamedParams& p = pending.wait();
  if (p.call.sharing.most_pieces > 1 || kShape.consumers > 1) let_next_kernel_start();

  const int group = uniform(thread_in_block() / kGroupThreads);
  if (group == kShape.consumers) {
    const bool produces =
        kShape.is_paged || uniform(thread_in_block() % kGroupThreads / kWarpSize) == 0;
    WalkerLane in_registers;
    std::conditional_t<kShape.is_paged, Gatherer<kDtype, kShape>, Producer<kShape>> producer(
        p, shared, kMovesRegisters<kShape> ? shared.walker[lane_in_warp()] : in_registers);
    // This needs more registers than the rest, so it comes before the warp gives them up.
    if (produces) producer.prepare();
    if constexpr (kMovesRegisters<kShape>) give_up_registers<kProducerRegisters<kShape>>();
    if (produces) producer.run();
  } else {
    if constexpr (kMovesRegisters<kShape>) take_registers<kConsumerRegisters<kShape>>();
    if constexpr (kShape.is_latent) {
      using Follower = SerialConsumer<kDtype, kShape, /*kFollows=*/true>;
      if (group > 0) return Follower({p.call, shared, group, gathers_keys(p)}).run();
    }
    using Consumer = std::conditional_t<kShape.overlaps, OverlappingConsumer<kDtype, kShape>,
                                        SerialConsumer<kDtype, kShape>>;
    Consumer({p.call, shared, group, gathers_keys(p)}).run();
  }
}

// Nothing unless the cache is one run of slots, and every box of a tile's keys lies in one page.
inline std::optional<TokenMap> map_of_slots(const AttentionProblem& p, const Heads& cache) {
  const int64_t slots = saturating_multiply(p.paging.pages, p.paging.page_size);
  const bool is_one_run =
      p.paging.pages == 1 || cache.page_stride == p.paging.page_size * cache.token_stride;
  const bool fits = is_one_run && slots > 0 && slots < kInt32Max && cache.size > 0 &&
                    cache.dtype != DType::kFloat8E4m3fn &&
                    std::max(cache.token_stride, cache.head_stride) < kHopperStrideLimit &&
                    p.paging.page_size % kBoxKeys == 0 &&
                    p.window_left == AttentionProblem::kNoWindow;
  return fits ? TokenMap::of(cache, slots, p.kv_heads, kBoxKeys, 1) : std::nullopt;
}

// Nothing if the driver refuses to describe a packed call's tensors to the copy engine.
template <Shape kShape>
std::optional<Params<kShape>> params_of(const TensorCoreCall& call) {
  const AttentionProblem& p = call.problem;
  if constexpr (kShape.is_paged) {
    const auto k = map_of_slots(p, p.k);
    const auto v = map_of_slots(p, p.v);
    return PagedParams{k.value_or(TokenMap{}), v.value_or(TokenMap{}), k && v, CacheRows(p), call};
  } else {
    const auto q = TokenMap::of(p.q, p.query_count, p.kv_heads * p.group, call.tiling.group_tokens,
                                call.tiling.tile_heads);
    const auto k = TokenMap::of(p.k, p.key_count, p.kv_heads, kShape.keys, 1);
    const auto v = TokenMap::of(p.v, p.key_count, p.kv_heads, kShape.keys, 1);
    if (!q || !k || !v) return std::nullopt;
    return PackedParams{*q, *k, *v, call};
  }
}

template <DType kDtype, class Named>
bool launch(const AttentionProblem& problem, const Sharing& sharing, const CurrentDevice& device,
            cudaStream_t stream) {
  constexpr Shape kShape = Named::kShape;
  const Kernel<Params<kShape>> kernel{attention_kernel<kDtype, Named, Params<kShape>>,
                                      kThreads<kShape>, sizeof(Shared<kShape>)};
  kernel.allow_shared_bytes(sizeof(Shared<kShape>));
  const TensorCoreCall call =
      TensorCoreCall::of(problem, Tiling::of(problem, Shared<kShape>::kRowGroups, kShape.keys),
                         sharing, kernel.resident_blocks(device), device);
  const std::optional<Params<kShape>> params = params_of<kShape>(call);
  if (!params) return false;
  call.launch(stream, [&](int blocks) { kernel.launch(blocks, stream, *params); });
  return true;
}

}  // namespace kvassay::hopper
