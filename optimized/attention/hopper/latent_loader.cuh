// The producer of an MLA call. As in Gatherer, the copy engine brings the keys where the pages
// allow it, and what lies outside a tile's keys is never read.
#pragma once

#include "optimized/attention/hopper/latent_pipeline.cuh"
#include "optimized/attention/hopper/tile_feeder.cuh"

namespace kvassay::hopper {

template <DType kDtype, Shape kShape>
class LatentLoader {
 public:
  using Memory = Shared<kShape>;

  __device__ LatentLoader(const TeamParams& params, Memory& shared)
      : params_(params), p_(params.call.problem), shared_(shared), feeder_(params, shared) {}

  __device__ void prepare() { feeder_.prepare(); }

  __device__ void run() {
    feeder_.for_each_tile([&](const Tile& tile) {
      const int start =
          last_step_start<kShape>(tile) - (params_.uses_engine ? warp_stage() * kShape.keys : 0);
      const PendingRow first = look_up(tile, start);
      feeder_.load_queries(tile);
      params_.uses_engine ? have_engine_copy(tile, start, first) : gather(tile, start, first);
    });
  }

 private:
  static constexpr int kWarpKeys = kShape.keys / kGroupWarps;

  __device__ static int warp_stage() { return warp_in_group() / kShape.consumers; }

  // Which of a step's keys the lane looks up: the first of its box, or one that its warp gathers.
  __device__ int own_key() const {
    return params_.uses_engine ? lane_in_warp() * params_.box_keys % kShape.keys
                               : warp_in_group() * kWarpKeys + lane_in_warp() % kWarpKeys;
  }
  __device__ PendingRow look_up(const Tile& tile, int start) const {
    return feeder_.look_up(tile, start + own_key(), /*is_wanted=*/true);
  }

  __device__ void claim(int stage, int part) {
    const int number = stage * kShape.consumers + part;
    parities_ ^= 1 << number;
    shared_.emptied[stage][part].wait(parities_ >> number & 1);
  }

  // Each warp refills one part of one stage, and waits for no other. Each of its first lanes has
  // one box of one panel.
  __device__ void have_engine_copy(const Tile& tile, int start, PendingRow pending) {
    constexpr int kStride = kShape.stages * kShape.keys;
    const int stage = warp_stage();
    const int part = stage ^ warp_in_group() % kShape.consumers;
    const int index = lane_in_warp() * params_.box_keys / kShape.keys;
    const bool has_box = index < panels_in_part(stage, part);
    const int panel = panel_in_part(part, index);
    const TokenMap& map = panel == kRotaryPanel ? params_.k : params_.v;
    const int map_panel = max(panel - first_panel_of(0), 0);
    const int head = feeder_.kv_head(tile);
    const uint32_t to = shared_address(shared_.k[stage][panel]) + own_key() * kPanelRowBytes;
    Barrier& filled = shared_.filled[stage][panel];
    for (; start >= 0; start -= kStride) {
      const auto box = feeder_.box_at(tile, start + own_key(), pending, params_.box_keys);
      pending = look_up(tile, start - kStride);
      claim(stage, part);
      if (has_box) {
        filled.arrive_and_announce(params_.box_keys * kPanelRowBytes);
        if (tile.streams_keys) {
          map.copy_panel</*kIsReadOnce=*/true>(to, map_panel, head, box.slot, box.count, filled);
        } else {
          map.copy_panel(to, map_panel, head, box.slot, box.count, filled);
        }
      }
      __syncwarp();
    }
  }

  // Each warp has a quarter of every step's keys. The scorer's own part is always freed first.
  __device__ void gather(const Tile& tile, int start, PendingRow pending) {
    for (int stage = 0; start >= 0; start -= kShape.keys, stage ^= 1) {
      const CacheRow own = feeder_.find(tile, pending);
      pending = look_up(tile, start - kShape.keys);
#pragma unroll 1
      for (int turn = 0; turn < kShape.consumers; ++turn) {
        const int part = stage ^ turn;
        claim(stage, part);
        gather_panels<kHalfPanels>(shared_.k[stage][first_panel_of(0)], part * kHalfPanels, p_.v,
                                   own.value);
        if (part != stage) gather_panels<1>(shared_.k[stage][kRotaryPanel], 0, p_.k, own.key);
        arrive_after_rows(shared_.filled[stage][first_panel_of(part)], is_float8(p_.v));
      }
    }
  }

  template <int kPanels>
  __device__ void gather_panels(uint4* panels, int first_panel, const Heads& tensor,
                                uint32_t own_row) const {
    const RowCopy<kWarpKeys / kRowsAtOnce, kPanels, Memory::kKeyPanelBytes> rows{
        warp_in_group() * kWarpKeys + lane_in_warp() / kRowCopiers, first_panel};
    rows.template start_or_widen<kDtype>(panels, is_float8(p_.v), rows_in_lanes(tensor, own_row));
  }

  const TeamParams& params_;
  const AttentionProblem& p_;
  Memory& shared_;
  TileFeeder<kDtype, kShape> feeder_;
  uint32_t parities_ = 0;  // One bit for each part of each stage.
};

}  // namespace kvassay::hopper
