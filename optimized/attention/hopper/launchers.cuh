// The launchers of Hopper's packed and paged kernels, each of which has a file of its own.
#pragma once

#include "optimized/attention/hopper_offer.cuh"

namespace kvassay {

inline constexpr int kMostMediumSize = 128;  // Of a head.
inline constexpr int64_t kHopperStrideLimit = int64_t{1} << 33;

// Gives false, and launches nothing, if the driver refuses to describe the tensors to the copy
// engine.
[[nodiscard]] bool launch_hopper_attention(const AttentionProblem& problem, TileWidth width,
                                           const Sharing& sharing, const CurrentDevice& device,
                                           cudaStream_t stream);

// It needs nothing of the driver. An MLA call must take tall tiles.
void launch_paged_hopper_attention(const AttentionProblem& problem, TileWidth width,
                                   const Sharing& sharing, const Workspace& workspace,
                                   const CurrentDevice& device, cudaStream_t stream);

}  // namespace kvassay
