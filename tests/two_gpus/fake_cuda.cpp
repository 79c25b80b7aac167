#include "tests/two_gpus/fake_cuda.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdlib>

namespace kvassay::testing {

std::array<CUctx_st, 2>& primary_contexts() {
  static std::array<CUctx_st, 2> contexts{{{.device = 0}, {.device = 1}}};
  return contexts;
}

std::vector<CUctx_st*>& contexts_of_this_thread() {
  thread_local std::vector<CUctx_st*> stack;
  return stack;
}

}  // namespace kvassay::testing

namespace {

using kvassay::testing::contexts_of_this_thread;
using kvassay::testing::primary_contexts;

bool is_device(int index) { return index == 0 || index == 1; }

CUcontext current_context() {
  return contexts_of_this_thread().empty() ? nullptr : contexts_of_this_thread().back();
}

// A call of the runtime that needs a context takes GPU 0's if the thread has none.
CUcontext needed_context() {
  if (current_context() == nullptr) cudaSetDevice(0);
  return current_context();
}

}  // namespace

CUresult cuDeviceGet(CUdevice* device, int index) {
  *device = index;
  return is_device(index) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &primary_contexts().at(device);
  (*context)->exists = true;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current_context();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  contexts_of_this_thread().push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = current_context();
  if (*context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  contexts_of_this_thread().pop_back();
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_context() != nullptr ? current_context()->device : 0;
  return cudaSuccess;
}

// It creates the device's context, and replaces the top of the thread's stack.
cudaError_t cudaSetDevice(int device) {
  if (!is_device(device)) return cudaErrorInvalidDevice;
  CUcontext context = nullptr;
  cuCtxPopCurrent(&context);
  cuDevicePrimaryCtxRetain(&context, device);
  cuCtxPushCurrent(context);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  ++needed_context()->allocations;
  *memory = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  --needed_context()->allocations;
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "an error"; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "of the stand-in"; }
