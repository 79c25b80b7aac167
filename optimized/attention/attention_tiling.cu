// The host's part in dividing a tensor-core attention call into tiles.
#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay {
namespace {

// Full tiles are limited by the tensor cores, which a block shares only with the others on its
// multiprocessor. Nearly empty ones are limited by memory, which all blocks share.
float idle_step_time(float fill, int64_t sharing_blocks) {
  constexpr float kWhenEmpty = 0.35F;
  return std::lerp(kWhenEmpty, 0.1F + 0.85F / static_cast<float>(sharing_blocks), fill);
}

// How many blocks take two of the longest tiles, so that each pair is a fair share of the call. The
// host knows the tiles' lengths only for one packed sequence, whose heads all go together.
int pairing_blocks(const AttentionProblem& p, const Tiling& tiling, const Sharing& sharing,
                   int blocks) {
  // Starting and ending a tile takes as long as this many keys, which are quicker in small heads.
  // Blocks that draw tiles help each other with the last short ones, so their pairs can be lighter.
  const double tile_cost = sharing.draws_tiles ? 0 : p.k.size <= 80 ? 400 : 180;
  if (!p.causal || p.batch > 1 || p.is_paged() || sharing.most_pieces > 1 ||
      p.key_count < p.query_count || p.key_count * p.kv_heads > tiling.keys_in_cache) {
    return 0;
  }
  const auto tiles = static_cast<double>(tiling.usual_tiles(p));
  const auto fall = static_cast<double>(p.query_count);  // From the first tile's cost to the last.
  const double longest = static_cast<double>(p.key_count) + tile_cost;
  const double fair_share = tiles * (longest - fall / 2) / blocks;
  const double pairs = (longest - fair_share / 2) / fall * tiles;
  return tiles > 2 * blocks ? static_cast<int>(std::clamp(pairs, 0.0, blocks - 1.0)) : 0;
}

}  // namespace

Tiling Tiling::with_rows(const AttentionProblem& p, int tile_heads, int group_rows, int tile_rows,
                         int step_keys) {
  constexpr int kCacheBytes = 32 << 20;
  const int tile_tokens = tile_rows / tile_heads;
  return {.group_tokens = group_rows / tile_heads,
          .tile_tokens = Divisor(tile_tokens),
          .tile_heads = tile_heads,
          .head_reciprocal = ceil_div(1 << 16, tile_heads),
          .head_sets = static_cast<int>(p.kv_heads * p.group / tile_heads),
          .sets_a_kv_head = static_cast<int>(p.group / tile_heads),
          .step_keys = Divisor(step_keys),
          .group = Divisor(static_cast<int>(p.group)),
          .keys_in_cache = kCacheBytes / static_cast<int>(2 * (p.k.size + p.v.size)),
          .most_tile_keys = kvassay::most_tile_keys(p, tile_tokens),
          .has_own_lines = heads_have_own_lines(p),
          .group_rows = group_rows,
          .tile_rows = Divisor(tile_rows),
          .token_rows = Divisor(tile_heads)};
}

Tiling Tiling::with_loose_rows(const AttentionProblem& p, int groups, int step_keys) {
  auto heads = static_cast<int>(std::min<int64_t>(p.group, kGroupRows));
  while (p.group % heads != 0) --heads;
  return with_rows(p, heads, kGroupRows, groups * kGroupRows, step_keys);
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
  const auto blocks = static_cast<int>(std::min(most_tiles * sharing.most_pieces, resident_blocks));
  // If the sequences are alike and every tile has a block to itself, there is nothing to draw.
  const bool is_one_wave = problem.query_count % problem.batch == 0 && sharing.most_pieces == 1 &&
                           problem.batch * tiling.usual_tiles(problem) <= resident_blocks;
  Sharing chosen = sharing;
  if (is_one_wave) chosen.draws_tiles = false;
  return {.problem = problem,
          .tiling = tiling,
          .sharing = chosen,
          .scale = SoftmaxScale::of(problem.scale, problem.softcap),
          .blocks = blocks,
          .pairing_blocks = blocks == multiprocessors
                                ? kvassay::pairing_blocks(problem, tiling, sharing, blocks)
                                : 0,
          .multiprocessors = multiprocessors,
          .block_share = 1 / static_cast<float>(resident_blocks),
          .idle_step_time = kvassay::idle_step_time(fill, resident_blocks / multiprocessors),
          .fill = fill,
          .most_waves = static_cast<float>(sharing.scratch.capacity) / rows_in_a_wave};
}

}  // namespace kvassay
