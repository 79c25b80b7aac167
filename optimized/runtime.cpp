#include "optimized/runtime.h"

#include <string>

namespace kvassay {

CurrentDevice::CurrentDevice(Device device) : index_(device.index) {
  check_cuda(cudaGetDevice(&previous_), "cudaGetDevice");
  if (previous_ != index_) check_cuda(cudaSetDevice(index_), "cudaSetDevice");
}

CurrentDevice::~CurrentDevice() {
  if (previous_ != index_) cudaSetDevice(previous_);
}

int CurrentDevice::multiprocessors() const {
  int count = 0;
  check_cuda(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, index_),
             "cudaDeviceGetAttribute");
  return count;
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

}  // namespace kvassay
