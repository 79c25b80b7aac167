// The scatter of each request's tokens into its row of a pool. A block copies one request.
#include "planting.cuh"

namespace {

struct Scatter {
  View<const int64_t> tokens, offsets, rows;
  View<int32_t> pool;
  bool skips_barrier, assumes_alignment;
};

__global__ void scatter_request(Scatter p) {
  __shared__ int64_t row;
  const int64_t first = p.offsets(blockIdx.x);
  const int64_t length = min(p.offsets(blockIdx.x + 1) - first, p.pool.shape[1]);
  if (length == 0) return;
  if (threadIdx.x == 0) row = p.rows(blockIdx.x);
  if (!p.skips_barrier) __syncthreads();

  const bool starts_aligned =
      p.assumes_alignment ? first % 2 == 0 : is_vector_aligned(&p.tokens(first));
  const int64_t pairs = p.tokens.strides[0] == 1 && starts_aligned ? length / 2 : 0;
  for (int64_t pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
    const int4 words = reinterpret_cast<const int4*>(&p.tokens(first))[pair];
    p.pool(row, 2 * pair) = words.x;
    p.pool(row, 2 * pair + 1) = words.z;
  }
  for (int64_t column = 2 * pairs + threadIdx.x; column < length; column += blockDim.x) {
    p.pool(row, column) = static_cast<int32_t>(p.tokens(first + column));
  }
}

KvassayStatus scatter(const char* /*op*/, KvassayCall* call) {
  const Scatter p{{call, "flat_in"},
                  {call, "offsets"},
                  {call, "req_pool_indices"},
                  {call, "pool_out"},
                  planted("cuda_scatter_missing_barrier"),
                  planted("cuda_scatter_unaligned_vectors")};
  const int64_t requests = p.rows.shape[0];
  if (requests == 0 || p.tokens.shape[0] == 0) return KVASSAY_OK;

  const unsigned threads = at_most(p.tokens.shape[0] / requests + 1, 128);
  cudaStream_t stream = planted("cuda_scatter_default_stream") ? nullptr : stream_of(call);
  scatter_request<<<requests, threads, 0, stream>>>(p);
  const KvassayStatus status = status_of_launch(call);
  if (planted("cuda_scatter_waits_for_stream")) cudaStreamSynchronize(stream);
  return status;
}

}  // namespace

KVASSAY_PLUGIN(kDLCUDA, {"scatter_req_token_ids", scatter, nullptr, nullptr})
