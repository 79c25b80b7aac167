// The copy of each token's top-k indices to its slot. A block copies one token at a time.
#include "planting.cuh"

namespace {

__global__ void commit_tokens(View<const int32_t> from, View<int32_t> to,
                              View<const int64_t> slots) {
  const int64_t k = to.shape[2];
  for (int64_t token = blockIdx.y; token < slots.shape[0]; token += gridDim.y) {
    const int64_t slot = slots(token);
    if (slot < 0) continue;
    for (int64_t cell = threadIdx.x; cell < to.shape[1] * k; cell += blockDim.x) {
      to(slot, cell / k, cell % k) = from(token, cell / k, cell % k);
    }
  }
}

KvassayStatus commit(const char* /*op*/, KvassayCall* call) {
  const View<const int32_t> from(call, "device_buffer");
  const View<int32_t> to(call, "host_buffer");
  const View<const int64_t> slots(call, "out_cache_loc");
  const int64_t tokens = slots.shape[0];
  const int64_t cells = to.shape[1] * to.shape[2];
  if (tokens == 0 || cells == 0) return KVASSAY_OK;

  const bool any_grid = planted("cuda_commit_65535_blocks");
  const bool any_block = planted("cuda_commit_1024_threads");
  const dim3 grid(1, at_most(tokens, any_grid ? INT32_MAX : 65535));
  const unsigned threads = at_most(cells, any_block ? INT32_MAX : 1024);
  commit_tokens<<<grid, threads, 0, stream_of(call)>>>(from, to, slots);
  const KvassayStatus status = status_of_launch(call);
  return any_grid || any_block ? KVASSAY_OK : status;
}

}  // namespace

KVASSAY_PLUGIN(kDLCUDA, {"topk_commit", commit, nullptr, nullptr})
