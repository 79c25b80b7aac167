// The part of a paged call's producer that serves an 8-bit cache. Its first warp starts the copies
// as soon as they have room, and goes on to the next tile without waiting for them. The other three
// warps know nothing of tiles. They widen each step's keys and values to float16 once those have
// arrived in shared memory.
//
// A copy takes each two elements as one of 16 bits, so a step arrives in the first half of the
// panels that it will fill.
//
// Widening to bfloat16, or copies in pieces shorter than a row, make a long prefill 15 to 40%
// slower.
#pragma once

#include "optimized/attention/hopper/tile_feeder.cuh"

namespace kvassay::hopper {

template <DType kDtype, Shape kShape>
struct Float8Loader {
  using Memory = Shared<kShape>;
  using Stage = Place<kShape.stages>;
  static_assert(Memory::kPanels == Memory::kValuePanels);

  // For the first warp. `stage` is that of the tile's first step, and is left at the next tile's.
  __device__ void copy(const Tile& tile, Stage& stage) const {
    const int last_start = last_step_start<kShape>(tile);
    Sources sources;
    look_up(tile, last_start, sources);
    // The queries set out while the first pages are looked up, unless they may have to wait for
    // room.
    const int queries_before = last_start - (feeder.expects_room_for_queries() ? 0 : kShape.keys);
#pragma unroll 1
    for (int start = last_start;; start -= kShape.keys) {
      if (start == queries_before) feeder.load_queries(tile);
      if (start < 0) return;
      params.uses_engine ? have_engine_copy(tile, start, stage, sources)
                         : gather(tile, start, stage, sources);
      stage.advance();
    }
  }

  // For the first warp, after its last tile.
  __device__ void finish(Stage stage) const {
    Barrier& arrived = await_room</*kIsKeys=*/true>(stage);
    if (lane_in_warp() == 0) shared.is_past_the_end[stage.stage] = true;
    if (lane_in_warp() == 0 || !params.uses_engine) arrived.arrive();
  }

  // For the other warps.
  __device__ void widen_all_steps() const {
    for (Stage stage;; stage.advance()) {
      shared.unwidened[true][stage.stage].wait(stage.parity);
      if (uniform(shared.is_past_the_end[stage.stage]) != 0) return;
      widen</*kIsKeys=*/true>(stage);
      shared.unwidened[false][stage.stage].wait(stage.parity);
      widen</*kIsKeys=*/false>(stage);
    }
  }

  const PagedParams& params;
  Memory& shared;
  TileFeeder<kDtype, kShape>& feeder;

 private:
  static constexpr int kKeyRuns = ceil_div(kShape.keys, kWarpSize);

  // The keys that a lane has looked up for the next step. For the copy engine it has only the first
  // key of one box. Otherwise it has one key of each 32.
  struct Sources {
    PendingRow rows[kKeyRuns];
  };

  __device__ void look_up(const Tile& tile, int start, Sources& sources) const {
#pragma unroll
    for (int run = 0; run < kKeyRuns; ++run) {
      if (run > 0 && params.uses_engine) return;
      const int key = run * kWarpSize + lane_in_warp() * (params.uses_engine ? kLeastBoxKeys : 1);
      sources.rows[run] = feeder.look_up(tile, start + key, key < kShape.keys);
    }
  }

  template <bool kIsKeys>
  __device__ Ring<kShape.stages>& ring() const {
    return kIsKeys ? shared.k_ring : shared.v_ring;
  }
  template <bool kIsKeys>
  __device__ uint4* panels_of(Stage stage) const {
    return kIsKeys ? shared.k[stage.stage] : shared.v[stage.stage];
  }
  // Gives the barrier on which the copies are to arrive.
  template <bool kIsKeys>
  __device__ Barrier& await_room(Stage stage) const {
    ring<kIsKeys>().claim(stage);
    __syncwarp();
    return shared.unwidened[kIsKeys][stage.stage];
  }

  __device__ void have_engine_copy(const Tile& tile, int start, Stage stage,
                                   Sources& sources) const {
    const int own_row = lane_in_warp() * kLeastBoxKeys;
    const auto box = feeder.box_at(tile, start + own_row, sources.rows[0], kLeastBoxKeys);
    look_up(tile, start - kShape.keys, sources);
    const auto copy_part = [&](const TokenMap& map, Barrier& arrived, uint4* to) {
      if (lane_in_warp() == 0)
        arrived.arrive_and_announce(Memory::kFloat8Panels * Memory::kKeyPanelBytes);
      __syncwarp();
      if (own_row < kShape.keys)
        feeder.template copy_box<Memory::kFloat8Panels>(map, tile, box, to, own_row, arrived);
      __syncwarp();
    };
    copy_part(params.k, await_room<true>(stage), panels_of<true>(stage));
    copy_part(params.v, await_room<false>(stage), panels_of<false>(stage));
  }

  __device__ void gather(const Tile& tile, int start, Stage stage, Sources& sources) const {
    const AttentionProblem& p = params.call.problem;
    uint32_t keys[kKeyRuns];
    uint32_t values[kKeyRuns];
#pragma unroll
    for (int run = 0; run < kKeyRuns; ++run) {
      const CacheRow row = feeder.find(tile, sources.rows[run]);
      keys[run] = row.key;
      values[run] = row.value;
    }
    look_up(tile, start - kShape.keys, sources);
    gather_rows(p.k, keys, await_room<true>(stage), panels_of<true>(stage));
    gather_rows(p.v, values, await_room<false>(stage), panels_of<false>(stage));
  }

  __device__ static void gather_rows(const Heads& cache, const uint32_t (&rows)[kKeyRuns],
                                     Barrier& arrived, uint4* to) {
    const RowCopy<1, Memory::kFloat8Panels, Memory::kKeyPanelBytes> copy{lane_in_warp() /
                                                                         kRowCopiers};
    const int own_pack = lane_in_warp() % kRowCopiers;
    const uint4* own_start = pack_at(cache.data, own_pack);
    const int later_packs = static_cast<int>(cache.size) / (2 * kPack) - own_pack;
#pragma unroll
    for (int i = 0; i < kShape.keys / kRowsAtOnce; ++i) {
      const int first = i * kRowsAtOnce;
      const uint32_t row =
          __shfl_sync(kAllLanes, rows[first / kWarpSize], first % kWarpSize + copy.first_row);
#pragma unroll
      for (int panel = 0; panel < Memory::kFloat8Panels; ++panel) {
        copy_pack(copy.target(to, i % 2, panel) + i / 2 * 2 * kWarpSize,
                  packs_after(own_start, row) + panel * kRowCopiers,
                  row != CacheRow::kNone && panel * kRowCopiers < later_packs);
      }
    }
    arrived.arrive_after_copies();
  }

  // The warps take runs of eight rows in turn. Four lanes share a row.
  template <bool kIsKeys>
  __device__ void widen(Stage stage) const {
    constexpr int kRunRows = kWarpSize / kRowLanes;
    constexpr int kRuns = kShape.keys / kRunRows;
    constexpr int kTurns = ceil_div(kRuns, kWideningWarps);
    constexpr int kPacksAhead = 4;  // That a lane has read, but not yet begun to widen.
    constexpr int kTurnsAhead = ceil_div(kPacksAhead, Memory::kPanels);
    // The warp with the most keys has the fewest values.
    const int first_run =
        kIsKeys ? uniform(warp_in_group()) - 1 : kWideningWarps - uniform(warp_in_group());
    const auto has_run = [&](int turn) {
      return turn < kRuns / kWideningWarps || (turn < kTurns && first_run < kRuns % kWideningWarps);
    };
    // The eight lanes that access shared memory together have rows that are 5 apart in the swizzle,
    // so that neither their loads nor their stores meet in a bank.
    const int row = lane_in_warp() / 8 ^ lane_in_warp() / kRowLanes % 2 * 5;
    const int place = lane_in_warp() % kRowLanes;
    const auto at = [&](int turn, int panel, int pack) {
      return (first_run * kRunRows + row) * kRowCopiers + (pack ^ row) +
             (turn * kWideningWarps * kRunRows * kRowCopiers +
              panel * Memory::kKeyPanelBytes / kBytesInAPack);
    };
    uint4* panels = panels_of<kIsKeys>(stage);
    // Without a first value, the bytes of a turn that is left out would hold registers throughout.
    uint4 bytes[kTurns][Memory::kPanels] = {};
    const auto read = [&](int turn) {
      if (!has_run(turn)) return;
#pragma unroll
      for (int panel = 0; panel < Memory::kPanels; ++panel)
        bytes[turn][panel] = panels[at(turn, panel / 2, panel % 2 * kRowLanes + place)];
    };
#pragma unroll
    for (int turn = 0; turn < kTurnsAhead; ++turn) read(turn);
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      read(turn + kTurnsAhead);
      __syncwarp();  // Every lane has read the bytes that this turn may overwrite.
      if (!has_run(turn)) break;
#pragma unroll
      for (int panel = 0; panel < Memory::kPanels; ++panel) {
        const uint4& own = bytes[turn][panel];
        panels[at(turn, panel, 2 * place)] = widen_float8_pack<DType::kFloat16>({own.x, own.y});
        panels[at(turn, panel, 2 * place + 1)] = widen_float8_pack<DType::kFloat16>({own.z, own.w});
      }
    }
    publish_to_async_units();
    ring<kIsKeys>().filled[stage.stage].arrive();
  }
};

}  // namespace kvassay::hopper
