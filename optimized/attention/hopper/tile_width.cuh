// The host's choice among Hopper's tiles for a packed call. It is all in this header, so that a
// test can call it without a GPU.
#pragma once

#include <algorithm>
#include <cmath>

#include "optimized/attention/hopper/packed_shapes.cuh"

namespace kvassay {

// Whether the sequences could each have equally many queries.
inline bool are_alike(const AttentionProblem& p) { return p.query_count % p.batch == 0; }

// How many runs of this many tokens a sequence's queries take on average.
inline double runs_of_a_sequence(const AttentionProblem& p, int run_tokens) {
  const double runs =
      static_cast<double>(p.query_count) / static_cast<double>(p.batch) / run_tokens;
  return are_alike(p) ? std::ceil(runs) : std::max(runs + 0.5, 1.0);
}

// The time of two things that go on at once. The longer hides most of the other.
inline double overlapped(double one, double other) {
  return std::sqrt(std::hypot(one * one, other * other));
}

// The copy engine brings a packed call's queries, so each group of rows has whole tokens. The tiles
// get the number of heads that takes the least work for the average sequence. With more heads a
// tile has fewer tokens, so a causal mask wastes less of it, and so does the end of a ragged
// sequence.
inline Tiling packed_tiling(const AttentionProblem& p, int groups, int step_keys) {
  constexpr double kSlack = 1.02;
  const double tokens = static_cast<double>(p.query_count) / static_cast<double>(p.batch);
  const double keys = static_cast<double>(p.key_count) / static_cast<double>(p.batch);
  int best = 1;
  double least_work = INFINITY;
  for (int heads = 1; heads <= std::min<int64_t>(p.group, kGroupRows); ++heads) {
    if (p.group % heads != 0) continue;
    const int tile_tokens = kGroupRows / heads * groups;
    const double runs = runs_of_a_sequence(p, tile_tokens);
    const double hidden_keys = p.causal ? std::clamp(tokens - tile_tokens, 0.0, keys) / 2 : 0;
    const double work = runs * (keys - hidden_keys + step_keys) / heads;
    least_work = std::min(least_work, work);
    // In invariant mode the tiles may depend on no count of the batch.
    if (p.is_invariant || work <= kSlack * least_work) best = heads;
  }
  const int group_rows = kGroupRows / best * best;
  return Tiling::with_rows(p, best, group_rows, groups * group_rows, step_keys);
}

// A packed kernel's time in microseconds, if all sequences had the average length. The constants
// were fitted to 2,400 random calls on an H100, and the estimates are off by 8% on average.
inline double packed_time(const AttentionProblem& p, const hopper::packed::Candidate& kernel,
                          int most_pieces, int multiprocessors) {
  constexpr double kStart = 4.4;
  constexpr double kPlanningAndJoining = 3;
  constexpr double kEmptyTileTime = 0.61;  // Of a step, as a share of a full tile's.
  constexpr double kBytesAMicrosecond = 3.39e6;
  constexpr double kIdleReadingRate = 0.65;  // Fewer blocks have fewer copies in flight.
  constexpr double kTimeWithSharedKeys = 1.16;
  constexpr double kBytesOfARowElement = 2.7;  // Of a query or a result, with its latency.
  constexpr double kPartialElementsAMicrosecond = 0.26e6;
  constexpr double kSoonerIdle = 0.19;  // Short tiles soon leave the card to the long ones.
  constexpr double kTimeInAFlow = 0.93;
  constexpr double kRaggedEnd = 0.55;   // How much of the longest tile sticks out of a flow.
  constexpr double kEndOfPairs = 0.15;  // The same, if the first blocks take pairs of tiles.
  constexpr int kMostWavesOfPieces = 3;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const hopper::Shape& shape = kernel.shape;
  // A step is quicker on an idle card, and more so if its block would share a multiprocessor.
  const double idle_time = shape.blocks > 1 ? 0.46 : 0.9;

  const Tiling tiling = packed_tiling(p, shape.consumers, shape.keys);
  const double tokens = real(p.query_count) / real(p.batch);
  const double keys = std::max(real(p.key_count) / real(p.batch), 1.0);
  const double runs = runs_of_a_sequence(p, tiling.tile_tokens.value());
  const double tiles = real(p.batch) * runs * tiling.head_sets;
  const double fill = runs_of_a_sequence(p, tiling.group_tokens) / (runs * shape.consumers);
  const double longest = std::ceil(keys / shape.keys);
  // Under a causal mask, the keys fall evenly from a sequence's last tile to its first.
  const double fall = p.causal ? std::clamp(tokens - tiling.tile_tokens.value(), 0.0, keys) : 0;
  const double slope = fall / keys;
  const double step = kernel.traits.step * std::lerp(kEmptyTileTime, 1.0, fill);
  const double resident_blocks = real(int64_t{multiprocessors} * shape.blocks);
  const double rows = real(p.query_count) * real(p.kv_heads * p.group);
  const double sizes = real(p.k.size + p.v.size);
  const double key_bytes = real(p.key_count) * real(p.kv_heads) * sizes * 2;
  const double bytes = key_bytes * (runs * tiling.sets_a_kv_head > 1 ? kTimeWithSharedKeys : 1) +
                       rows * sizes * kBytesOfARowElement;

  double least = INFINITY;
  for (int filled_waves = 0; filled_waves <= kMostWavesOfPieces; ++filled_waves) {
    const double wanted = std::min(resident_blocks * filled_waves / tiles, longest / 2);
    const double pieces = std::clamp<double>(std::floor(wanted), 1, most_pieces);
    const double waves = tiles * pieces / resident_blocks;
    const double whole_waves = std::ceil(waves);
    const double busy_share = waves / whole_waves;
    const double tile_time = std::ceil(longest / pieces) * step;
    const double alone =
        tile_time * std::lerp(idle_time, 1.0, std::min(waves, 1.0) * (1 - kSoonerIdle * slope)) +
        kernel.traits.tile;
    // Tiles of one length run in waves, and those of unlike lengths in a flow with a ragged end.
    const bool has_pairs = p.batch == 1 && most_pieces == 1 && shape.blocks == 1 && waves > 2;
    const double flow =
        waves * (1 - slope / 2) * kTimeInAFlow + (has_pairs ? kEndOfPairs : kRaggedEnd);
    const double in_turn = std::lerp(whole_waves, flow, std::cbrt(slope)) * tile_time *
                               std::lerp(idle_time, 1.0, busy_share) +
                           std::lerp(whole_waves, waves, slope) * kernel.traits.tile;
    const double computing = waves <= 1 ? alone : std::max(alone, in_turn);
    const double reading =
        bytes / (kBytesAMicrosecond * std::lerp(kIdleReadingRate, 1.0, busy_share));
    const double joining =
        pieces > 1 ? pieces * rows * real(p.v.size) / kPartialElementsAMicrosecond : 0;
    least = std::min(least, overlapped(computing, reading) + joining);
  }
  return kStart + least + (most_pieces > 1 ? kPlanningAndJoining : 0);
}

struct PackedChoice {
  TileWidth width = TileWidth::kNarrow;
  double time = INFINITY;
};

// Wider tiles take less time for each row. But they need sequences that fill them, and enough of
// those to keep every multiprocessor busy.
inline PackedChoice fastest_packed_kernel(const AttentionProblem& p, int most_pieces,
                                          int multiprocessors) {
  using hopper::packed::kCandidates;
  PackedChoice best;
  for (const TileWidth width : {TileWidth::kNarrow, TileWidth::kMedium, TileWidth::kWide}) {
    const size_t kernel = hopper::packed::kernel_for(p, width);
    if (kernel == kCandidates.size()) continue;
    const double time = packed_time(p, kCandidates.at(kernel), most_pieces, multiprocessors);
    if (time < best.time) best = {width, time};
  }
  return best;
}

}  // namespace kvassay
