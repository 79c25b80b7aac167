// The producer of a paged call. Where the pages allow it, the copy engine brings the keys and
// values. Otherwise the whole warpgroup gathers them 16 bytes at a time, and widens 8-bit elements
// on their way. Either way, what lies outside a tile's keys is never read. The first warp finds the
// tiles.
#pragma once

#include "optimized/attention/hopper/pipeline.cuh"

namespace kvassay::hopper {

template <DType kDtype, Shape kShape>
class Gatherer {
 public:
  using Memory = Shared<kShape>;

  __device__ Gatherer(const PagedParams& params, Memory& shared, WalkerLane& lane)
      : params_(params), p_(params.call.problem), shared_(shared), walker_(params.call, lane) {}

  __device__ void prepare() const {
    if (warp() == 0) walker_.begin();
  }

  __device__ void run() {
    while (true) {
      const Tile& tile = next_tile();
      if (tile.tokens == 0) break;
      if (params_.uses_engine) {
        have_engine_copy(tile);
      } else if (is_float8(p_.v)) {
        gather</*kWidens=*/true>(tile);
      } else {
        gather</*kWidens=*/false>(tile);
      }
    }
    shared_.q_ring.claim(queries_);
    announce(shared_.gathered_tile);
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }

 private:
  static constexpr int kWarps = kGroupThreads / kWarpSize;
  static constexpr int kRowCopiers = kPanelRowBytes / sizeof(uint4);
  static constexpr int kRowsAtOnce = kWarpSize / kRowCopiers;
  static constexpr int kWarpKeys = kShape.keys / kWarps;
  static constexpr int kBarrierName = 3;  // The consumers' turns have 1 and 2.
  static_assert(kWarpKeys % kRowsAtOnce == 0 && kWarpKeys <= kWarpSize);

  __device__ static int warp() { return warp_in_block() % kWarps; }

  __device__ const Tile& next_tile() {
    Tile tile;
    if (warp() == 0) tile = walker_.next();
    sync_group(kBarrierName);  // Every warp has done with the last tile.
    if (thread_in_block() % kGroupThreads == 0) shared_.gathered_tile = tile;
    sync_group(kBarrierName);
    return shared_.gathered_tile;
  }

  // Hands the tile to the consumers, once the copies that this thread has started have arrived.
  __device__ void announce(const Tile& tile) {
    Barrier& filled = shared_.q_ring.filled[queries_.stage];
    arrive(filled, is_float8(p_.q));
    if (thread_in_block() % kGroupThreads != 0) return;
    shared_.tiles[queries_.slot()] = tile;
    filled.arrive();
  }

  __device__ static bool is_float8(const Heads& tensor) {
    return tensor.dtype == DType::kFloat8E4m3fn;
  }
  __device__ static void arrive(Barrier& filled, bool has_widened) {
    has_widened ? filled.arrive() : filled.arrive_after_copies();
  }

  // A row in memory, of which only the first `size` elements are real.
  struct Source {
    const uint4* start;
    int size;
  };

  // Copies `kCount` rows, `kRowsAtOnce` apart, into the panels from `panels` on. Zeros fill up the
  // panels. `source_of` is given each number below `kCount`.
  template <bool kWidens, int kCount, int kPanels, int kPanelBytes, class SourceOf>
  __device__ static void copy_rows(uint4* panels, int first_row, SourceOf source_of) {
    const int pack = lane_in_warp() % kRowCopiers;
    const auto target = [&](int i, int panel) {
      const int row = first_row + i * kRowsAtOnce;
      return panels + panel * kPanelBytes / kBytesInAPack + row * kRowCopiers + (pack ^ (row % 8));
    };
    uint2 bytes[kCount][kPanels];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Source source = source_of(i);
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        const int place = pack + panel * kRowCopiers;
        const bool is_real = place * kPack < source.size;
        if constexpr (kWidens) {
          bytes[i][panel] =
              is_real ? __ldg(reinterpret_cast<const uint2*>(source.start) + place) : uint2{};
        } else {
          copy_pack(target(i, panel), pack_at(source.start, place), is_real);
        }
      }
    }
    if constexpr (kWidens) {
#pragma unroll
      for (int i = 0; i < kCount * kPanels; ++i)
        *target(i / kPanels, i % kPanels) =
            widen_float8_pack<kDtype>(bytes[i / kPanels][i % kPanels]);
    }
  }

  template <int kPanels>
  __device__ static void copy_query(uint4* panels, int row, const Heads& tensor, int token,
                                    int head, bool is_real) {
    const auto source = [&](int /*unused*/) {
      return Source{pack_at(tensor.data,
                            tensor.index(token, head, 0) / (is_float8(tensor) ? 2 * kPack : kPack)),
                    is_real ? static_cast<int>(tensor.size) : 0};
    };
    if (is_float8(tensor))
      return copy_rows<true, 1, kPanels, Memory::kQueryPanelBytes>(panels, row, source);
    copy_rows<false, 1, kPanels, Memory::kQueryPanelBytes>(panels, row, source);
  }

  __device__ void load_queries(const Tile& tile) {
    constexpr int kBytes = Memory::kQueryPanelBytes;
    const Tiling& tiling = params_.call.tiling;
    shared_.q_ring.claim(queries_);
#pragma unroll 1
    for (int index = thread_in_block() % kGroupThreads / kRowCopiers;
         index < Memory::kRowGroups * kGroupRows; index += kGroupThreads / kRowCopiers) {
      const int group = index / kGroupRows;
      const int row = index % kGroupRows;
      const int group_token = tiling.token_of(row);
      const int token = group * tiling.group_tokens + group_token;
      const int head = tile.first_head + row - group_token * tiling.tile_heads;
      const bool is_real = group_token < tiling.group_tokens && token < tile.tokens;
      uint4* panels = shared_.q[queries_.stage][group];
      copy_query<Memory::kOwnKeyPanels>(panels, row, p_.q, tile.first_token + token, head, is_real);
      if constexpr (kShape.is_latent) {
        copy_query<Memory::kCachedValuePanels>(
            panels + Memory::kOwnKeyPanels * kBytes / kBytesInAPack, row, p_.qv,
            tile.first_token + token, head, is_real);
      }
    }
    announce(tile);
    queries_.advance();
  }

  __device__ int kv_head(const Tile& tile) const {
    return params_.call.tiling.group.quotient(tile.first_head);
  }
  __device__ PendingRow look_up(const Tile& tile, int key, bool is_wanted) const {
    return params_.cache.look_up(tile.request, tile.first_key + max(key, 0),
                                 is_wanted && key >= 0 && key < tile.keys);
  }

  template <bool kIsKeys>
  struct Part {
    static constexpr bool kKeys = kIsKeys;
    static constexpr int kPanels = kIsKeys ? Memory::kOwnKeyPanels : Memory::kCachedValuePanels;
  };

  // `copy` is called for the keys and for the values, with a barrier, the panels and a Part.
  template <class Copy>
  __device__ void load_step(const Tile& tile, bool is_first, Copy copy) {
    Barrier& keys_filled = shared_.k_ring.claim(keys_);
    copy(keys_filled, shared_.k[keys_.stage], Part<true>{});
    if (is_first) load_queries(tile);
    copy(kShape.is_latent ? keys_filled : shared_.v_ring.claim(keys_), shared_.values(keys_, 0),
         Part<false>{});
    keys_.advance();
  }

  // A warp has a quarter of each step's keys, and each of its first lanes looks up one of those.
  template <bool kWidens>
  __device__ void gather(const Tile& tile) {
    const auto look_up_step = [&](int start) {
      return look_up(tile, start + warp() * kWarpKeys + lane_in_warp(), lane_in_warp() < kWarpKeys);
    };
    const int last_start = last_step_start<kShape>(tile);
    PendingRow pending = look_up_step(last_start);
    for (int start = last_start; start >= 0; start -= kShape.keys) {
      const CacheRow own = params_.cache.find(pending, kv_head(tile), p_.status);
      pending = look_up_step(start - kShape.keys);
      load_step(tile, start == last_start, [&](Barrier& filled, uint4* to, auto part) {
        using Copied = decltype(part);
        // A thread has registers for 16 loads of 8 bytes.
        constexpr int kAll = kWarpKeys / kRowsAtOnce;
        constexpr int kCount = kAll * Copied::kPanels <= 16 ? kAll : 16 / Copied::kPanels;
        const Heads& tensor = Copied::kKeys ? p_.k : p_.v;
#pragma unroll
        for (int first = 0; first < kWarpKeys; first += kCount * kRowsAtOnce) {
          const int key = first + lane_in_warp() / kRowCopiers;
          copy_rows<kWidens, kCount, Copied::kPanels, Memory::kKeyPanelBytes>(
              to, warp() * kWarpKeys + key, [&](int i) {
                const uint32_t row = __shfl_sync(kAllLanes, Copied::kKeys ? own.key : own.value,
                                                 key + i * kRowsAtOnce);
                return Source{pack_at(tensor.data, row),
                              row == CacheRow::kNone ? 0 : static_cast<int>(tensor.size)};
              });
        }
        arrive(filled, kWidens);
      });
    }
  }

  // Each of the first lanes of a warp has one box of every step.
  __device__ void have_engine_copy(const Tile& tile) {
    const int box_start = (lane_in_warp() * kWarps + warp()) * kBoxKeys;
    const bool has_box = box_start < kShape.keys;
    const int last_start = last_step_start<kShape>(tile);
    PendingRow pending = look_up(tile, last_start + box_start, has_box);
    for (int start = last_start; start >= 0; start -= kShape.keys) {
      const bool is_real = params_.cache.accepts(pending, p_.status);
      const int count = is_real ? min(tile.keys - start - box_start, kBoxKeys) : 0;
      const int slot =
          is_real ? pending.page * static_cast<int>(p_.paging.page_size) + pending.slot : 0;
      pending = look_up(tile, start - kShape.keys + box_start, has_box);
      load_step(tile, start == last_start, [&](Barrier& filled, uint4* to, auto part) {
        using Copied = decltype(part);
        constexpr int kPanels = Copied::kPanels;
        if (lane_in_warp() == 0)
          filled.arrive_and_announce(boxes_of_warp() * kPanels * kBoxKeys * kPanelRowBytes);
        __syncwarp();
        const TokenMap& map = Copied::kKeys ? params_.k : params_.v;
        const uint32_t address = shared_address(to) + box_start * kPanelRowBytes;
        if (has_box && tile.streams_keys) {
          map.copy<kPanels, /*kIsReadOnce=*/true>(address, Memory::kKeyPanelBytes, kv_head(tile),
                                                  slot, count, filled);
        } else if (has_box) {
          map.copy<kPanels>(address, Memory::kKeyPanelBytes, kv_head(tile), slot, count, filled);
        }
        __syncwarp();
      });
    }
  }
  __device__ static int boxes_of_warp() {
    return (kShape.keys / kBoxKeys + kWarps - 1 - warp()) / kWarps;
  }

  const PagedParams& params_;
  const AttentionProblem& p_;
  Memory& shared_;
  TileWalker</*kMayBePaged=*/true> walker_;
  Place<kShape.query_stages> queries_;
  Place<kShape.stages> keys_;
};

}  // namespace kvassay::hopper
