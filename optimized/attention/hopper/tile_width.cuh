// The host's choice among Hopper's tiles for a packed call. It is all in this header, so that a
// test can call it without a GPU.
#pragma once

#include <algorithm>
#include <cmath>

#include "optimized/attention/hopper/launchers.cuh"

namespace kvassay {

// The copy engine brings a packed call's queries, so each group of rows has whole tokens. The tiles
// get the number of heads that takes the least work for the average sequence. With more heads a
// tile has fewer tokens, so a causal mask wastes less of it, and so does the end of a ragged
// sequence.
inline Tiling packed_tiling(const AttentionProblem& p, int groups, int step_keys) {
  constexpr double kSlack = 1.02;
  const double tokens = static_cast<double>(p.query_count) / static_cast<double>(p.batch);
  const double keys = static_cast<double>(p.key_count) / static_cast<double>(p.batch);
  const bool are_alike = p.query_count % p.batch == 0;
  int best = 1;
  double least_work = INFINITY;
  for (int heads = 1; heads <= std::min<int64_t>(p.group, kGroupRows); ++heads) {
    if (p.group % heads != 0) continue;
    const int tile_tokens = kGroupRows / heads * groups;
    const double runs = are_alike ? std::ceil(tokens / tile_tokens) : tokens / tile_tokens + 0.5;
    const double hidden_keys = p.causal ? std::clamp(tokens - tile_tokens, 0.0, keys) / 2 : 0;
    const double work = runs * (keys - hidden_keys + step_keys) / heads;
    least_work = std::min(least_work, work);
    // In invariant mode the tiles may depend on no count of the batch.
    if (p.is_invariant || work <= kSlack * least_work) best = heads;
  }
  const int group_rows = kGroupRows / best * best;
  return Tiling::with_rows(p, best, group_rows, groups * group_rows, step_keys);
}

// Wide tiles take the least time for each row. But if there are only a few for each multiprocessor,
// medium ones may leave fewer of them idle at the end.
inline bool medium_tiles_end_sooner(const AttentionProblem& p, int most_pieces,
                                    int multiprocessors) {
  constexpr int kWideGroups = 3;
  constexpr int kMediumGroups = 2;
  constexpr double kMediumTimeForARow = 1.11;
  constexpr double kEnoughWaves = 4;
  const auto waves = [&](int groups) {
    const int64_t tiles = p.batch * packed_tiling(p, groups, kGroupRows).usual_tiles(p);
    return static_cast<double>(tiles) / multiprocessors;
  };
  // Under a causal mask with no earlier keys, the tiles are half as long on average, and even out.
  const bool is_triangle = p.causal && p.key_count < 2 * p.query_count;
  const auto time = [&](int groups) {
    const double whole = waves(groups);
    if (is_triangle) return groups * std::max(whole / 2, 1.0);
    return groups * std::ceil(whole) / std::clamp<double>(std::floor(1 / whole), 1, most_pieces);
  };
  return waves(kWideGroups) < kEnoughWaves &&
         kMediumTimeForARow * time(kMediumGroups) < time(kWideGroups);
}

// Wider tiles need sequences that fill them, and enough of those to keep every multiprocessor busy.
// Long tiles count several times over, since they can be split.
inline TileWidth fastest_tile_width(const AttentionProblem& p, const Sharing& sharing,
                                    int multiprocessors) {
  constexpr int64_t kLongKeys = 1024;
  const int64_t size = std::max(p.q.size, p.v.size);
  const int64_t long_runs = p.key_count / p.batch / kLongKeys;
  const int64_t sequence_rows = p.query_count * p.group / p.batch;
  const auto pieces = static_cast<int>(std::clamp<int64_t>(long_runs, 1, sharing.most_pieces));
  const int64_t multiprocessor_rows =
      p.query_count * p.group * p.kv_heads * pieces / multiprocessors;
  const auto wide_if = [](bool is_wide) { return is_wide ? TileWidth::kWide : TileWidth::kNarrow; };
  if (size <= 64) return wide_if(sequence_rows >= 2048 && multiprocessor_rows >= 768);
  if (size > kMostMediumSize) return wide_if(sequence_rows >= 512 && multiprocessor_rows >= 64);
  // A few very long tiles are split over the whole card, and with fewer blocks into fewer pieces.
  if (long_runs >= 8 && p.batch * p.kv_heads * ceil_div(sequence_rows, kGroupRows) <= 8 &&
      sharing.most_pieces > 1)
    return TileWidth::kMedium;
  const int64_t least_rows = long_runs >= 4 ? kGroupRows + 1 : 2 * kGroupRows;
  if (sequence_rows < least_rows || multiprocessor_rows < (long_runs > 0 ? 96 : 384))
    return TileWidth::kNarrow;
  // Heads up to 80 have wide tiles of their own size, but no medium ones.
  return size > 80 && medium_tiles_end_sooner(p, pieces, multiprocessors) ? TileWidth::kMedium
                                                                          : TileWidth::kWide;
}

}  // namespace kvassay
