#include "optimized/attention/hopper/tile_width.cuh"

#include <gtest/gtest.h>

namespace kvassay {
namespace {

struct Batch {
  int64_t sequences = 1;
  int64_t queries;  // Of each sequence.
  int64_t keys;
  int64_t head_size = 128;
  int most_pieces = 1;
};

// For 32 heads over 8, without a mask, on an H100.
TileWidth width_for(const Batch& batch) {
  AttentionProblem problem{.batch = batch.sequences,
                           .query_count = batch.sequences * batch.queries,
                           .key_count = batch.sequences * batch.keys,
                           .kv_heads = 8,
                           .group = 4};
  problem.q.size = problem.v.size = batch.head_size;
  return fastest_packed_kernel(problem, batch.most_pieces, /*multiprocessors=*/132).width;
}

TEST(HopperTiles, AreWideForLongSequencesAndNarrowForDecodes) {
  for (const int64_t size : {64, 72, 128, 256}) {
    EXPECT_EQ(width_for({.queries = 16'384, .keys = 16'384, .head_size = size}), TileWidth::kWide);
    EXPECT_EQ(width_for({.sequences = 4096, .queries = 1, .keys = 4096, .head_size = size}),
              TileWidth::kNarrow);
  }
}

TEST(HopperTiles, AreMediumWhereWideOnesWouldLeaveASecondWaveMostlyIdle) {
  EXPECT_EQ(width_for({.queries = 1024, .keys = 1024}), TileWidth::kMedium);
}

TEST(HopperTiles, AreWiderForAShortChunkIfItsKeysCanBeSplit) {
  EXPECT_EQ(width_for({.queries = 128, .keys = 65'536}), TileWidth::kNarrow);
  EXPECT_NE(width_for({.queries = 128, .keys = 65'536, .most_pieces = 16}), TileWidth::kNarrow);
}

}  // namespace
}  // namespace kvassay
