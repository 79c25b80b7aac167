// CurrentDevice, which runtime.h declares.
//
// It does not use cudaSetDevice. From CUDA 12 on, that call creates the device's context, and
// cudaGetDevice answers 0 on a thread that has no context at all. So "restoring" such a thread's
// device would create a context on GPU 0, with its memory. The driver's stack of contexts gives
// the thread back exactly what it had: no context, a primary one, or one that the caller has made.
#include "optimized/runtime.h"

#if defined(KVASSAY_EMULATOR) || defined(KVASSAY_ON_PTX_MACHINE)

namespace kvassay {

// The emulator and the PTX machine have one device and no contexts, so this only checks the index.
CurrentDevice::CurrentDevice(Device device) : index_(device.index) {
  check_cuda(cudaSetDevice(index_), "cudaSetDevice");
}

CurrentDevice::~CurrentDevice() = default;

}  // namespace kvassay

#else

#include <cuda.h>
#include <dlfcn.h>

#include <limits>
#include <map>
#include <mutex>

namespace kvassay {
namespace {

constexpr int kNoDevice = std::numeric_limits<int>::min();

// The runtime has loaded the driver already. Looking its functions up spares the library from
// linking it, so that programs still start on a machine without one.
template <class Function>
Function* driver_function(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* address = library != nullptr ? dlsym(library, name) : nullptr;
  if (address == nullptr) throw CudaError(cudaErrorInsufficientDriver, name);
  return reinterpret_cast<Function*>(address);
}

struct Driver {
  decltype(cuDeviceGet)* get_device = driver_function<decltype(cuDeviceGet)>("cuDeviceGet");
  decltype(cuDevicePrimaryCtxRetain)* retain_primary_context =
      driver_function<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  decltype(cuCtxGetCurrent)* get_context =
      driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(cuCtxPushCurrent)* push_context =
      driver_function<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent_v2");
  decltype(cuCtxPopCurrent)* pop_context =
      driver_function<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent_v2");
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

// The driver and the runtime give an error the same number.
void check_driver(CUresult result, const char* call) {
  check_cuda(static_cast<cudaError_t>(result), call);
}

// The context that the runtime uses for the device. Like the runtime, we never release it.
CUcontext primary_context(int index) {
  // Never destroyed: a thread may still launch while the process exits.
  static auto& contexts = *new std::map<int, CUcontext>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (const auto found = contexts.find(index); found != contexts.end()) return found->second;
  CUdevice device = 0;
  CUcontext context = nullptr;
  check_driver(driver().get_device(&device, index), "cuDeviceGet");
  check_driver(driver().retain_primary_context(&context, device), "cuDevicePrimaryCtxRetain");
  return contexts[index] = context;
}

}  // namespace

CurrentDevice::CurrentDevice(Device device) : index_(device.index) {
  // This comes first because it initializes the driver. It creates no context.
  check_cuda(cudaGetDevice(&previous_), "cudaGetDevice");
  CUcontext context = nullptr;
  check_driver(driver().get_context(&context), "cuCtxGetCurrent");
  if (context == nullptr) previous_ = kNoDevice;
  if (previous_ != index_)
    check_driver(driver().push_context(primary_context(index_)), "cuCtxPushCurrent");
}

CurrentDevice::~CurrentDevice() {  // NOLINT(bugprone-exception-escape): the driver is loaded.
  CUcontext popped = nullptr;
  if (previous_ != index_) driver().pop_context(&popped);
}

}  // namespace kvassay

#endif
