// A plug-in in CUDA. On the emulator, with ASan and coverage, and then on a GPU:
//   kvassay build scatter.cu -o scatter.so && kvassay fuzz --plugin scatter.so
//   kvassay build scatter.cu -o scatter.so --backend cuda && kvassay fuzz --plugin scatter.so
#include <kvassay/c_api.h>

namespace {

// A block copies one request.
__global__ void copy_request(const int64_t* tokens, const int64_t* offsets, const int64_t* rows,
                             int32_t* pool, int64_t columns) {
  __shared__ int64_t bounds[2];
  if (threadIdx.x < 2) bounds[threadIdx.x] = offsets[blockIdx.x + threadIdx.x];
  __syncthreads();
  const int64_t length = min(bounds[1] - bounds[0], columns);
  for (int64_t column = threadIdx.x; column < length; column += blockDim.x) {
    pool[rows[blockIdx.x] * columns + column] = static_cast<int32_t>(tokens[bounds[0] + column]);
  }
}

KvassayStatus scatter(const char* /*op*/, KvassayCall* call) {
  const auto integers = [&](const char* name) {
    return static_cast<const int64_t*>(kvassay_tensor(call, name)->data);
  };
  const DLTensor* pool = kvassay_tensor(call, "pool_out");
  const int64_t requests = kvassay_tensor(call, "req_pool_indices")->shape[0];
  if (requests == 0) return KVASSAY_OK;

  copy_request<<<requests, 64, 0, static_cast<cudaStream_t>(call->stream)>>>(
      integers("flat_in"), integers("offsets"), integers("req_pool_indices"),
      static_cast<int32_t*>(pool->data), pool->shape[1]);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? KVASSAY_OK
                              : kvassay_refuse(call, KVASSAY_FAILED, cudaGetErrorString(error));
}

}  // namespace

KVASSAY_PLUGIN(kDLCUDA, {"scatter_req_token_ids", scatter, R"({"far_offsets": true})", nullptr})
