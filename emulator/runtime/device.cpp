// The emulated device's identity and error state.
#include <utility>

#include "emulator/runtime/device_limits.h"
#include "emulator/runtime/state.h"

namespace kvassay::emulator {
namespace {

Config current_config;
Schedule current_schedule;
Usage current_usage;
bool has_become_hopper = false;
cudaError_t last_error = cudaSuccess;
const char* last_reason = "";

cudaError_t check_device(int device) {
  return device == 0 ? cudaSuccess : fail(cudaErrorInvalidDevice, "the emulator is device 0");
}

}  // namespace

void configure(const Config& config) {
  current_config = config;
  separate_launches();
  current_schedule = Schedule(config.schedule_seed);
}

const Config& config() { return current_config; }
Schedule& schedule() { return current_schedule; }
Usage& usage() { return current_usage; }
void become_hopper() { has_become_hopper = true; }
bool is_hopper() { return has_become_hopper; }
size_t most_shared_bytes() { return is_hopper() ? kMaxSharedBytesOfHopper : kMaxSharedBytes; }
Usage take_usage() { return std::exchange(current_usage, {}); }

std::string take_unfetched_error() {
  return std::exchange(last_error, cudaSuccess) != cudaSuccess ? last_reason : "";
}

cudaError_t fail(cudaError_t error, const char* reason) {
  last_reason = reason;
  return last_error = error;
}

}  // namespace kvassay::emulator

inline namespace kvassay_emulated_cuda {

namespace emulator = kvassay::emulator;

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "cudaSuccess";
    case cudaErrorInvalidValue:
      return "cudaErrorInvalidValue";
    case cudaErrorMemoryAllocation:
      return "cudaErrorMemoryAllocation";
    case cudaErrorInvalidConfiguration:
      return "cudaErrorInvalidConfiguration";
    case cudaErrorInvalidDevice:
      return "cudaErrorInvalidDevice";
    case cudaErrorIllegalState:
      return "cudaErrorIllegalState";
    case cudaErrorNotReady:
      return "cudaErrorNotReady";
    case cudaErrorStreamCaptureUnsupported:
      return "cudaErrorStreamCaptureUnsupported";
    case cudaErrorStreamCaptureInvalidated:
      return "cudaErrorStreamCaptureInvalidated";
    case cudaErrorCapturedEvent:
      return "cudaErrorCapturedEvent";
    case cudaErrorInvalidClusterSize:
      return "cudaErrorInvalidClusterSize";
  }
  return "unrecognized error code";
}

// The emulator knows exactly why its latest call failed, which helps more than CUDA's stock text.
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaSuccess ? "no error" : emulator::last_reason;
}

cudaError_t cudaGetLastError() { return std::exchange(emulator::last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return emulator::last_error; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return emulator::check_device(device); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {"CPU emulator", 8, 0, emulator::config().multiprocessors};
  return emulator::check_device(device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  switch (attribute) {
    case cudaDevAttrMultiProcessorCount:
      *value = emulator::config().multiprocessors;
      break;
    case cudaDevAttrComputeCapabilityMajor:
      *value = 8;
      break;
    case cudaDevAttrComputeCapabilityMinor:
      *value = 0;
      break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      *value = emulator::kMaxSharedBytes;
      break;
  }
  return emulator::check_device(device);
}

}  // namespace kvassay_emulated_cuda
