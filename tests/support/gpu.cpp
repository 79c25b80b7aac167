#include "tests/support/gpu.h"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>
#include <string_view>

#include "harness/backends/gpu_presence.h"

namespace kvassay::testing {
namespace {

#ifdef KVASSAY_HAS_CUDA
constexpr bool kIsBuiltWithCuda = true;
#else
constexpr bool kIsBuiltWithCuda = false;
#endif

// From cuda.h, which a build without CUDA lacks.
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kComputeCapabilityMajor = 75;

// The driver also reports no device when its GPU has stopped answering.
std::optional<std::string> unless_gpu_is_lost(const char* lack, bool has_driver) {
  if (harness::find_sign_of_gpu(std::getenv("CUDA_VISIBLE_DEVICES"), has_driver))
    return std::nullopt;
  return lack;
}

// This asks the driver itself, so that no fault in the code under test can look like a lack. It
// creates no context, which would keep a test's workers off a GPU in exclusive mode.
std::optional<std::string> lack_of_gpu() {
  if (!kIsBuiltWithCuda) return "kvassay was built without CUDA";
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr)
    return unless_gpu_is_lost("NVIDIA's driver is not installed", /*has_driver=*/false);
  const int state = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0);
  if (state == kNoDevice || state == kStubLibrary)
    return unless_gpu_is_lost("NVIDIA's driver finds no GPU", /*has_driver=*/state == kNoDevice);

  const auto get_attribute =
      reinterpret_cast<int (*)(int*, int, int)>(dlsym(driver, "cuDeviceGetAttribute"));
  int major = 0;
  if (state == 0 && get_attribute(&major, kComputeCapabilityMajor, 0) == 0 && major < 8)
    return "the GPU is older than sm_80";
  return std::nullopt;
}

bool is_gpu_required() {
  const char* value = std::getenv("KVASSAY_REQUIRE_GPU");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

}  // namespace

std::optional<std::string> reason_to_skip_gpu_test() {
  std::optional<std::string> lack = lack_of_gpu();
  if (lack && is_gpu_required())
    throw std::runtime_error("KVASSAY_REQUIRE_GPU is set, but " + *lack);
  return lack;
}

}  // namespace kvassay::testing
