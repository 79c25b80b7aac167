// The one path by which kernels are launched.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "optimized/runtime.h"

namespace kvassay {

template <class T>
__host__ __device__ constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return value / divisor + (value % divisor > 0 ? 1 : 0);
}

// A kernel's parameter. From sm_90 on, a launch overlaps the end of the kernel before it on the
// stream, and so must not touch memory at once. The only way to its pointers is to wait.
template <class Params>
class Pending {
 public:
  explicit Pending(const Params& params) : params_(params) {}

  // A thread that has no work must wait too, or the next kernel could start before the last has
  // ended.
  __device__ const Params& wait() const {
#if __CUDA_ARCH__ >= 900
    // The assembler moves read-only loads up across the wait, but not across a way out.
    asm volatile(
        "{ .reg .pred leaves; griddepcontrol.wait; setp.ne.u32 leaves, %0, 0; @leaves exit; }" ::
            "r"(never_)
        : "memory");
#endif
    return params_;
  }

  // Only for what lies in the parameter itself, for memory that no running kernel writes, or for a
  // guess that is checked after the wait.
  __device__ const Params& before_waiting() const { return params_; }

  // Brings the parameter into the constant cache, so that no read of it misses after the wait. A
  // way out holds these reads in their place, as it does those after the wait.
  __device__ void prefetch() const {
#if __CUDA_ARCH__ >= 900
    constexpr int kWords = sizeof(Params) / sizeof(uint32_t);
    constexpr int kLineWords = 16;
    const auto* words = reinterpret_cast<const uint32_t*>(&params_);
    uint32_t never = never_ & words[kWords - 1];
#pragma unroll
    for (int i = 0; i < kWords; i += kLineWords) never &= words[i];
    asm volatile(
        "{ .reg .pred leaves; setp.ne.u32 leaves, %0, 0;"
        " @leaves griddepcontrol.wait; @leaves exit; }" ::"r"(never));
#endif
  }

 private:
  [[maybe_unused]] uint32_t never_ = 0;
  Params params_;
};

// Lets the next kernel on the stream take its place on the card, and prepare, before this one has
// ended. It still waits for that end before it touches memory.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

template <class Params>
struct Kernel {
  // More dynamic shared memory than 48 KiB has to be asked for, before either call below.
  void allow_shared_bytes(int most) const {
    check_cuda(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
               "cudaFuncSetAttribute");
  }

  // How many blocks the device holds at once: the grid of a kernel that loops over its work.
  int64_t resident_blocks(const CurrentDevice& device, int most_per_multiprocessor = 32) const {
    const int blocks = facts().blocks_a_multiprocessor;
    return int64_t{std::clamp(blocks, 1, most_per_multiprocessor)} * device.multiprocessors();
  }

  void launch(int64_t blocks, cudaStream_t stream, const Params& params) const {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(threads);
    config.dynamicSmemBytes = shared_bytes;
    config.stream = stream;
#if CUDART_VERSION >= 12030
    cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    config.attrs = &overlap;
    config.numAttrs = facts().may_start_early ? 1 : 0;
#endif
    check_cuda(cudaLaunchKernelEx(&config, function, Pending(params)), "cudaLaunchKernelEx");
  }

  // A thread for each item, or as many as the device holds.
  void launch_over(int64_t items, const CurrentDevice& device, cudaStream_t stream,
                   const Params& params) const {
    if (items > 0)
      launch(std::min(ceil_div(items, threads), resident_blocks(device)), stream, params);
  }

  KernelFacts facts() const {
    return facts_of(reinterpret_cast<const void*>(function), threads, shared_bytes);
  }

  void (*function)(Pending<Params>);
  int threads;
  size_t shared_bytes = 0;
};

// The block's dynamic shared memory, aligned to 16 bytes.
template <class T>
__device__ T* dynamic_shared() {
#ifdef KVASSAY_EMULATOR
  return static_cast<T*>(emulator::dynamic_shared_memory());
#else
  extern __shared__ uint4 dynamic_shared_words[];
  return reinterpret_cast<T*>(dynamic_shared_words);
#endif
}

}  // namespace kvassay
