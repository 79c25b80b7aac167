// What a block's producer and its consumers share.
#pragma once

#include "optimized/attention/cache_rows.cuh"
#include "optimized/attention/hopper/handover.cuh"
#include "optimized/attention/hopper/token_map.cuh"
#include "optimized/attention/tile_walker.cuh"

namespace kvassay::hopper {

inline constexpr size_t kBytesInAPack = sizeof(uint4);

struct Shape {
  int dims;  // Of queries and keys, in multiples of 16. Smaller heads are filled with zeros.
  int value_dims;
  int consumers;  // Up to three warpgroups, with 64 rows each.
  int keys;       // In a step.
  int stages;     // Of keys, and of values.
  int query_stages;

  int blocks = 1;  // On a multiprocessor.
  // Whether a consumer overlaps its own softmax and products, which takes more registers.
  bool overlaps = false;
  bool keeps_products = true;  // For a serial consumer's softmax, if it has the registers.

  bool is_paged = false;
  // For MLA, in which a key is k and then v. Two consumers have the same 64 rows, and each sums
  // `value_dims` of the values' columns. The first forms the weights for both.
  bool is_latent = false;
};

struct PackedParams {
  TokenMap q;
  TokenMap k;
  TokenMap v;
  TensorCoreCall call;
};

// The copy engine brings a paged call's keys this many at a time, if they always lie in one page.
inline constexpr int kBoxKeys = 16;

struct PagedParams {
  TokenMap k;  // Of all the cache's slots. Both are valid only with `uses_engine`.
  TokenMap v;
  bool uses_engine;
  CacheRows cache;
  TensorCoreCall call;
};

// Whether the producer's own threads copy the keys and values, and not the copy engine.
__device__ inline bool gathers_keys(const PackedParams& /*params*/) { return false; }
__device__ inline bool gathers_keys(const PagedParams& params) { return !params.uses_engine; }

template <Shape kShape>
using Params = std::conditional_t<kShape.is_paged, PagedParams, PackedParams>;

template <int kStages>
struct Place {
  __device__ void advance() {
    if (++stage < kStages) return;
    stage = 0;
    parity ^= 1;
  }

  // Among twice as many slots as there are stages.
  __device__ uint32_t slot() const { return parity * kStages + stage; }

  uint32_t stage = 0;
  uint32_t parity = 0;
};

template <int kStages>
struct Ring {
  __device__ void reset(int writers, int readers) {
    for (Barrier& barrier : filled) barrier.reset(writers);
    for (Barrier& barrier : emptied) barrier.reset(readers);
  }

  // Waits for room, and gives the barrier on which the copies are to arrive.
  __device__ Barrier& claim(Place<kStages> place) {
    emptied[place.stage].wait(place.parity ^ 1);
    return filled[place.stage];
  }
  __device__ void await(Place<kStages> place) { filled[place.stage].wait(place.parity); }
  __device__ void release(Place<kStages> place) { emptied[place.stage].arrive(); }
  __device__ void warp_release(Place<kStages> place) {
    if (lane_in_warp() == 0) release(place);
  }

  Barrier filled[kStages];
  Barrier emptied[kStages];
};

// A thread's share of a step's weights. `factor` is what the sums so far must be multiplied by. To
// save shared memory, an even lane has only that of its first row, and an odd lane that of its
// second.
template <int kKeys>
struct StepWeights {
  uint32_t weights[kKeys / 4];
  float factor;
};

template <Shape kShape>
struct Shared {
  static constexpr int kPanels = ceil_div(kShape.dims, kPanelColumns);
  static constexpr int kValuePanels = ceil_div(kShape.value_dims, kPanelColumns);
  static constexpr int kQueryPanelBytes = kGroupRows * kPanelRowBytes;
  static constexpr int kKeyPanelBytes = kShape.keys * kPanelRowBytes;
  // The panels of a key that come from k.
  static constexpr int kOwnKeyPanels = kShape.is_latent ? kMostRotarySize / kPanelColumns : kPanels;
  static constexpr int kCachedValuePanels =
      kShape.is_latent ? kPanels - kOwnKeyPanels : kValuePanels;
  static constexpr int kRowGroups = kShape.is_latent ? 1 : kShape.consumers;

  // The values that a consumer sums.
  __device__ uint4* values(Place<kShape.stages> place, int consumer) {
    if (!kShape.is_latent) return v[place.stage];
    return k[place.stage] +
           (kOwnKeyPanels + consumer * kValuePanels) * kKeyPanelBytes / kBytesInAPack;
  }

  uint4 q[kShape.query_stages][kRowGroups][kPanels * kQueryPanelBytes / sizeof(uint4)];
  uint4 k[kShape.stages][kPanels * kKeyPanelBytes / sizeof(uint4)];
  uint4 v[kShape.stages][kShape.is_latent ? 1 : kValuePanels * kKeyPanelBytes / sizeof(uint4)];
  // A consumer needs a tile after it has released its queries, though not after the next ones.
  Tile tiles[2 * kShape.query_stages];
  Tile gathered_tile;  // The one that the warps of a Gatherer are loading.
  WalkerLane walker[kWarpSize];
  Ring<kShape.query_stages> q_ring;  // Released by each thread, since each reads the tile.
  Ring<kShape.stages> k_ring;        // These two by each warp.
  Ring<kShape.stages> v_ring;
  std::conditional_t<kShape.is_latent, Handover<sizeof(StepWeights<kShape.keys>)>, char> handover;
};

// Keys are taken from the last to the first, so that the step with a mask comes first. A tile that
// sees no key has one step all the same.
template <Shape kShape>
__device__ int last_step_start(const Tile& tile) {
  return static_cast<uint32_t>(max(tile.keys - 1, 0)) / kShape.keys * kShape.keys;
}

}  // namespace kvassay::hopper
