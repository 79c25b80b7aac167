// A warpgroup that attends for 64 rows of each of the block's tiles: the parts of a step and of a
// tile, which the two kinds of consumer put in different orders.
#pragma once

#include "optimized/hopper/pipeline.cuh"
#include "optimized/hopper/wgmma.cuh"

namespace kvassay::hopper {

template <DType kDtype, Shape kShape>
struct ConsumerParts {
  using Memory = Shared<kShape>;
  using Stage = Place<kShape.stages>;

  // The warpgroup's share of a tile. It may have no tokens.
  struct Output {
    int first_token;
    int tokens;
    int first_head;
  };

  struct Closed {
    RowTarget targets[kLaneRows];
    float factors[kLaneRows];
  };

  __device__ static int first_warp_row() { return warp_in_block() % 4 * kFragmentRows; }
  // Among the warpgroup's. A token's heads are neighbouring rows.
  __device__ int token_of(int row) const {
    return (first_warp_row() + lane_row(row)) * p.head_reciprocal >> 16;
  }
  __device__ static uint32_t depth_offset(int step, int panel_bytes) {
    constexpr int kStepsInAPanel = kPanelColumns / kStepDepth;
    return step / kStepsInAPanel * panel_bytes + step % kStepsInAPanel * kStepDepth * 2;
  }

  __device__ bool await_tile() {
    shared.q_ring.await(queries);
    return shared.tiles[queries.stage].tokens > 0;
  }

  __device__ Output begin_tile() {
    const Tile tile = shared.tiles[queries.stage];
    const int before = group * p.group_tokens;
    start = last_step_start<kShape>(tile);
    keys_of_first = tile.keys_of_first + (p.problem.causal ? before : 0);
    return {tile.first_token + before, min(tile.tokens - before, p.group_tokens), tile.first_head};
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
  __device__ Closed close_tile(const Output& output) {
    Closed closed;
    const Heads& out = p.problem.out;
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      const bool is_real = token_of(row) < output.tokens;
      const int token = output.first_token + token_of(row);
      const int head = output.first_head + first_warp_row() + lane_row(row) -
                       token_of(row) * p.schedule.tile_heads;
      const RowResult result = softmax.result(row, p.scale);
      closed.factors[row] = result.factor;
      closed.targets[row] = {out.shorts() + out.index(token, head, 0),
                             is_real ? static_cast<int>(out.size) : 0};
      if (is_real && first_lane_column() == 0 && p.problem.lse.data != nullptr)
        p.problem.lse.at(token, head) = result.lse;
    }
    softmax = {};
    return closed;
  }

  __device__ void store(const Closed& closed) const {
    uint32_t averages[kShape.dims / 4];
    pack_averages<kDtype>(sums, closed.factors, averages);
    store_rows(averages, closed.targets);
  }

  const Params& p;
  Memory& shared;
  int group;
  Place<kShape.query_stages> queries = {};
  int start = 0;          // The first key of the latest products.
  int keys_of_first = 0;  // That the warpgroup's first token sees.
  RowSoftmax<kDtype> softmax = {};
  float sums[kShape.dims / 2] = {};
};

}  // namespace kvassay::hopper
