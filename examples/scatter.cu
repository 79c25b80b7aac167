// A plug-in in CUDA. It runs on a GPU, or without one on the PTX machine:
//   kvassay build scatter.cu -o scatter.so && kvassay fuzz --plugin scatter.so
#include <kvassay/c_api.h>

namespace {

// A kernel is given views too, so it must follow their strides or else refuse them.
struct List {
  __device__ int64_t operator[](int64_t index) const { return values[index * stride]; }

  const int64_t* values;
  int64_t stride;
};

// A block copies one request.
__global__ void copy_request(List tokens, List offsets, List rows, int32_t* pool, int64_t columns,
                             int64_t row_stride, int64_t column_stride) {
  __shared__ int64_t bounds[2];
  if (threadIdx.x < 2) bounds[threadIdx.x] = offsets[blockIdx.x + threadIdx.x];
  __syncthreads();
  const int64_t length = min(bounds[1] - bounds[0], columns);
  for (int64_t column = threadIdx.x; column < length; column += blockDim.x) {
    pool[rows[blockIdx.x] * row_stride + column * column_stride] =
        static_cast<int32_t>(tokens[bounds[0] + column]);
  }
}

KvassayStatus scatter(const char* /*op*/, KvassayCall* call) {
  const auto list = [&](const char* name) {
    const DLTensor* tensor = kvassay_tensor(call, name);
    return List{static_cast<const int64_t*>(tensor->data), tensor->strides[0]};
  };
  const DLTensor* pool = kvassay_tensor(call, "pool_out");
  const int64_t requests = kvassay_tensor(call, "req_pool_indices")->shape[0];
  if (requests == 0) return KVASSAY_OK;
  copy_request<<<requests, 64, 0, static_cast<cudaStream_t>(call->stream)>>>(
      list("flat_in"), list("offsets"), list("req_pool_indices"), static_cast<int32_t*>(pool->data),
      pool->shape[1], pool->strides[0], pool->strides[1]);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? KVASSAY_OK
                              : kvassay_refuse(call, KVASSAY_FAILED, cudaGetErrorString(error));
}

}  // namespace

KVASSAY_PLUGIN(kDLCUDA, {"scatter_req_token_ids", scatter, nullptr, nullptr})
