#pragma once

#include <memory>

#include "optimized/runtime.h"

namespace kvassay {

// Owns memory or an event that was made on `device`, and releases it with that device current. The
// last owner may be a thread that has no context, where a bare cudaFree would create one on GPU 0.
template <class T>
std::shared_ptr<T> own_cuda_resource(Device device, T* resource, cudaError_t (*release)(T*)) {
  return {resource, [device, release](T* owned) {
            try {
              const CurrentDevice current(device);
              release(owned);
            } catch (const CudaError&) {  // NOLINT(bugprone-empty-catch)
              // CUDA has shut down, as it does while the process exits, and has taken the resource.
            }
          }};
}

}  // namespace kvassay
