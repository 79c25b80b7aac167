// A pipeline as Hopper's kernels have it, for the tests of the PTX machine. One warp loads tiles,
// a warpgroup multiplies them, and a second launch reads the sums. Its argument names a fault.
#include <cuda_fp16.h>

#include <algorithm>
#include <string>

#include "hopper.cuh"

namespace {

constexpr int kTiles = 6;
constexpr int kRows = 64;
constexpr int kDepth = 16;
constexpr int kTileBytes = kRows * kDepth * sizeof(half);
constexpr int kConsumers = 128;

enum Fault {
  kNone,
  kNoWait,
  kEarlyRelease,
  kWrongBytes,
  kLateInit,
  kNoDependency,
  kLongMap,
  kNoFence
};

__global__ void multiply_tiles(const __grid_constant__ CUtensorMap map, float* out, Fault fault) {
  __shared__ __align__(1024) half tile[kRows * kDepth];
  __shared__ uint64_t full;
  __shared__ uint64_t empty;
  if (threadIdx.x == 0) {
    initialise(full, 1);
    initialise(empty, 1);
  }
  if (fault != kLateInit) __syncthreads();
  if (threadIdx.x == kConsumers) {
    for (int step = 0; step < kTiles; ++step) {
      while (has_ended(empty, (step + 1) % 2) == 0) {
      }
      arrive_and_expect(full, kTileBytes + (fault == kWrongBytes ? 16 : 0));
      load_box(tile, map, {0, 0, step}, full);
    }
  }
  if (threadIdx.x >= kConsumers) return;
  float sums[4] = {};
  const uint64_t both = descriptor(shared_address(tile), 16, 256, 3);
  for (int step = 0; step < kTiles; ++step) {
    while (has_ended(full, step % 2) == 0 && (fault != kNoWait || threadIdx.x < 32)) {
    }
    // The consumers write one element of the tile themselves, as they would write a mask.
    if (step == 0) {
      if (threadIdx.x == 0) tile[0] = 1;  // Line: masking
      if (fault != kNoFence) show_to_copy_engine();
      asm volatile("bar.sync 1, %0;" ::"n"(kConsumers) : "memory");
    }
    begin_products();
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "l"(both));
    if (fault == kEarlyRelease && threadIdx.x == 0) arrive(empty);
    finish_products();
    if (fault != kEarlyRelease && threadIdx.x == 0) arrive(empty);
  }
  out[threadIdx.x] = sums[0];
}

__global__ void add_up(const float* sums, float* total, Fault fault) {
  if (fault != kNoDependency) asm volatile("griddepcontrol.wait;" ::: "memory");
  atomicAdd(total, sums[threadIdx.x]);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::vector<std::string> names{"none",      "no_wait",       "early_release", "wrong_bytes",
                                       "late_init", "no_dependency", "long_map",      "no_fence"};
  const auto fault =
      static_cast<Fault>(std::find(names.begin(), names.end(), argv[1]) - names.begin());
  const int count = (fault == kLongMap ? kTiles - 1 : kTiles) * kRows * kDepth;
  half* const tiles = allocate<half>(count);
  float* const sums = allocate<float>(kConsumers);
  float* const total = allocate<float>(1);
  std::fill_n(tiles, count, 1.0F);
  *total = 0;
  multiply_tiles<<<1, kConsumers + 32>>>(
      tensor_map(tiles, {kDepth, kRows, kTiles}, kDepth, {kDepth, kRows, 1}, 1), sums, fault);

  cudaLaunchAttribute overlaps{cudaLaunchAttributeProgrammaticStreamSerialization};
  overlaps.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, kConsumers, 0, nullptr, &overlaps, 1};
  cudaLaunchKernelEx(&config, add_up, sums, total, fault);
  cudaDeviceSynchronize();
  std::printf("%g\n", *total);
}
