// Small kernels of one warp, right and wrong. The argument chooses one. The program exits with 3 if
// a copy has given a wrong value.
#include <cuda_runtime.h>

#include <cuda/barrier>
#include <string_view>

namespace {

constexpr int kThreads = 32;
constexpr int kLongCount = 1 << 20;

enum Mistake : unsigned char { kNone, kNoWait, kTooFewArrivals, kWriteDuringCopy };

__global__ void copy_tile(const int* from, int* to, Mistake mistake) {
  using Barrier = cuda::barrier<cuda::thread_scope_block>;
  __shared__ int tile[kThreads];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ Barrier barrier;
  if (threadIdx.x == 0) init(&barrier, mistake == kTooFewArrivals ? kThreads + 1 : kThreads);
  __syncthreads();
  cuda::memcpy_async(tile + threadIdx.x, from + threadIdx.x, sizeof(int), barrier);
  if (mistake == kWriteDuringCopy) tile[threadIdx.x] = 1;
  mistake == kNoWait ? __syncthreads() : barrier.arrive_and_wait();
  to[threadIdx.x] = tile[kThreads - 1 - threadIdx.x];
}

__global__ void count(int* total, bool is_shared) {
  __shared__ int own;
  if (threadIdx.x == 0) own = 0;
  __syncthreads();
  is_shared ? ++own : ++*total;
  __syncthreads();
  if (threadIdx.x == 0) total[1] = own;
}

__global__ void raise_flag(int* flag) { *flag = 1; }

// It reads one volatile word in every round, as a loop that waits does, but it is not waiting.
__global__ void scaled_sum(const volatile int* scale, const int* values, int* total) {
  int sum = 0;
#pragma unroll 1
  for (int i = 0; i < kLongCount; ++i) sum += *scale * values[i];
  *total = sum;
}

}  // namespace

int main(int argument_count, char** arguments) {
  const std::string_view mode = argument_count > 1 ? arguments[1] : "";
  int* zeros = nullptr;
  int* out = nullptr;
  cudaMalloc(&zeros, kLongCount * sizeof(int));
  cudaMalloc(&out, kThreads * sizeof(int));
  cudaMemset(zeros, 0, kLongCount * sizeof(int));
  cudaMemset(out, 0, kThreads * sizeof(int));
  if (mode == "barrier") copy_tile<<<1, kThreads>>>(zeros, out, kNone);
  if (mode == "no_wait") copy_tile<<<1, kThreads>>>(zeros, out, kNoWait);
  if (mode == "too_few_arrivals") copy_tile<<<1, kThreads>>>(zeros, out, kTooFewArrivals);
  if (mode == "write_during_copy") copy_tile<<<1, kThreads>>>(zeros, out, kWriteDuringCopy);
  if (mode.starts_with("count")) count<<<1, kThreads>>>(zeros, mode.ends_with("shared"));
  if (mode == "long_volatile_loop") scaled_sum<<<1, 1>>>(zeros, zeros, out);
  if (mode == "same_flag" || mode.ends_with("refusal")) raise_flag<<<1, kThreads>>>(zeros);
  if (mode.ends_with("refusal")) raise_flag<<<1, kThreads, 50'000>>>(zeros);
  if (mode == "fetched_refusal") cudaGetLastError();
  int first = 0;
  cudaMemcpy(&first, out, sizeof(first), cudaMemcpyDeviceToHost);
  return first == 0 ? 0 : 3;
}
