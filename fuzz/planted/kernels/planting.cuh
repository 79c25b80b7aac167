// What the CUDA plug-ins share: the switch that turns a fault on, and access to strided tensors.
#pragma once

#include <kvassay/c_api.h>

#include <cstdlib>
#include <cstring>

inline bool planted(const char* name) {
  const char* chosen = std::getenv("PLANTED_FAULT");
  return chosen != nullptr && std::strcmp(chosen, name) == 0;
}

// A tensor of up to three dimensions. Those that it lacks have a size of 1.
template <class T>
struct View {
  View(const KvassayCall* call, const char* name) {
    const DLTensor* tensor = kvassay_tensor(call, name);
    data = static_cast<T*>(tensor->data);
    for (int axis = 0; axis < tensor->ndim; ++axis) {
      shape[axis] = tensor->shape[axis];
      strides[axis] = tensor->strides[axis];
    }
  }

  __host__ __device__ T& operator()(int64_t i, int64_t j = 0, int64_t k = 0) const {
    return data[i * strides[0] + j * strides[1] + k * strides[2]];
  }

  T* data;
  int64_t shape[3] = {1, 1, 1};
  int64_t strides[3] = {0, 0, 0};
};

__host__ __device__ inline bool is_vector_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % 16 == 0;
}

inline unsigned at_most(int64_t count, int64_t limit) {
  return static_cast<unsigned>(count < limit ? count : limit);
}

inline cudaStream_t stream_of(const KvassayCall* call) {
  return static_cast<cudaStream_t>(call->stream);
}

inline KvassayStatus status_of_launch(KvassayCall* call) {
  const cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess) return KVASSAY_OK;
  return kvassay_refuse(call, KVASSAY_FAILED, cudaGetErrorString(error));
}
