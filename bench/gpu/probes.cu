#include "bench/gpu/probes.h"
#include "optimized/attention/heads.cuh"
#include "optimized/canary/hash.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/device/thread.cuh"

namespace kvassay::bench {
namespace {

constexpr int kThreads = 512;

struct Params {
  uint64_t* words;
  int64_t count;  // Of rounds, or of pairs of words.
};

__global__ void empty_kernel(const __grid_constant__ Pending<Params> pending) { pending.wait(); }

__global__ void mix_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  ChainHash hash(*p.words);
  const ulonglong2 prepared = ChainHash::prepare(*p.words, p.count);
#pragma unroll 16
  for (int i = 0; i < static_cast<int>(p.count) / 3; ++i) hash.advance(prepared);
  *p.words = hash.value();
}

__global__ void fill_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  for (int64_t i = team.thread(); i < 2 * p.count; i += team.threads()) p.words[i] = splitmix(i);
}

__global__ void read_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  uint64_t sum = 0;
#pragma unroll 4
  for (int64_t i = team.thread(); i < p.count; i += team.threads()) {
    const ulonglong2 pair = __ldg(reinterpret_cast<const ulonglong2*>(p.words) + i);
    sum += pair.x ^ pair.y;
  }
  if (sum == kHeadHash) *p.words = sum;  // So that the loads are needed.
}

struct NormalParams {
  Heads tensor;
  int64_t count;
  uint64_t seed;
};

// By Box and Muller's transform.
__global__ void normal_kernel(const __grid_constant__ Pending<NormalParams> pending) {
  const NormalParams& p = pending.wait();
  const Team team = whole_grid();
  for (int64_t i = team.thread(); i < p.count; i += team.threads()) {
    const uint64_t bits = splitmix(splitmix(p.seed) + i);
    const auto uniform = [&](int shift) {
      return static_cast<float>((bits >> shift & 0xFFFFFF) + 1) * 0x1p-24F;
    };
    const float value = sqrtf(-2 * logf(uniform(0))) * cosf(6.2831853F * uniform(32));
    if (p.tensor.dtype == DType::kFloat8E4m3fn) {
      // A float16 that is 256 times too small has the same fields, and seven more bits.
      const uint32_t half = __half_as_ushort(__float2half_rn(value / 256)) + 0x40;
      p.tensor.bytes()[i] = static_cast<uint8_t>((half >> 8 & 0x80) | (half >> 7 & 0x7f));
    } else {
      p.tensor.store_one(i, value);
    }
  }
}

void launch_over_memory(void (*kernel)(Pending<Params>), void* memory, int64_t bytes,
                        cudaStream_t stream) {
  const Params params{static_cast<uint64_t*>(memory), bytes / 16};
  Kernel<Params>{kernel, kThreads}.launch_over(params.count, CurrentDevice(Device::cuda()), stream,
                                               params);
}

}  // namespace

void launch_nothing(cudaStream_t stream) {
  Kernel<Params>{empty_kernel, kWarpSize}.launch(1, stream, {});
}

void launch_mixes(uint64_t* state, int rounds, cudaStream_t stream) {
  Kernel<Params>{mix_kernel, 1}.launch(1, stream, {state, rounds});
}

void launch_fill(void* memory, int64_t bytes, cudaStream_t stream) {
  launch_over_memory(fill_kernel, memory, bytes, stream);
}

void launch_normal(const Tensor& tensor, uint64_t seed, cudaStream_t stream) {
  const NormalParams params{
      {.data = tensor.data, .dtype = tensor.dtype}, tensor.element_count(), seed};
  Kernel<NormalParams>{normal_kernel, kThreads}.launch_over(
      params.count, CurrentDevice(Device::cuda()), stream, params);
}

void launch_read(void* memory, int64_t bytes, cudaStream_t stream) {
  launch_over_memory(read_kernel, memory, bytes, stream);
}

}  // namespace kvassay::bench
