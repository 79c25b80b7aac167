// Small things that most kernels need. Blocks and grids are one-dimensional.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace kvassay {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int thread_in_block() { return static_cast<int>(threadIdx.x); }
__device__ inline int lane_in_warp() { return thread_in_block() % kWarpSize; }
__device__ inline int warp_in_block() { return thread_in_block() / kWarpSize; }
__device__ inline int block_in_grid() { return static_cast<int>(blockIdx.x); }
__device__ inline int blocks_in_grid() { return static_cast<int>(gridDim.x); }

// How many of the lanes in `lanes` stand before this one.
__device__ inline int lanes_before(unsigned lanes) {
  return __popc(lanes & ((1U << lane_in_warp()) - 1));
}

// A run of blocks that share a job by striding over it.
struct Team {
  // Consecutive warps lie in different blocks, so that a small job spreads over the card.
  __device__ int64_t warp() const { return int64_t{warp_in_block()} * blocks + block; }
  __device__ int64_t warps() const { return int64_t{blocks} * (blockDim.x / kWarpSize); }
  __device__ int64_t thread() const { return int64_t{block} * blockDim.x + threadIdx.x; }
  __device__ int64_t threads() const { return int64_t{blocks} * blockDim.x; }

  int block;
  int blocks;
};

__device__ inline Team whole_grid() { return {block_in_grid(), blocks_in_grid()}; }

// `size` must not be negative.
__device__ inline bool in_range(int64_t index, int64_t size) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(size);
}

// For values from device tensors, which may be anything.
__device__ inline int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
__device__ inline int64_t wrapping_subtract(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}

__device__ inline void flag_bad_data(int32_t* status) {
  if (status != nullptr) atomicExch(status, 1);
}

}  // namespace kvassay
