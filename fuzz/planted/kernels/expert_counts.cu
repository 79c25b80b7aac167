// How many tokens each expert has been given, as a declared op. A block counts its share of the ids
// in shared memory, and adds its counts to the result.
#include <algorithm>

#include "planting.cuh"

namespace {

constexpr int kThreads = 256;
constexpr int kIdsPerBlock = 1024;
constexpr int kSharedExperts = 1024;  // Any further ones are counted in global memory.
constexpr const char* kCountTokens = R"({
  "name": "count_expert_tokens",
  "args": [
    {"name": "ids", "is": "Index", "shape": "tokens top_k", "dtypes": ["int32"],
     "into": "experts", "skip": -1},
    {"name": "counts", "is": "Out", "shape": "experts", "dtypes": ["int32"]}
  ],
  "sizes": {"top_k": {"min": 1, "max": 8, "step": 1}}
})";

KvassayStatus reference(const char* /*op*/, KvassayCall* call) {
  const View<const int32_t> ids(call, "ids");
  const View<int32_t> counts(call, "counts");
  std::fill_n(counts.data, counts.shape[0], 0);
  for (int64_t i = 0; i < ids.shape[0] * ids.shape[1]; ++i) {
    if (ids.data[i] >= 0) ++counts.data[ids.data[i]];
  }
  return KVASSAY_OK;
}

__global__ void count_ids(View<const int32_t> ids, View<int32_t> counts, bool adds_plainly,
                          bool adds_one_expert_each) {
  __shared__ int32_t local[kSharedExperts];
  const int64_t shared_experts = min(counts.shape[0], int64_t{kSharedExperts});
  for (int64_t expert = threadIdx.x; expert < shared_experts; expert += kThreads) local[expert] = 0;
  __syncthreads();

  const int64_t top_k = ids.shape[1];
  const int64_t first = int64_t{blockIdx.x} * kIdsPerBlock;
  const int64_t end = min(first + kIdsPerBlock, ids.shape[0] * top_k);
  for (int64_t i = first + threadIdx.x; i < end; i += kThreads) {
    const int32_t expert = ids(i / top_k, i % top_k);
    if (expert >= 0) atomicAdd(expert < kSharedExperts ? &local[expert] : &counts(expert), 1);
  }
  __syncthreads();

  for (int64_t expert = threadIdx.x; expert < shared_experts; expert += kThreads) {
    if (adds_plainly) {
      counts(expert) += local[expert];
    } else {
      atomicAdd(&counts(expert), local[expert]);
    }
    if (adds_one_expert_each) break;
  }
}

KvassayStatus count_tokens(const char* /*op*/, KvassayCall* call) {
  const View<const int32_t> ids(call, "ids");
  const View<int32_t> counts(call, "counts");
  if (counts.shape[0] > 1 && counts.strides[0] != 1) {
    return kvassay_refuse(call, KVASSAY_VALUE_ERROR, "counts must be contiguous");
  }
  cudaMemsetAsync(counts.data, 0, counts.shape[0] * sizeof(int32_t),
                  planted("cuda_counts_cleared_on_default_stream") ? nullptr : stream_of(call));
  const int64_t blocks = (ids.shape[0] * ids.shape[1] + kIdsPerBlock - 1) / kIdsPerBlock;
  if (blocks > 0) {
    count_ids<<<blocks, kThreads, 0, stream_of(call)>>>(
        ids, counts, planted("cuda_counts_missing_atomic"), planted("cuda_counts_384_experts"));
  }
  return status_of_launch(call);
}

}  // namespace

KVASSAY_OPS({kCountTokens, reference, nullptr})
KVASSAY_PLUGIN(kDLCUDA, {"count_expert_tokens", count_tokens, nullptr, nullptr})
