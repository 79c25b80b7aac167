// The host's choice among Hopper's tiles. It is all in this header, so that a test can call it
// without a GPU.
#pragma once

#include <algorithm>
#include <cmath>

#include "optimized/attention/hopper/launchers.cuh"
#include "optimized/attention/hopper/tall_teams.cuh"

namespace kvassay {

// Wide tiles take the least time for each row. But if there are only a few for each multiprocessor,
// medium ones may leave fewer of them idle at the end.
inline bool medium_tiles_end_sooner(const AttentionProblem& p, int multiprocessors) {
  constexpr int kWideRows = 3 * kGroupRows;
  constexpr int kMediumRows = 2 * kGroupRows;
  constexpr double kMediumTimeForARow = 1.11;
  constexpr double kEnoughWaves = 4;
  const auto waves = [&](int tile_rows) {
    const int64_t tiles =
        p.batch * p.kv_heads * ceil_div(ceil_div(p.query_count * p.group, p.batch), tile_rows);
    return static_cast<double>(tiles) / multiprocessors;
  };
  // Under a causal mask with no earlier keys, the tiles are half as long on average, and even out.
  const bool is_triangle = p.causal && p.key_count < 2 * p.query_count;
  const auto time = [&](int tile_rows) {
    return tile_rows *
           (is_triangle ? std::max(waves(tile_rows) / 2, 1.0) : std::ceil(waves(tile_rows)));
  };
  return waves(kWideRows) < kEnoughWaves &&
         kMediumTimeForARow * time(kMediumRows) < time(kWideRows);
}

// Whether teams of blocks share out a call's tiles. That suits requests that each have the same few
// queries. The host does not know each request's, so it goes by whether they could.
inline bool suits_teams(const AttentionProblem& p, int most_queries = kGroupRows) {
  return p.is_paged() && !p.is_invariant && std::max(p.q.size, p.v.size) <= kMostMediumSize &&
         p.query_count % p.batch == 0 && p.query_count / p.batch <= most_queries &&
         hopper::takes_tall_tiles(p);
}

// Only an 8-bit cache has teams for wide tiles, which widen each key once for twice as many rows.
inline constexpr int kMostWideTeamQueries = 256;
inline bool suits_wide_teams(const AttentionProblem& p) {
  return p.v.dtype == DType::kFloat8E4m3fn && suits_teams(p, kMostWideTeamQueries);
}

// Wider tiles need sequences that fill them, and enough of those to keep every multiprocessor busy.
// Long tiles count several times over, since they can be split.
inline TileWidth fastest_tile_width(const AttentionProblem& p, const Sharing& sharing,
                                    int multiprocessors) {
  constexpr int64_t kLongKeys = 1024;
  constexpr int64_t kMostSmallKeyHeads = 256 << 10;
  const int64_t size = std::max(p.q.size, p.v.size);
  const int64_t long_runs = p.key_count / p.batch / kLongKeys;
  const int64_t sequence_rows = p.query_count * p.group / p.batch;
  const int64_t multiprocessor_rows = p.query_count * p.group * p.kv_heads *
                                      std::clamp<int64_t>(long_runs, 1, sharing.most_pieces) /
                                      multiprocessors;
  const auto wide_if = [](bool is_wide) { return is_wide ? TileWidth::kWide : TileWidth::kNarrow; };
  // A paged call's narrow tiles are made for heads of 128, so smaller heads leave them sooner.
  if (size <= 64 && p.is_paged()) return wide_if(sequence_rows >= 128 && multiprocessor_rows >= 64);
  if (size <= 64) return wide_if(sequence_rows >= 2048 && multiprocessor_rows >= 768);
  if (suits_wide_teams(p) && sequence_rows > kGroupRows && p.most_keys >= kLongKeys / 2)
    return TileWidth::kWide;
  // Teams start sooner. In a large call, wider tiles gain that back if a sequence has several.
  const bool is_small = p.key_count <= kMostSmallKeyHeads / p.kv_heads;
  if (suits_teams(p) && sequence_rows <= (is_small ? 4 : 2) * int64_t{kGroupRows})
    return TileWidth::kNarrow;
  if (size > kMostMediumSize) return wide_if(sequence_rows >= 512 && multiprocessor_rows >= 64);
  const int64_t least_long_rows = p.is_paged() ? 192 : 96;
  if (sequence_rows < 128 || multiprocessor_rows < (long_runs > 0 ? least_long_rows : 384))
    return TileWidth::kNarrow;
  // Heads up to 80 have wide tiles of their own size, but no medium ones.
  return size > 80 && medium_tiles_end_sooner(p, multiprocessors) ? TileWidth::kMedium
                                                                  : TileWidth::kWide;
}

}  // namespace kvassay
