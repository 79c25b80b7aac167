// A request's hash chain, 32 tokens at a time: a warp packs a tile, one thread hashes it, and the
// warp unpacks it.
#pragma once

#include "optimized/canary/hash.cuh"
#include "optimized/device/thread.cuh"

namespace kvassay {

struct WriteEntry {
  int64_t slot = -1;
  int64_t token = 0;
  int64_t position = 0;
  int64_t expected_token = 0;
  int64_t expected_position = 0;
};

// What a request carries from one token to the next.
struct Chain {
  uint64_t hash;
  int64_t last_position;
  bool checks_positions;
};

// The entries that are written, of 32 tokens: in order, and without gaps.
struct ChainTile {
  ulonglong2 words[kWarpSize];  // token and position, prepared
  int64_t positions[kWarpSize];
  ChainHash hashes[kWarpSize];
  int count;
};

// A lane's entry, on its way through a tile.
struct PackedEntry {
  WriteEntry entry;
  int place = 0;
};

__device__ inline PackedEntry pack_tile(const WriteEntry& entry, int64_t slots, ChainTile& tile) {
  const bool is_written = in_range(entry.slot, slots);
  const unsigned writers = __ballot_sync(kAllLanes, is_written);
  const int place = lanes_before(writers);
  if (is_written) {
    tile.words[place] = ChainHash::prepare(entry.token, entry.position);
    tile.positions[place] = entry.position;
  }
  if (lane_in_warp() == 0) tile.count = __popc(writers);
  return {entry, place};
}

__device__ inline void run_chain(ChainTile& tile, ChainHash& hash) {
  const int count = tile.count;
#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    tile.hashes[i] = hash;
    hash.advance(tile.words[i]);
  }
}

// The chain as the lane's entry finds it. Moves `chain`'s position on to the tile's last.
__device__ inline Chain unpack_tile(const PackedEntry& packed, const ChainTile& tile,
                                    Chain& chain) {
  Chain own = chain;
  if (packed.place < tile.count) own.hash = tile.hashes[packed.place].value();
  if (packed.place > 0) own.last_position = tile.positions[packed.place - 1];
  if (tile.count > 0) chain.last_position = tile.positions[tile.count - 1];
  __syncwarp();  // The tile has been read, and may be packed again.
  return own;
}

}  // namespace kvassay
