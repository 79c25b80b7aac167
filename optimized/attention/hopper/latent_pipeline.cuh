// What a block shares in multi-head latent attention (MLA).
//
// A key is one rotary panel and eight latent ones, and the latent ones are its value too. The 512
// sums of a row do not fit one warpgroup, so each of two consumers sums half of them. They take
// turns to be a step's scorer, which forms the weights for both. Stage c always holds the steps
// that consumer c scores.
//
// The queries leave room for only two stages. So each panel is used as soon as it has arrived, and
// a stage is refilled in two parts, each as soon as its own sums have ended.
//
// Prefetching keys into L2 makes it a quarter slower, and multicast within a cluster gains nothing.
#pragma once

#include "optimized/attention/hopper/pipeline.cuh"

namespace kvassay::hopper {

inline constexpr int kRotaryPanel = 0;
inline constexpr int kHalfPanels = kLatentPanels / 2;

// The first of the panels that a consumer sums.
__device__ constexpr int first_panel_of(int consumer) { return 1 + consumer * kHalfPanels; }

// A stage's part c has the panels that consumer c sums. The scorer leaves its weights in the rotary
// panel, which therefore ends the other consumer's part.
__device__ constexpr int panels_in_part(int stage, int part) {
  return kHalfPanels + (part == stage ? 0 : 1);
}
__device__ constexpr int panel_in_part(int part, int index) {
  return index < kHalfPanels ? first_panel_of(part) + index : kRotaryPanel;
}

template <Shape kShape>
  requires(kShape.is_latent)
struct Shared<kShape> {
  static constexpr int kPanels = 1 + kLatentPanels;
  static constexpr int kQueryPanelBytes = kGroupRows * kPanelRowBytes;
  static constexpr int kKeyPanelBytes = kShape.keys * kPanelRowBytes;
  static constexpr int kRowGroups = 1;
  static constexpr int kNotePacks = 3;
  static_assert(kShape.keys == kPanelColumns && kKeyPanelBytes == kQueryPanelBytes,
                "A step's weights must just fill a panel of its keys.");
  static_assert(kShape.consumers == 2 && kShape.stages == 2 && kShape.query_stages == 1 &&
                kShape.has_teams);

  __device__ void reset_step_barriers(const PagedParams& params) {
    const int writers = params.uses_engine ? kShape.keys / params.box_keys : kGroupThreads;
    for (int stage = 0; stage < kShape.stages; ++stage) {
      for (Barrier& barrier : filled[stage]) barrier.reset(writers);
      for (Barrier& barrier : emptied[stage]) barrier.reset(kGroupWarps);
    }
    for (Barrier& barrier : told) barrier.reset(kGroupThreads);
  }

  uint4 q[1][1][kPanels * kQueryPanelBytes / sizeof(uint4)];
  uint4 k[kShape.stages][kPanels][kKeyPanelBytes / sizeof(uint4)];
  // What each thread of the scorer tells the same thread of the other consumer.
  uint4 notes[kGroupThreads][kNotePacks];
  Tile tiles[2];
  Tile gathered_tile;
  Ring<1> q_ring;
  Barrier filled[kShape.stages][kPanels];            // A gathered part uses only its first panel's.
  Barrier emptied[kShape.stages][kShape.consumers];  // One for each part.
  // Named barriers would do too, but compute-sanitizer then reports races on the notes.
  Barrier told[kShape.consumers];
};

}  // namespace kvassay::hopper
