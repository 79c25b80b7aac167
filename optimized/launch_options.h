#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace kvassay {

// Device memory that a launch may overwrite, aligned to 16 bytes. It must outlive the launch, and
// no other launch may use it at the same time.
struct Workspace {
  void* data = nullptr;
  int64_t bytes = 0;
};

struct LaunchOptions {
  cudaStream_t stream = nullptr;
  Workspace workspace = {};       // At least workspace_bytes() of the same arguments.
  std::string_view variant = {};  // Empty picks the fastest kernel that fits.
};

struct LaunchInfo {
  std::string_view variant;  // The kernel that ran.
};

// A CUDA call failed.
class CudaError : public std::runtime_error {
 public:
  CudaError(cudaError_t code, const std::string& call)
      : std::runtime_error(call + ": " + cudaGetErrorName(code) + ": " + cudaGetErrorString(code)),
        code_(code) {}
  cudaError_t code() const { return code_; }

 private:
  cudaError_t code_;
};

// LaunchOptions::variant names a kernel that does not exist or cannot take these arguments.
class UnsupportedVariant : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

}  // namespace kvassay
