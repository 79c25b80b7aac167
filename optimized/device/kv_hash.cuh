// Two ways for a warp to hash the KV bytes of 32 slots, one for each lane. A slot's hash is a
// serial chain, so a lane must see its whole row; they differ in how the row gets to the lane.
#pragma once

#include <cuda_pipeline.h>

#include "core/canary.h"
#include "optimized/device/hash.cuh"
#include "optimized/device/thread.cuh"

namespace kvassay {

struct KvSource {
  __device__ const ulonglong2* slot_begin(int64_t slot) const {
    if (page_size == 1) return pieces + slot * page_pieces;
    return pieces + slot / page_size * page_pieces + slot % page_size * slot_pieces;
  }

  // Sizes count pieces of 16 bytes.
  const ulonglong2* pieces;
  int64_t page_size;
  int64_t page_pieces;
  int64_t slot_pieces;
  int64_t hashed_pieces;
};

struct KvSources {
  KvSource sources[kMaxRealKvSources];
  int count;  // 0 if nothing is hashed.
};

// Each lane loads its own row. Best when a row is a sector or two.
struct DirectKvHasher {
  struct WarpStorage {};

  // A whole warp calls this. A lane with a negative slot takes part but hashes nothing.
  static __device__ uint64_t hash(const KvSource& source, int64_t slot, WarpStorage* /*storage*/) {
    if (slot < 0) return 0;
    const ulonglong2* pieces = source.slot_begin(slot);
    uint64_t hash = 0;
    for (int64_t i = 0; i < source.hashed_pieces; ++i) hash = absorb(hash, __ldg(pieces + i));
    return hash;
  }
};

// The warp copies a stretch of every row to shared memory with coalesced loads, while each lane
// hashes the stretch before it.
struct StagedKvHasher {
  static constexpr int kStretchPieces = 16;
  static constexpr int kRowsPerCopy = kWarpSize / kStretchPieces;
  static constexpr int kStages = 2;

  struct WarpStorage {
    // One piece of padding puts the lanes' rows in different banks.
    ulonglong2 stages[kStages][kWarpSize][kStretchPieces + 1];
    const ulonglong2* rows[kWarpSize];  // Null for a lane without a slot.
  };

  static __device__ uint64_t hash(const KvSource& source, int64_t slot, WarpStorage* storage) {
    storage->rows[lane_in_warp()] = slot < 0 ? nullptr : source.slot_begin(slot);
    __syncwarp();
    start_copy(source, 0, *storage);

    uint64_t hash = 0;
    for (int64_t stretch = 0; stretch * kStretchPieces < source.hashed_pieces; ++stretch) {
      start_copy(source, stretch + 1, *storage);
      __pipeline_wait_prior(1);
      __syncwarp();  // Every lane's part of this stretch has landed.
      if (slot >= 0) {
        hash = hash_stretch(hash, storage->stages[stretch % kStages][lane_in_warp()],
                            source.hashed_pieces - stretch * kStretchPieces);
      }
      __syncwarp();  // The next copy overwrites this stage, and the next call the row pointers.
    }
    return hash;
  }

 private:
  // Commits a group even past the end of the rows, so that the waits count alike.
  static __device__ void start_copy(const KvSource& source, int64_t stretch, WarpStorage& storage) {
    const int column = lane_in_warp() % kStretchPieces;
    const int64_t piece = stretch * kStretchPieces + column;
    if (piece < source.hashed_pieces) {
#pragma unroll
      for (int first_row = 0; first_row < kWarpSize; first_row += kRowsPerCopy) {
        const int row = first_row + lane_in_warp() / kStretchPieces;
        const ulonglong2* from = storage.rows[row];
        if (from == nullptr) continue;
        __pipeline_memcpy_async(&storage.stages[stretch % kStages][row][column], from + piece,
                                sizeof(ulonglong2));
      }
    }
    __pipeline_commit();
  }

  static __device__ uint64_t hash_stretch(uint64_t hash, const ulonglong2* pieces, int64_t left) {
    if (left >= kStretchPieces) {
#pragma unroll
      for (int i = 0; i < kStretchPieces; ++i) hash = absorb(hash, pieces[i]);
    } else {
      for (int i = 0; i < left; ++i) hash = absorb(hash, pieces[i]);
    }
    return hash;
  }
};

template <class Hasher>
__device__ uint64_t warp_hash_kv(const KvSources& kv, int64_t slot,
                                 typename Hasher::WarpStorage* storage) {
  uint64_t hash = 0;
  for (int i = 0; i < kv.count; ++i) {
    hash = splitmix(hash ^ Hasher::hash(kv.sources[i], slot, storage));
  }
  return hash;
}

}  // namespace kvassay
