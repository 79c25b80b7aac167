// The producer of a paged call. Where the pages allow it, the copy engine brings the keys and
// values. Otherwise the whole warpgroup gathers them 16 bytes at a time. Either way, what lies
// outside a tile's keys is never read. 8-bit elements are widened once they are in shared memory.
#pragma once

#include "optimized/attention/hopper/tile_feeder.cuh"

namespace kvassay::hopper {

template <DType kDtype, Shape kShape>
class Gatherer {
 public:
  using Memory = Shared<kShape>;

  __device__ Gatherer(const Params<kShape>& params, Memory& shared)
      : params_(params), p_(params.call.problem), shared_(shared), feeder_(params, shared) {}

  __device__ void prepare() { feeder_.prepare(); }

  __device__ void run() {
    feeder_.for_each_tile([&](const Tile& tile) {
      if (kShape.takes_only_float8 || (kTakesFloat8<kDtype, kShape> && params_.is_float8)) {
        copy_and_widen(tile);
      } else if (params_.uses_engine) {
        have_engine_copy(tile);
      } else {
        gather(tile);
      }
    });
  }

 private:
  static constexpr int kWarpKeys = kShape.keys / kGroupWarps;
  static_assert(kWarpKeys % kRowsAtOnce == 0 && kWarpKeys <= kWarpSize);

  template <bool kIsKeys>
  struct Part {
    static constexpr bool kKeys = kIsKeys;
    static constexpr int kPanels = kIsKeys ? Memory::kPanels : Memory::kValuePanels;
  };

  // `copy` is called for the keys and for the values, with a barrier, the panels and a Part.
  template <class Copy>
  __device__ void load_step(const Tile& tile, bool is_first, Copy copy) {
    copy(shared_.k_ring.claim(keys_), shared_.k[keys_.stage], Part<true>{});
    if (is_first) feeder_.load_queries(tile);
    copy(shared_.v_ring.claim(keys_), shared_.v[keys_.stage], Part<false>{});
    keys_.advance();
  }

  // A warp has a quarter of each step's keys, and each of its first lanes looks up one of those.
  __device__ PendingRow look_up_own(const Tile& tile, int start) const {
    return feeder_.look_up(tile, start + warp_in_group() * kWarpKeys + lane_in_warp(),
                           lane_in_warp() < kWarpKeys);
  }
  template <int kPanels>
  __device__ static auto rows_of_warp() {
    return RowCopy<kWarpKeys / kRowsAtOnce, kPanels, Memory::kKeyPanelBytes>{
        warp_in_group() * kWarpKeys + lane_in_warp() / kRowCopiers};
  }

  __device__ void gather(const Tile& tile) {
    const int last_start = last_step_start<kShape>(tile);
    PendingRow pending = look_up_own(tile, last_start);
    for (int start = last_start; start >= 0; start -= kShape.keys) {
      const CacheRow own = feeder_.find(tile, pending);
      pending = look_up_own(tile, start - kShape.keys);
      load_step(tile, start == last_start, [&](Barrier& filled, uint4* to, auto part) {
        using Copied = decltype(part);
        rows_of_warp<Copied::kPanels>().start(
            to, Copied::kKeys ? rows_in_lanes(p_.k, own.key) : rows_in_lanes(p_.v, own.value));
        filled.arrive_after_copies();
      });
    }
  }

  // Each warp copies its own quarter of a step, and widens it a turn later. The first turn only
  // starts copies, and the last only widens.
  __device__ void copy_and_widen(const Tile& tile) {
    static_assert(Memory::kPanels == Memory::kValuePanels);
    const int last_start = last_step_start<kShape>(tile);
    PendingRow pending = look_up_own(tile, last_start);
    Place<kShape.stages> earlier;
    for (int start = last_start; start >= -kShape.keys; start -= kShape.keys) {
      const PendingRow own = pending;
      pending = look_up_own(tile, start - kShape.keys);
      const auto go_on = [&](Ring<kShape.stages>& ring, auto& stages, auto part) {
        constexpr bool kIsKeys = decltype(part)::kKeys;
        const auto landing = [&](Place<kShape.stages> place) -> uint4* {
          return kShape.has_landing ? +shared_.landing[kIsKeys] : +stages[place.stage];
        };
        if (start < last_start) {
          if (kShape.has_landing) ring.claim(earlier);
          if (params_.uses_engine) {
            shared_.unwidened[kIsKeys][earlier.stage].wait(earlier.parity);
          } else {
            __pipeline_wait_prior(1);
          }
          widen_rows<kWarpKeys, Memory::kPanels, Memory::kKeyPanelBytes>(landing(earlier),
                                                                         stages[earlier.stage]);
          ring.filled[earlier.stage].arrive();
        }
        if (start >= 0) {
          if (!kShape.has_landing) ring.claim(keys_);
          copy_float8<kIsKeys>(tile, start, own, landing(keys_));
        }
        __pipeline_commit();
      };
      go_on(shared_.k_ring, shared_.k, Part<true>{});
      go_on(shared_.v_ring, shared_.v, Part<false>{});
      if (start == last_start) feeder_.load_queries(tile);
      earlier = keys_;
      if (start >= 0) keys_.advance();
    }
  }

  // Starts to copy the warp's 8-bit keys or values of a step. `own` is from `look_up_own`.
  template <bool kIsKeys>
  __device__ void copy_float8(const Tile& tile, int start, PendingRow own, uint4* to) {
    constexpr int kPanels = Memory::kFloat8Panels;
    if (!params_.uses_engine) {
      const CacheRow row = feeder_.find(tile, own);
      return rows_of_warp<kPanels>().start(
          to,
          rows_in_lanes</*kInPairs=*/true>(kIsKeys ? p_.k : p_.v, kIsKeys ? row.key : row.value));
    }
    Barrier& arrived = shared_.unwidened[kIsKeys][keys_.stage];
    if (lane_in_warp() == 0) arrived.arrive_and_announce(kWarpKeys * kPanels * kPanelRowBytes);
    __syncwarp();
    if (lane_in_warp() % kLeastBoxKeys == 0 && lane_in_warp() < kWarpKeys) {
      const int key = warp_in_group() * kWarpKeys + lane_in_warp();
      copy_box<kPanels>(kIsKeys ? params_.k : params_.v, tile,
                        feeder_.box_at(tile, start + key, own, kLeastBoxKeys), to, key, arrived);
    }
    __syncwarp();
  }

  // Has the copy engine bring a box to a step's panels, from their row `first_row` on.
  template <int kPanels, class Box>
  __device__ void copy_box(const TokenMap& map, const Tile& tile, Box box, uint4* panels,
                           int first_row, Barrier& arrived) const {
    const uint32_t to = shared_address(panels) + first_row * kPanelRowBytes;
    const int head = feeder_.kv_head(tile);
    if (tile.streams_keys) {
      map.copy<kPanels, /*kIsReadOnce=*/true>(to, Memory::kKeyPanelBytes, head, box.slot, box.count,
                                              arrived);
    } else {
      map.copy<kPanels>(to, Memory::kKeyPanelBytes, head, box.slot, box.count, arrived);
    }
  }

  // Each of the first lanes of a warp has one box of every step.
  __device__ void have_engine_copy(const Tile& tile) {
    const int box_start = (lane_in_warp() * kGroupWarps + warp_in_group()) * kLeastBoxKeys;
    const bool has_box = box_start < kShape.keys;
    const int last_start = last_step_start<kShape>(tile);
    PendingRow pending = feeder_.look_up(tile, last_start + box_start, has_box);
    for (int start = last_start; start >= 0; start -= kShape.keys) {
      const auto box = feeder_.box_at(tile, start + box_start, pending, kLeastBoxKeys);
      pending = feeder_.look_up(tile, start - kShape.keys + box_start, has_box);
      load_step(tile, start == last_start, [&](Barrier& filled, uint4* to, auto part) {
        using Copied = decltype(part);
        constexpr int kPanels = Copied::kPanels;
        if (lane_in_warp() == 0)
          filled.arrive_and_announce(boxes_of_warp() * kPanels * kLeastBoxKeys * kPanelRowBytes);
        __syncwarp();
        if (has_box)
          copy_box<kPanels>(Copied::kKeys ? params_.k : params_.v, tile, box, to, box_start,
                            filled);
        __syncwarp();
      });
    }
  }
  __device__ static int boxes_of_warp() {
    return (kShape.keys / kLeastBoxKeys + kGroupWarps - 1 - warp_in_group()) / kGroupWarps;
  }

  const PagedParams& params_;
  const AttentionProblem& p_;
  Memory& shared_;
  TileFeeder<kDtype, kShape> feeder_;
  Place<kShape.stages> keys_;
};

}  // namespace kvassay::hopper
