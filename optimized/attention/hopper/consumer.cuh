// A warpgroup that attends for 64 rows of each of the block's tiles: the parts of a step and of a
// tile, which the two kinds of consumer put in different orders.
#pragma once

#include "optimized/attention/hopper/pipeline.cuh"
#include "optimized/attention/hopper/wgmma.cuh"
#include "optimized/attention/row_results.cuh"

namespace kvassay::hopper {

template <DType kDtype, Shape kShape>
struct ConsumerParts {
  using Memory = Shared<kShape>;
  using Stage = Place<kShape.stages>;

  // Among the warpgroup's.
  __device__ int token_of(int row) const {
    return p.tiling.token_of(warp_in_block() % 4 * kFragmentRows + lane_row(row));
  }
  // The warpgroup's share of a tile. It may be none, or less.
  __device__ int tokens_in(const Tile& tile) const {
    return min(tile.tokens - group * p.tiling.group_tokens, p.tiling.group_tokens);
  }
  __device__ static uint32_t depth_offset(int step, int panel_bytes) {
    constexpr int kStepsInAPanel = kPanelColumns / kStepDepth;
    return step / kStepsInAPanel * panel_bytes + step % kStepsInAPanel * kStepDepth * 2;
  }

  __device__ bool await_tile() {
    shared.q_ring.await(queries);
    return shared.tiles[queries.slot()].tokens > 0;
  }

  __device__ const Tile& begin_tile() {
    const Tile& tile = shared.tiles[queries.slot()];
    start = last_step_start<kShape>(tile);
    keys_of_first = tile.keys_of_first + (p.problem.causal ? group * p.tiling.group_tokens : 0);
    return tile;
  }

  template <int kCount>
  __device__ void start_products(float (&products)[kCount], Stage keys) {
    const Panels q = Panels::at(shared_address(shared.q[queries.stage][group]));
    const Panels k = Panels::at(shared_address(shared.k[keys.stage]));
    shared.k_ring.await(keys);
    begin_products();
#pragma unroll
    for (int step = 0; step < kShape.dims / kStepDepth; ++step) {
      multiply<kDtype>(products, q.after(depth_offset(step, Memory::kQueryPanelBytes)),
                       k.after(depth_offset(step, Memory::kKeyPanelBytes)), step > 0);
    }
    end_products();
  }

  __device__ void release_keys(Stage keys) {
    shared.k_ring.warp_release(keys);
    if (start > 0) return;
    shared.q_ring.release(queries);
    queries.advance();
  }

  template <int kLeftRunning, int kCount>
  __device__ void finish_products(float (&products)[kCount], Stage keys) {
    await_products<kLeftRunning>();
    pin(products);
    release_keys(keys);
    if (const int end = keys_of_first - start; end < 2 * kCount) {
      const bool causal = p.problem.causal;
      mask(products, end + (causal ? token_of(0) : 0), end + (causal ? token_of(1) : 0));
    }
  }

  template <int kWords>
  __device__ void start_sums(const uint32_t (&weights)[kWords], Stage values, bool has_sums) {
    const Panels v = Panels::at(shared_address(shared.v[values.stage]), Memory::kKeyPanelBytes);
    shared.v_ring.await(values);
    begin_products();
#pragma unroll
    for (int step = 0; step < kWords / 4; ++step) {
      multiply<kDtype>(sums, weights + 4 * step, v.after(step * kStepDepth * kPanelRowBytes),
                       has_sums || step > 0);
    }
    end_products();
  }

  template <int kWords>
  __device__ void finish_sums(uint32_t (&weights)[kWords], Stage& values) {
    await_products<0>();
    pin(sums);
    pin(weights);
    shared.v_ring.warp_release(values);
    values.advance();
  }

  // All that can be done before the tile's last sums have ended.
  __device__ RowResults<kDtype> close_tile(const Tile& tile) {
    const RowResults<kDtype> results(p, tile, group, 0, softmax);
    softmax = {};
    return results;
  }

  const TensorCoreCall& p;
  Memory& shared;
  int group;
  Place<kShape.query_stages> queries = {};
  int start = 0;          // The first key of the latest products.
  int keys_of_first = 0;  // That the warpgroup's first token sees.
  RowSoftmax<kDtype> softmax = {};
  float sums[kShape.value_dims / 2] = {};
};

}  // namespace kvassay::hopper
