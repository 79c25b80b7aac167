// Decides into how many pieces each sequence's keys are split. Every block works this out for
// itself from the boundaries on the device, and all reach the same plan.
//
// A plan is one number: the most steps that a piece may have. Each lane of a warp estimates the
// call's time for one such limit, and the shortest time wins. Times are counted in a block's steps
// on a busy card. The card waits while this runs, so the estimates use only a few totals.
#pragma once

#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay {

class SplitPlan {
 public:
  // No sequence is long, and none is split.
  SplitPlan() = default;

  // A whole warp calls this.
  template <bool kMayBePaged>
  __device__ static SplitPlan of(const TensorCoreCall& call) {
    if (call.sharing.most_pieces == 1) return {};
    const Totals totals = add_up<kMayBePaged>(call);
    if (totals.longest <= 1 || totals.tiles > kMostTiles) return {};
    if (call.sharing.splits_finely)
      return SplitPlan(totals.longest, min(call.sharing.most_pieces, totals.longest));
    const Load load = Load::of(totals, call);
    if (load.longest < kHarmlessShare * load.fair_share) return {};

    const int pieces =
        min(pieces_to_try(load), min(call.sharing.most_pieces, totals.longest / kLeastPieceSteps));
    // Times are positive, so their bits are in the same order. The fewest pieces win a tie.
    const uint32_t time = __float_as_uint(estimate_time(call, load, static_cast<float>(pieces)));
    const uint32_t best = combine_lanes(time / kMostPieces * kMostPieces + (pieces - 1),
                                        [](uint32_t a, uint32_t b) { return min(a, b); });
    return SplitPlan(totals.longest, static_cast<int>(best % kMostPieces) + 1);
  }

  // The tiles of long sequences are taken first, so that the others can even out the end.
  __device__ bool has_long_sequences() const { return reciprocal_ > 0; }
  __device__ bool is_long(int steps) const {
    return static_cast<float>(steps) * reciprocal_ > 0.5F;
  }
  __device__ int most_pieces() const { return most_pieces_; }
  // About the steps over the limit, rounded up.
  __device__ int pieces(int steps) const {
    const float whole_pieces = (static_cast<float>(steps) - 0.5F) * reciprocal_;
    return min(static_cast<int>(whole_pieces) + 1, most_pieces_);
  }

 private:
  static constexpr int kLeastPieceSteps = 2;
  static constexpr float kMostTiles = 1 << 30;  // So that tiles and pieces are counted in 32 bits.
  // Tiles that are this short beside a block's share of the work cannot hold up the end by much.
  static constexpr float kHarmlessShare = 0.125F;

  // Over all tiles.
  struct Totals {
    float tiles = 0;
    float steps = 0;
    float squared_steps = 0;
    int longest = 0;
  };

  struct Load {
    __device__ static Load of(const Totals& totals, const TensorCoreCall& call) {
      const auto longest = static_cast<float>(totals.longest);
      return {longest, totals.steps * call.block_share, totals.tiles * call.block_share,
              fminf(__fdividef(totals.squared_steps, totals.steps * longest), 1)};
    }

    float longest;
    float fair_share;  // Of the steps, for each block.
    float tiles_a_block;
    float evenness;  // It is 1 if all tiles are as long as the longest.
  };

  // The longest sequence is split into `pieces`.
  __device__ SplitPlan(int longest, int pieces) : most_pieces_(pieces) {
    reciprocal_ = __fdividef(1, limit_for(static_cast<float>(longest), static_cast<float>(pieces)));
  }

  __device__ static float limit_for(float longest, float pieces) {
    return ceilf(__fdividef(longest - 0.5F, pieces));
  }

  template <class T, class Combine>
  __device__ static T combine_lanes(T value, Combine combine) {
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2)
      value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
    return value;
  }

  template <bool kMayBePaged>
  __device__ static Totals add_up(const TensorCoreCall& call) {
    const Tiling& tiling = call.tiling;
    Totals totals;
#pragma unroll 2
    for (int first = 0; first < call.problem.batch; first += kWarpSize) {
      bool is_bad = false;
      const Sequence sequence =
          Sequence::read<kMayBePaged>(call.problem, first + lane_in_warp(), is_bad);
      const auto tiles = static_cast<float>(tiling.runs<kMayBePaged>(sequence) * tiling.head_sets);
      // Under a causal mask, the steps fall evenly from the last tile to the first.
      const int later_tokens =
          call.problem.causal ? max(sequence.queries - tiling.tile_tokens.value(), 0) : 0;
      const auto fall = static_cast<float>(tiling.step_keys.quotient(
          min(later_tokens, max(min(sequence.keys, tiling.most_tile_keys) - 1, 0))));
      const float mean = static_cast<float>(sequence.steps(tiling)) - fall / 2;
      totals.tiles += tiles;
      totals.steps += tiles * mean;
      totals.squared_steps += tiles * (mean * mean + fall * fall * (1.0F / 12));
      totals.longest = max(totals.longest, sequence.steps(tiling));
    }
    const auto add = [](float a, float b) { return a + b; };
    return {combine_lanes(totals.tiles, add), combine_lanes(totals.steps, add),
            combine_lanes(totals.squared_steps, add),
            combine_lanes(totals.longest, [](int a, int b) { return max(a, b); })};
  }

  // A sequence's last piece is rounded up to a whole one. This many waves of pieces come of that.
  __device__ static float waves_of_remainders(const Load& load) {
    return fminf(2 * (1 - load.evenness), 0.5F) * fminf(load.tiles_a_block, 0.5F);
  }

  // Into how many pieces this lane splits the longest sequence. The first lanes try each small
  // number. The others try the numbers that just fill the card once, twice, and so on.
  __device__ static int pieces_to_try(const Load& load) {
    constexpr int kSmallNumbers = 24;
    const int lane = lane_in_warp();
    const float waves = static_cast<float>(lane - kSmallNumbers + 1) - waves_of_remainders(load);
    const float pieces = waves * __fdividef(load.longest, load.fair_share) + 1e-3F;
    return lane < kSmallNumbers ? lane + 1 : static_cast<int>(fminf(fmaxf(pieces, 1), kMostPieces));
  }

  __device__ static float estimate_time(const TensorCoreCall& call, const Load& load,
                                        float pieces) {
    constexpr float kFullPiece = 5;  // To write the partial results of a full tile, and join them.
    constexpr float kAnyPiece = 0.7F;
    constexpr float kJoin = 0.5F;       // The latency of a join that has any work.
    constexpr float kRaggedEnd = 0.3F;  // How much of a piece sticks out if their lengths differ.
    const float limit = limit_for(load.longest, pieces);
    const float waves =
        __fdividef(load.fair_share * pieces, load.longest) + waves_of_remainders(load);

    // Pieces of one length run in waves, and a last wave that leaves blocks idle is not much
    // faster.
    const float full_waves = fmaxf(ceilf(waves - 1e-3F) - 1, 0);
    const float last_wave = call.idle_step_time + (1 - call.idle_step_time) * (waves - full_waves);
    const float in_waves = (full_waves + last_wave) * limit;
    const float in_a_flow = fmaxf(load.fair_share, call.idle_step_time * limit) +
                            kRaggedEnd * call.idle_step_time * limit;
    const float squared_evenness = load.evenness * load.evenness;
    // Blocks that wait for memory go at unlike speeds, which blurs their waves.
    const float sharpness = call.fill + __fdividef(1 - call.fill, 1 + full_waves);
    const float weight = full_waves == 0 ? 1 : sharpness * squared_evenness * squared_evenness;
    const float attending = weight * in_waves + (1 - weight) * in_a_flow;
    if (pieces == 1) return attending;
    if (waves > call.most_waves) return INFINITY;
    return attending + kJoin + (kAnyPiece + kFullPiece * call.fill) * waves;
  }

  int most_pieces_ = 1;
  float reciprocal_ = 0;  // Of the limit.
};

}  // namespace kvassay
