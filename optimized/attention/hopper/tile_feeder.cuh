// What the producers of paged calls have in common. The first warp of their warpgroup finds the
// block's tiles, and all four gather each tile's queries, unless the copy engine can bring those.
#pragma once

#include "optimized/attention/hopper/row_copies.cuh"
#include "optimized/attention/hopper/team_walker.cuh"

namespace kvassay::hopper {

template <DType kDtype, Shape kShape>
class TileFeeder {
 public:
  using Memory = Shared<kShape>;

  __device__ TileFeeder(const Params<kShape>& params, Memory& shared)
      : params_(params), shared_(shared), walker_(walker_for(params, shared)) {}

  __device__ void prepare() {
    if (warp_in_group() == 0) walker_.begin();
  }

  // `load` is given each tile, and must call `load_queries` for it.
  template <class Load>
  __device__ void for_each_tile(Load load) {
    while (true) {
      const Tile& tile = next_tile();
      if (tile.tokens == 0) break;
      load(tile);
    }
    if (gathers_queries(params_)) {
      shared_.q_ring.claim(queries_);
      announce_gathered(shared_.gathered_tile);
    } else if (is_announcer()) {
      announce_copied(shared_.gathered_tile, 0);
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }

  __device__ void load_queries(const Tile& tile) {
    if (gathers_queries(params_)) {
      gather_queries(tile);
    } else if constexpr (kShape.has_teams) {
      if (is_announcer()) have_engine_copy_queries(tile);
      __syncwarp();
    }
    queries_.advance();
  }

  __device__ int kv_head(const Tile& tile) const {
    return params_.call.tiling.group.quotient(tile.first_head);
  }
  // `key` counts from the tile's first, and may lie outside the tile.
  __device__ PendingRow look_up(const Tile& tile, int key, bool is_wanted) const {
    return params_.cache.look_up(tile.request, tile.first_key + max(key, 0),
                                 is_wanted && key >= 0 && key < tile.keys);
  }

  __device__ CacheRow find(const Tile& tile, PendingRow row) const {
    const int head = kv_head(tile);
    return accepts(row) ? params_.cache.locate(row, head) : CacheRow{};
  }

  // Some neighbouring slots of one page, as the copy engine numbers them.
  struct Box {
    int slot;
    int count;
  };
  // The box of up to `most` keys that starts at a key which has been looked up.
  __device__ Box box_at(const Tile& tile, int key, PendingRow row, int most) const {
    const AttentionProblem& p = params_.call.problem;
    if (!accepts(row)) return {};
    return {row.page * static_cast<int>(p.paging.page_size) + row.slot, min(tile.keys - key, most)};
  }

 private:
  // Those of a query that come from q, and not from qv.
  static constexpr int kOwnPanels = Memory::kPanels - (kShape.is_latent ? kLatentPanels : 0);
  using Walker = std::conditional_t<kShape.has_teams, TeamWalker, TileWalker</*kMayBePaged=*/true>>;

  __device__ static Walker walker_for(const Params<kShape>& params, Memory& shared) {
    if constexpr (kShape.has_teams) {
      return Walker(params);
    } else {
      return Walker(params.call, shared.walker[lane_in_warp()]);
    }
  }

  // Whether the key exists, and the cache has its page. A page that it lacks is flagged.
  __device__ bool accepts(PendingRow row) const {
    int32_t* status = params_.call.problem.status;
    const bool has_page = params_.cache.has_page(row);
    if (row.slot >= 0 && !has_page) flag_bad_data(status);
    return row.slot >= 0 && has_page;
  }

  __device__ static bool widens(const Heads& queries) {
    return (kShape.is_latent || kTakesFloat8<kDtype, kShape>) && is_float8(queries);
  }

  // It is in the third warp, which in MLA copies no keys of a tile's first step.
  __device__ static bool is_announcer() {
    return thread_in_block() % kGroupThreads == 2 * kWarpSize;
  }

  __device__ const Tile& next_tile() {
    const Tile tile = warp_in_group() == 0 ? walker_.next() : Tile{};
    sync_group(kProducerBarrier);  // Every warp has done with the last tile.
    if (thread_in_block() % kGroupThreads == 0) shared_.gathered_tile = tile;
    sync_group(kProducerBarrier);
    return shared_.gathered_tile;
  }

  // Hands the tile to the consumers, once the copy engine has brought this many bytes.
  __device__ Barrier& announce_copied(const Tile& tile, int bytes) {
    Barrier& filled = shared_.q_ring.claim(queries_);
    shared_.tiles[queries_.slot()] = tile;
    filled.arrive_and_announce(bytes);
    return filled;
  }

  __device__ void have_engine_copy_queries(const Tile& tile) {
    constexpr int kBytes = Memory::kQueryPanelBytes;
    const Tiling& tiling = params_.call.tiling;
    Barrier& filled = announce_copied(
        tile, tiling.tile_tokens.value() * tiling.tile_heads * Memory::kPanels * kPanelRowBytes);
    const uint32_t to = shared_address(shared_.q[queries_.stage]);
#pragma unroll
    for (int group = 0; group < Memory::kRowGroups; ++group) {
      const int before = min(group * tiling.group_tokens, tile.tokens);
      params_.q.template copy<kOwnPanels>(to + group * Memory::kPanels * kBytes, kBytes,
                                          tile.first_head, tile.first_token + before,
                                          min(tile.tokens - before, tiling.group_tokens), filled);
    }
    if constexpr (kShape.is_latent) {
      params_.qv.template copy<kLatentPanels>(to + kOwnPanels * kBytes, kBytes, tile.first_head,
                                              tile.first_token, tile.tokens, filled);
    }
  }

  // Hands the tile to the consumers, once the copies that this thread has started have arrived.
  __device__ void announce_gathered(const Tile& tile) {
    Barrier& filled = shared_.q_ring.filled[queries_.stage];
    arrive_after_rows(filled, widens(params_.call.problem.q));
    if (!is_announcer()) return;
    shared_.tiles[queries_.slot()] = tile;
    filled.arrive();
  }

  __device__ void gather_queries(const Tile& tile) {
    const Tiling& tiling = params_.call.tiling;
    const AttentionProblem& p = params_.call.problem;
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
      copy_query<kOwnPanels>(panels, row, p.q, tile.first_token + token, head, is_real);
      if constexpr (kShape.is_latent) {
        copy_query<kLatentPanels>(panels + kOwnPanels * Memory::kQueryPanelBytes / kBytesInAPack,
                                  row, p.qv, tile.first_token + token, head, is_real);
      }
    }
    announce_gathered(tile);
  }

  template <int kPanels>
  __device__ static void copy_query(uint4* panels, int row, const Heads& tensor, int token,
                                    int head, bool is_real) {
    const auto source = [&](int /*unused*/) {
      return RowSource{
          pack_at(tensor.data, tensor.index(token, head, 0) / (widens(tensor) ? 2 * kPack : kPack)),
          is_real ? static_cast<int>(tensor.size) : 0};
    };
    RowCopy<1, kPanels, Memory::kQueryPanelBytes>{row}.template start_or_widen<kDtype>(
        panels, widens(tensor), source);
  }

  const Params<kShape>& params_;
  Memory& shared_;
  Walker walker_;
  Place<kShape.query_stages> queries_;
};

}  // namespace kvassay::hopper
