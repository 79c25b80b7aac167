// The host's part in dividing a tensor-core attention call into tiles.
#include "optimized/device/tensor_core_call.cuh"

namespace kvassay {
namespace {

// The most heads that need hardly more tiles than any other number, for the average sequence. With
// more heads a tile has fewer tokens, and a causal mask wastes less of it.
int heads_in_a_tile(const AttentionProblem& p) {
  int best = 1;
  int64_t fewest_tiles = INT64_MAX;
  for (int heads = 1; heads <= std::min<int64_t>(p.group, kGroupRows); ++heads) {
    if (p.group % heads != 0) continue;
    const int64_t tiles =
        p.group / heads * ceil_div(ceil_div(p.query_count, p.batch), kGroupRows / heads);
    fewest_tiles = std::min(fewest_tiles, tiles);
    if (tiles <= fewest_tiles + fewest_tiles / 8) best = heads;
  }
  return best;
}

// Full tiles are limited by the tensor cores, which a block shares only with the others on its
// multiprocessor. Nearly empty ones are limited by memory, which all blocks share.
float idle_step_time(float fill, int64_t sharing_blocks) {
  constexpr float kWhenEmpty = 0.35F;
  return std::lerp(kWhenEmpty, 0.1F + 0.85F / static_cast<float>(sharing_blocks), fill);
}

// Wide tiles take the least time for each row. But if there are only a few for each multiprocessor,
// medium ones may leave fewer of them idle at the end.
bool medium_tiles_end_sooner(const AttentionProblem& p, int multiprocessors) {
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

}  // namespace

// Wider tiles need sequences that fill them, and enough of those to keep every multiprocessor busy.
// Long tiles count several times over, since they can be split.
TileWidth fastest_tile_width(const AttentionProblem& p, const Sharing& sharing,
                             int multiprocessors) {
  constexpr int64_t kLongKeys = 1024;
  const int64_t size = std::max(p.q.size, p.v.size);
  const int64_t long_runs = p.key_count / p.batch / kLongKeys;
  const int64_t sequence_rows = p.query_count * p.group / p.batch;
  const int64_t multiprocessor_rows = p.query_count * p.group * p.kv_heads *
                                      std::clamp<int64_t>(long_runs, 1, sharing.most_pieces) /
                                      multiprocessors;
  const auto wide_if = [](bool is_wide) { return is_wide ? TileWidth::kWide : TileWidth::kNarrow; };
  if (size <= 64) return wide_if(sequence_rows >= 2048 && multiprocessor_rows >= 768);
  if (size > kMostMediumSize) return wide_if(sequence_rows >= 512 && multiprocessor_rows >= 64);
  if (sequence_rows < 128 || multiprocessor_rows < (long_runs > 0 ? 96 : 384))
    return TileWidth::kNarrow;
  // Heads up to 80 have wide tiles of their own size, but no medium ones.
  return size > 80 && medium_tiles_end_sooner(p, multiprocessors) ? TileWidth::kMedium
                                                                  : TileWidth::kWide;
}

Tiling Tiling::of(const AttentionProblem& p, int groups, int step_keys) {
  constexpr int kCacheBytes = 32 << 20;
  const int tile_heads = heads_in_a_tile(p);
  const int group_tokens = kGroupRows / tile_heads;
  return {.group_tokens = group_tokens,
          .tile_tokens = Divisor(group_tokens * groups),
          .tile_heads = tile_heads,
          .head_reciprocal = ceil_div(1 << 16, tile_heads),
          .head_sets = static_cast<int>(p.kv_heads * p.group / tile_heads),
          .sets_a_kv_head = static_cast<int>(p.group / tile_heads),
          .step_keys = Divisor(step_keys),
          .group = Divisor(static_cast<int>(p.group)),
          .keys_in_cache = kCacheBytes / static_cast<int>(2 * (p.k.size + p.v.size))};
}

TensorCoreCall TensorCoreCall::of(const AttentionProblem& problem, const Tiling& tiling,
                                  const Sharing& sharing, int64_t resident_blocks,
                                  const CurrentDevice& device) {
  const int64_t most_tiles = std::min(
      (problem.query_count / tiling.tile_tokens.value() + problem.batch) * tiling.head_sets,
      resident_blocks);
  const int multiprocessors = device.multiprocessors();
  const auto tile_tokens = static_cast<float>(tiling.tile_tokens.value());
  const float tokens = static_cast<float>(problem.query_count) / static_cast<float>(problem.batch);
  const float fill = std::min(tokens / tile_tokens, 1.0F);
  const float rows_in_a_wave =
      fill * tile_tokens * static_cast<float>(tiling.tile_heads * resident_blocks);
  return {.problem = problem,
          .tiling = tiling,
          .sharing = sharing,
          .scale = SoftmaxScale::of(problem.scale),
          .blocks = static_cast<int>(std::min(most_tiles * sharing.most_pieces, resident_blocks)),
          .multiprocessors = multiprocessors,
          .block_share = 1 / static_cast<float>(resident_blocks),
          .idle_step_time = kvassay::idle_step_time(fill, resident_blocks / multiprocessors),
          .fill = fill,
          .most_waves = static_cast<float>(sharing.scratch.capacity) / rows_in_a_wave};
}

}  // namespace kvassay
