// Many ways to add up each row of a matrix, right and wrong, for the tests of the PTX machine.
// The environment variable KERNEL chooses one.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <kvassay/c_api.h>

#include <algorithm>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cub/block/block_reduce.cuh>
#include <cuda/atomic>
#include <map>
#include <string>
#include <vector>

namespace {

constexpr int kWidth = 128;
constexpr int kMostRows = 16;
constexpr unsigned kWholeWarp = 0xFFFFFFFF;

constexpr const char* kRowSums = R"({
  "name": "row_sums",
  "args": [
    {"name": "x", "is": "In", "shape": "rows width", "dtypes": ["int32"], "values": [0, 1000]},
    {"name": "out", "is": "Out", "shape": "rows", "dtypes": ["int32"]}],
  "sizes": {"rows": {"min": 1, "max": 16}, "width": [128]}})";

int* data_of(const KvassayCall* call, const char* name) {
  return static_cast<int*>(kvassay_tensor(call, name)->data);
}

KvassayStatus reference(const char* /*op*/, KvassayCall* call) {
  for (int64_t row = 0; row < kvassay_tensor(call, "out")->shape[0]; ++row) {
    data_of(call, "out")[row] = 0;
    for (int i = 0; i < kWidth; ++i)
      data_of(call, "out")[row] += data_of(call, "x")[row * kWidth + i];
  }
  return KVASSAY_OK;
}

__device__ int serial_sum(const int* row) {
  int sum = 0;
  for (int i = 0; i < kWidth; ++i) sum += row[i];  // Line: summing
  return sum;
}

__device__ const int* own_row(const int* x) { return x + blockIdx.x * kWidth; }

__device__ void store_sum(const int* row, int* out) {
  if (threadIdx.x == 0) out[blockIdx.x] = serial_sum(row);
}

enum Flaw { kNone, kNoBarrier, kShort, kOverrun };

template <Flaw kFlaw>
__global__ void staged(const int* x, int* out) {
  __shared__ int row[kWidth];
  if (kFlaw != kShort || threadIdx.x > 0)
    row[threadIdx.x + (kFlaw == kOverrun)] = own_row(x)[threadIdx.x];  // Line: staging
  if (kFlaw != kNoBarrier) __syncthreads();
  store_sum(row, out);
}

template <bool kWaits>
__global__ void copied(const int* x, int* out) {
  __shared__ int row[kWidth];
  __pipeline_memcpy_async(&row[threadIdx.x], &own_row(x)[threadIdx.x], sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(kWaits ? 0 : 1);
  __syncthreads();
  store_sum(row, out);
}

__global__ void with_cub(const int* x, int* out) {
  using Reduce = cub::BlockReduce<int, kWidth>;
  __shared__ Reduce::TempStorage storage;
  const int sum = Reduce(storage).Sum(own_row(x)[threadIdx.x]);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

__global__ void with_groups(const int* x, int* out) {
  namespace groups = cooperative_groups;
  __shared__ int total;
  const auto tile = groups::tiled_partition<8>(groups::this_thread_block());
  total = 0;  // Threads that store the same value do not race.
  __syncthreads();
  const int sum = groups::reduce(tile, own_row(x)[threadIdx.x], groups::plus<int>());
  if (tile.thread_rank() == 0) atomicAdd(&total, sum);
  __syncthreads();
  out[blockIdx.x] = total;
}

__global__ void most_lanes_exit(const int* x, int* out) {
  if (threadIdx.x >= 16) return;
  int sum = 0;
  for (int i = threadIdx.x; i < kWidth; i += 16) sum += own_row(x)[i];
  for (int step = 8; step > 0; step /= 2) sum += __shfl_xor_sync(kWholeWarp, sum, step);
  __syncthreads();
  if (__all_sync(kWholeWarp, 1) && threadIdx.x == 0) out[blockIdx.x] = sum;
}

// The first warp reads what the second has staged, and the other two have no part in it.
template <bool kArrives>
__global__ void named_barrier(const int* x, int* out) {
  __shared__ int row[kWidth];
  if (threadIdx.x / 32 == 1) {
    for (int i = threadIdx.x % 32; i < kWidth; i += 32) row[i] = own_row(x)[i];
    asm volatile("bar.arrive %0, 64;" ::"n"(kArrives ? 1 : 2) : "memory");
  } else if (threadIdx.x < 32) {
    asm volatile("bar.sync 1, 64;" ::: "memory");  // Line: waiting
    store_sum(row, out);
  }
}

__global__ void lock_in_a_warp(const int* x, int* out) {
  __shared__ int lock;
  __shared__ int total;
  if (threadIdx.x == 0) lock = total = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) {
  }
  total += own_row(x)[threadIdx.x];
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

__device__ int sums[kMostRows];
__device__ unsigned turn;

enum Fence { kNoFence, kBlockFence, kDeviceFence };

template <Fence kFence>
__global__ void last_block_stores(const int* x, int* out) {
  store_sum(own_row(x), sums);
  if (kFence == kBlockFence) __threadfence_block();
  if (kFence == kDeviceFence) __threadfence();
  const bool is_last = threadIdx.x == 0 && atomicInc(&turn, gridDim.x - 1) == gridDim.x - 1;
  if (__syncthreads_or(is_last) && threadIdx.x < gridDim.x) out[threadIdx.x] = sums[threadIdx.x];
}

// The last block to count itself resets the counter, with a plain store.
__global__ void last_block_resets(const int* x, int* out) {
  if (threadIdx.x > 0) return;
  store_sum(own_row(x), out);
  const cuda::atomic_ref<unsigned, cuda::thread_scope_device> arrived(turn);
  if (arrived.fetch_add(1, cuda::memory_order_acq_rel) == gridDim.x - 1) turn = 0;
}

// The same with a relaxed atomic, which orders the counter's own accesses without any fence.
template <bool kIsLast>
__global__ void relaxed_reset(const int* x, int* out) {
  if (threadIdx.x > 0) return;
  store_sum(own_row(x), out);
  if (atomicAdd(&turn, 1) == (kIsLast ? gridDim.x - 1 : 0)) turn = 0;
}

// Each block stores the sum that its neighbour has made.
template <bool kSyncs>
__global__ void with_grid_sync(const int* x, int* out) {
  store_sum(own_row(x), sums);
  if (kSyncs) cooperative_groups::this_grid().sync();
  const unsigned next = (blockIdx.x + 1) % gridDim.x;
  if (threadIdx.x == 0) out[next] = sums[next];
}

template <bool kFences>
__global__ void volatile_partial_sums(const int* x, int* out) {
  volatile int* const partial = sums;
  if (threadIdx.x > 0) return;
  partial[blockIdx.x] = serial_sum(own_row(x));  // Line: partial
  if (kFences) __threadfence();
  if (atomicInc(&turn, gridDim.x - 1) != gridDim.x - 1) return;
  for (unsigned row = 0; row < gridDim.x; ++row) out[row] = partial[row];
}

template <bool kSyncs>
__global__ void volatile_lanes(const int* x, int* out) {
  __shared__ volatile int row[kWidth];
  row[threadIdx.x] = own_row(x)[threadIdx.x];
  __syncthreads();
  if (threadIdx.x >= 32) return;
  int sum =
      row[threadIdx.x] + row[threadIdx.x + 32] + row[threadIdx.x + 64] + row[threadIdx.x + 96];
  for (int step = 16; step > 0; step /= 2) {
    row[threadIdx.x] = sum;  // Line: lockstep
    if (kSyncs) __syncwarp();
    sum += row[threadIdx.x ^ step];
    if (kSyncs) __syncwarp();
  }
  out[blockIdx.x] = __shfl_sync(kWholeWarp, sum, 0);
}

__global__ void lane_waits_for_lane(const int* x, int* out) {
  __shared__ volatile int sum;
  if (threadIdx.x == 0) sum = -1;
  __syncthreads();
  if (threadIdx.x == 1) sum = serial_sum(own_row(x));
  if (threadIdx.x > 0) return;
  while (sum < 0) {
  }
  out[blockIdx.x] = sum;
}

template <bool kCountsBlocks>
__global__ void block_atomics(const int* x, int* out) {
  if (threadIdx.x == 0) out[blockIdx.x] = 0;
  __syncthreads();
  atomicAdd_block(&out[blockIdx.x], own_row(x)[threadIdx.x]);
  if (kCountsBlocks) atomicAdd_block(&turn, 1);  // Line: scope
}

template <bool kReadsItsOwn>
__global__ void read_only_cache(const int* x, int* out) {
  if (threadIdx.x == 0)
    sums[blockIdx.x] = serial_sum(own_row(x)) - own_row(x)[0] + __ldg(own_row(x));
  __syncthreads();
  out[blockIdx.x] = kReadsItsOwn ? __ldg(&sums[blockIdx.x]) : sums[blockIdx.x];  // Line: cached
}

__global__ void swapping_loop(const int* x, int* out) {
  int* const total = &out[blockIdx.x];
  if (threadIdx.x == 0) *total = 0;
  __syncthreads();
  for (int seen = *total, assumed = -1; seen != assumed;) {
    assumed = seen;
    seen = atomicCAS(total, assumed, assumed + own_row(x)[threadIdx.x]);
  }
}

// Each block waits for the one before it. The last reads what all the others have written.
template <int kStep>
__global__ void in_turns(const int* x, int* out) {
  if (threadIdx.x > 0) return;
  const cuda::atomic_ref<unsigned, cuda::thread_scope_device> next(turn);
  while (next.load(cuda::memory_order_acquire) != blockIdx.x) __nanosleep(10);  // Line: polling
  store_sum(own_row(x), sums);
  for (unsigned row = 0; blockIdx.x + 1 == gridDim.x && row < gridDim.x; ++row)
    out[row] = sums[row];
  next.store((blockIdx.x + kStep) % gridDim.x, cuda::memory_order_release);
}

__constant__ int weights[4] = {1, 1, 1, 1};

__device__ __noinline__ int weighted(const int (&values)[4], int count) {
  return count == 0 ? 0 : values[count - 1] * weights[count - 1];
}

__global__ void with_calls(const int* x, int* out) {
  int sum = 0;
  for (int i = 0; i < kWidth; i += 4) {
    const int* part = own_row(x) + i;
    const int values[4] = {part[0], part[1], part[2], part[3]};
    for (int count = 0; count <= 4; ++count) sum += weighted(values, count);
  }
  if (sum < 0) printf("%d\n", sum);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// It is right only where a GPU's rules hold, and not C++'s.
__global__ void as_on_a_gpu(const int* x, int* out) {
#if __CUDA_ARCH__ >= 800
  const half large = __int2half_rn(300 + x[0]);
  const half infinite = large * large;
  const float not_a_number = __half2float(infinite - infinite);
  if (__hisinf(infinite) && max(not_a_number, 1.0F) == 1) store_sum(own_row(x), out);
#endif
}

__global__ void reads_too_far(const int* x, int* out) {
  static_cast<void>(
      static_cast<const volatile int*>(own_row(x))[threadIdx.x + 1]);  // Line: overrun
  store_sum(own_row(x), out);
}

__global__ void misaligned(const int* x, int* out) {
  out[blockIdx.x] = __ldg(reinterpret_cast<const int2*>(own_row(x) + 1)).y;  // Line: vector
}

__global__ void barrier_in_a_branch(const int* x, int* out) {
  if (threadIdx.x < 40) __syncthreads();
  store_sum(own_row(x), out);
  __syncthreads();
}

__global__ void asserts(const int* x, int* /*out*/) { assert(x[0] < 0); }

__global__ void __launch_bounds__(64) narrow(const int* x, int* out) { store_sum(own_row(x), out); }

template <int kWhich>
__global__ void needs_large_shared_memory(const int* x, int* out) {
  store_sum(own_row(x), out);
}

template <bool kIsReached>
__global__ void unknown_instruction(const int* x, int* out) {
  int found = 0;
  if ((x[0] >= 0) == kIsReached)
    asm volatile("fns.b32 %0, 1, 0, 1;" : "=r"(found));  // Line: unknown
  store_sum(own_row(x) + found, out);
}

using Kernel = void (*)(const int*, int*);

const std::map<std::string, Kernel> kKernels{
    {"staged", staged<kNone>},
    {"staged_without_barrier", staged<kNoBarrier>},
    {"staged_in_part", staged<kShort>},
    {"staged_past_the_end", staged<kOverrun>},
    {"copied", copied<true>},
    {"copied_without_wait", copied<false>},
    {"with_cub", with_cub},
    {"with_groups", with_groups},
    {"most_lanes_exit", most_lanes_exit},
    {"named_barrier", named_barrier<true>},
    {"wrong_named_barrier", named_barrier<false>},
    {"lock_in_a_warp", lock_in_a_warp},
    {"last_block_stores", last_block_stores<kDeviceFence>},
    {"last_block_without_fence", last_block_stores<kNoFence>},
    {"last_block_with_block_fence", last_block_stores<kBlockFence>},
    {"last_block_resets", last_block_resets},
    {"relaxed_reset", relaxed_reset<true>},
    {"reset_by_the_first_block", relaxed_reset<false>},
    {"cooperative", with_grid_sync<true>},
    {"cooperative_without_sync", with_grid_sync<false>},
    {"grid_sync_in_a_plain_launch", with_grid_sync<true>},
    {"volatile_partial_sums", volatile_partial_sums<true>},
    {"volatile_without_fence", volatile_partial_sums<false>},
    {"volatile_lanes", volatile_lanes<true>},
    {"volatile_lanes_in_lockstep", volatile_lanes<false>},
    {"lane_waits_for_lane", lane_waits_for_lane},
    {"block_atomics", block_atomics<false>},
    {"block_atomics_across_blocks", block_atomics<true>},
    {"read_only_cache", read_only_cache<false>},
    {"read_only_cache_after_write", read_only_cache<true>},
    {"swapping_loop", swapping_loop},
    {"in_turns", in_turns<1>},
    {"turn_never_comes", in_turns<2>},
    {"with_calls", with_calls},
    {"as_on_a_gpu", as_on_a_gpu},
    {"reads_too_far", reads_too_far},
    {"misaligned", misaligned},
    {"barrier_in_a_branch", barrier_in_a_branch},
    {"asserts", asserts},
    {"too_many_threads", narrow},
    {"large_shared_memory", needs_large_shared_memory<0>},
    {"large_shared_memory_of_another", needs_large_shared_memory<1>},
    {"unknown_instruction", unknown_instruction<true>},
    {"unknown_instruction_not_reached", unknown_instruction<false>}};

// The host adds up each row, from a copy in pinned memory or from the tensor itself.
KvassayStatus run_on_host(KvassayCall* call, const std::string& name) {
  const auto stream = static_cast<cudaStream_t>(call->stream);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream, &capture);
  if (capture != cudaStreamCaptureStatusNone)
    return kvassay_refuse(call, KVASSAY_FAILED, "it waits for its stream");
  const int64_t rows = kvassay_tensor(call, "out")->shape[0];
  int* copy = nullptr;
  cudaMallocHost(&copy, rows * kWidth * sizeof(int));
  std::fill_n(copy, rows * kWidth, 0);
  cudaMemcpyAsync(copy, data_of(call, "x"), rows * kWidth * sizeof(int), cudaMemcpyDefault, stream);
  if (name != "on_host_without_wait") cudaStreamSynchronize(stream);
  const int* const x = name == "on_host_without_copy" ? data_of(call, "x") : copy;
  std::vector<int> totals(rows);
  for (int64_t i = 0; i < rows * kWidth; ++i) totals[i / kWidth] += x[i];
  cudaMemcpyAsync(data_of(call, "out"), totals.data(), rows * sizeof(int), cudaMemcpyDefault,
                  stream);
  cudaStreamSynchronize(stream);
  cudaFreeHost(copy);
  return KVASSAY_OK;
}

KvassayStatus run(const char* /*op*/, KvassayCall* call) {
  constexpr int kLargeBytes = 64 << 10;
  const std::string name = std::getenv("KERNEL");
  if (name.starts_with("on_host")) return run_on_host(call, name);
  cudaFuncSetAttribute(needs_large_shared_memory<0>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                       kLargeBytes);
  const auto rows = static_cast<unsigned>(kvassay_tensor(call, "out")->shape[0]);
  const size_t shared_bytes = name.starts_with("large_shared_memory") ? kLargeBytes : 0;
  const auto stream = static_cast<cudaStream_t>(call->stream);
  int* x = data_of(call, "x");
  int* out = data_of(call, "out");
  if (name.starts_with("cooperative")) {
    void* arguments[] = {&x, &out};
    cudaLaunchCooperativeKernel(kKernels.at(name), rows, kWidth, arguments, 0, stream);
  } else {
    kKernels.at(name)<<<rows, kWidth, shared_bytes, stream>>>(x, out);
  }
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? KVASSAY_OK
                              : kvassay_refuse(call, KVASSAY_FAILED, cudaGetErrorString(error));
}

}  // namespace

KVASSAY_OPS({kRowSums, reference, nullptr})
KVASSAY_PLUGIN(kDLCUDA, {"row_sums", run,
                         R"({"strides": "contiguous", "alignment": 16, "far_offsets": false})"})
