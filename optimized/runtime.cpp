#include "optimized/runtime.h"

#include <cuda_runtime.h>

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "core/arithmetic.h"
#include "core/integer_list.h"

namespace kvassay {

int CurrentDevice::attribute(cudaDeviceAttr which) const {
  int value = 0;
  check_cuda(cudaDeviceGetAttribute(&value, which, index_), "cudaDeviceGetAttribute");
  return value;
}

KernelFacts facts_of(const void* kernel, int threads, size_t shared_bytes) {
  // Shared, so that a thread's first launch allocates nothing. Never destroyed: a thread may still
  // launch while the process exits.
  static auto& known = *new std::map<std::tuple<const void*, int, int, size_t>, KernelFacts>;
  static std::mutex mutex;
  int device = 0;
  check_cuda(cudaGetDevice(&device), "cudaGetDevice");
  const std::tuple key(kernel, device, threads, shared_bytes);
  {
    const std::scoped_lock lock(mutex);
    if (const auto found = known.find(key); found != known.end()) return found->second;
  }

  KernelFacts facts{};
  check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&facts.blocks_a_multiprocessor, kernel,
                                                           threads, shared_bytes),
             "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
#if CUDART_VERSION >= 12030
  int driver = 0;
  check_cuda(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  // Not the device's own version: it may be running code that was compiled for an older one.
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes");
  facts.may_start_early = driver >= 12030 && attributes.ptxVersion >= 90;
#endif
  const std::scoped_lock lock(mutex);
  return known[key] = facts;
}

std::string_view choose_variant(std::string_view forced,
                                std::initializer_list<Candidate> candidates) {
  for (const Candidate& candidate : candidates) {
    if (forced.empty() ? candidate.fits && candidate.preferred : candidate.name == forced) {
      if (candidate.fits) return candidate.name;
      throw UnsupportedVariant("variant " + std::string(forced) + " cannot take these arguments");
    }
  }
  throw UnsupportedVariant("this op has no variant " + std::string(forced));
}

void require_workspace(const Workspace& workspace, int64_t bytes) {
  if (bytes == 0) return;
  if (workspace.bytes < bytes) {
    throw std::invalid_argument("this call needs a workspace of " + std::to_string(bytes) +
                                " bytes, got " + std::to_string(workspace.bytes) +
                                "; ask workspace_bytes()");
  }
  if (workspace.data == nullptr || reinterpret_cast<uintptr_t>(workspace.data) % 16 != 0) {
    throw std::invalid_argument("the workspace's address must be a non-null multiple of 16");
  }
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check_cuda(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

std::vector<int64_t> read_integers(const Tensor& list, cudaStream_t stream) {
  if (list.device.kind == Device::Kind::kHost) return read_host_integers(list);
  const CurrentDevice device(list.device);
  // Waiting would spoil the whole capture, and CUDA's error would not say why.
  if (is_capturing(stream)) {
    throw std::invalid_argument(
        "this call cannot be captured in a CUDA graph, since it waits to read a list of integers "
        "from the device; pass the list on the host");
  }
  const int64_t count = list.shape[0];
  const int64_t width = element_bytes(list.dtype);
  const int64_t pitch = count > 1 ? saturating_multiply(list.strides[0], width) : width;
  std::vector<int64_t> staged(count);
  auto* to = reinterpret_cast<std::byte*>(staged.data());
  const auto copy = [&](int64_t first, int64_t values) {
    check_cuda(cudaMemcpyAsync(to + first * width, list.as<std::byte>() + first * pitch,
                               values * width, cudaMemcpyDeviceToHost, stream),
               "cudaMemcpyAsync");
  };
  if (pitch == width) {
    if (count > 0) copy(0, count);
  } else if (pitch > 0 && pitch <= kInt32Max) {
    check_cuda(cudaMemcpy2DAsync(to, width, list.data, pitch, width, count, cudaMemcpyDeviceToHost,
                                 stream),
               "cudaMemcpy2DAsync");
  } else {
    for (int64_t i = 0; i < (pitch == 0 ? 1 : count); ++i) copy(i, 1);
  }
  check_cuda(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  Tensor copied = Tensor::contiguous(to, list.dtype, {count}, Device::host());
  if (pitch == 0) copied.strides[0] = 0;
  return read_host_integers(copied);
}

void* device_address(const Tensor& host_tensor) {
  if (host_tensor.is_empty()) return nullptr;
  // Both ends, since a caller may have registered only part of it.
  int64_t last = 0;
  for (int dim = 0; dim < host_tensor.rank; ++dim)
    last += (host_tensor.shape[dim] - 1) * host_tensor.strides[dim];
  cudaPointerAttributes attributes{};
  for (const int64_t index : {last, int64_t{0}}) {
    check_cuda(cudaPointerGetAttributes(&attributes, host_tensor.as<std::byte>() +
                                                         index * element_bytes(host_tensor.dtype)),
               "cudaPointerGetAttributes");
    if (attributes.type == cudaMemoryTypeUnregistered) return nullptr;
  }
  return attributes.devicePointer;
}

}  // namespace kvassay
