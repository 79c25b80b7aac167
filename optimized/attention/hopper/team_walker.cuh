// Finds a block's tiles in its team's share of a call, and gives them as TileWalker would.
#pragma once

#include "optimized/attention/decode_walker.cuh"
#include "optimized/attention/hopper/pipeline.cuh"

namespace kvassay::hopper {

// For one whole warp.
class TeamWalker {
 public:
  __device__ explicit TeamWalker(const TeamParams& params)
      : params_(params), walker_(params.teams, /*copy=*/nullptr) {}

  __device__ void begin() {
    bool has_bad = false;
    walker_.begin(has_bad);
    if (has_bad) flag_bad_data(params_.call.problem.status);
  }

  __device__ Tile next() {
    const DecodeCall& teams = params_.teams;
    // A launch in pairs may have one block too many.
    if (block_in_grid() >= teams.blocks()) return {.tokens = 0};
    const int set = teams.head_set(0).number;
    const bool writes_job = teams.scratch.rows > 0 && set == 0 && lane_in_warp() == 0;
    // The join reads its job as soon as it starts. Letting it start publishes nothing, so a fence
    // comes first, as CUDA's manual prescribes for cudaTriggerProgrammaticLaunchCompletion. No
    // other warp of the block lets it start. This is left to the second call, where it holds up
    // none of the first tile's copies.
    if (calls_ == 1) {
      if (writes_job) __threadfence();
      __syncwarp();
      let_next_kernel_start();
    }
    const DecodeTile found = walker_.next();
    if (calls_++ == 0 && writes_job) {
      teams.scratch.jobs[teams.team()] = found.join_job();
      if (found.tokens == 0) __threadfence();  // There will be no second call.
    }
    Tile tile = static_cast<const Tile&>(found);
    tile.first_head = set * params_.call.tiling.tile_heads;
    tile.end_row = static_cast<uint16_t>(tile.tokens * params_.call.tiling.tile_heads);
    tile.streams_keys = params_.streams_keys;
    return tile;
  }

 private:
  const TeamParams& params_;
  DecodeWalker walker_;
  int calls_ = 0;
};

}  // namespace kvassay::hopper
