#include "harness/backends/gpu_driver.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <cstdlib>

#include "harness/backends/gpu_presence.h"

namespace kvassay::harness {
namespace {

// From cuda.h. Every function returns a CUresult, and a CUdeviceptr is passed as a pointer is.
constexpr int kOutOfMemory = 2;
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr unsigned kNonBlockingStream = 1;
constexpr int kRelaxedCapture = 2;
constexpr int kComputeMode = 20;
constexpr int kSharedComputeMode = 0;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;

// The driver, or the lack of one, says that there is no GPU. That is only believed if the machine
// shows no sign of one.
[[noreturn]] void fail_without_gpu(std::string_view why, bool has_driver) {
  const std::optional<std::string> sign =
      find_sign_of_gpu(std::getenv("CUDA_VISIBLE_DEVICES"), has_driver);
  if (sign) throw Unsupported(fmt::format("the GPU does not work: {}, though {}", why, *sign));
  throw NoGpu(fmt::format("no GPU answers: {}", why));
}

void* open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library != nullptr) return library;
  const std::string error = dlerror();
  // If the file was found, the message starts with its whole path or with another library's name.
  if (!error.starts_with("libcuda.so.1: "))
    throw Unsupported("NVIDIA's driver cannot be loaded: " + error);
  fail_without_gpu("NVIDIA's driver is not installed", /*has_driver=*/false);
}

void* find_function(const char* name) {
  static void* const library = open_driver();
  void* function = dlsym(library, name);
  if (function == nullptr) throw Unsupported(fmt::format("NVIDIA's driver has no {}", name));
  return function;
}

template <class... Parameters>
struct Function {
  explicit Function(const char* name)
      : call(reinterpret_cast<int (*)(Parameters...)>(find_function(name))) {}
  int operator()(Parameters... arguments) const { return call(arguments...); }

  int (*call)(Parameters...);
};

struct Driver {
  Function<unsigned> init{"cuInit"};
  Function<int, const char**> error_name{"cuGetErrorName"};
  Function<int, const char**> error_string{"cuGetErrorString"};
  Function<int*, int> device{"cuDeviceGet"};
  Function<int*> device_count{"cuDeviceGetCount"};
  Function<char*, int, int> device_name{"cuDeviceGetName"};
  Function<int*, int, int> attribute{"cuDeviceGetAttribute"};
  Function<void**, int> retain_context{"cuDevicePrimaryCtxRetain"};
  Function<void**> get_context{"cuCtxGetCurrent"};
  Function<void*> set_context{"cuCtxSetCurrent"};
  Function<> wait_for_context{"cuCtxSynchronize"};
  Function<void*> wait_for_stream{"cuStreamSynchronize"};
  Function<size_t*, size_t*> free_and_total_bytes{"cuMemGetInfo_v2"};
  Function<void**, size_t> allocate{"cuMemAlloc_v2"};
  Function<void**, size_t> allocate_host{"cuMemAllocHost_v2"};
  Function<void*> free{"cuMemFree_v2"};
  Function<void*> free_host{"cuMemFreeHost"};
  Function<void*, const void*, size_t, void*> copy{"cuMemcpyAsync"};
  Function<void*, unsigned char, size_t, void*> fill{"cuMemsetD8Async"};
  Function<void**, unsigned> create_stream{"cuStreamCreate"};
  Function<void*> destroy_stream{"cuStreamDestroy_v2"};
  Function<void*, int> begin_capture{"cuStreamBeginCapture_v2"};
  Function<void*, void**> end_capture{"cuStreamEndCapture"};
  Function<void**, void*, uint64_t> instantiate{"cuGraphInstantiateWithFlags"};
  Function<void*, void*> launch_graph{"cuGraphLaunch"};
  Function<void*> destroy_graph{"cuGraphDestroy"};
  Function<void*> destroy_executable{"cuGraphExecDestroy"};
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

std::string describe(int result) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (driver().error_name(result, &name) != 0 || driver().error_string(result, &text) != 0)
    return fmt::format("CUDA error {}", result);
  return fmt::format("{} ({})", text, name);
}

// A kernel's fault shows in whichever call comes next, so the message does not name the call.
void check(int result) {
  if (result != 0) throw BackendFault("a CUDA fault: " + describe(result));
}

}  // namespace

int visible_gpus() {
  try {
    int count = 0;
    return driver().init(0) == 0 && driver().device_count(&count) == 0 ? count : 0;
  } catch (const Unsupported&) {
    return 0;
  }
}

Gpu::Gpu(int index) {
  const auto require = [](int result) {
    if (result != 0) throw Unsupported("the GPU does not work: " + describe(result));
  };
  int device = 0;
  void* context = nullptr;
  std::array<char, 256> name{};
  int major = 0;
  int minor = 0;
  int mode = 0;
  const int started = driver().init(0);
  if (started == kNoDevice || started == kStubLibrary)
    fail_without_gpu(describe(started), /*has_driver=*/started == kNoDevice);
  require(started);
  require(driver().device(&device, index));
  require(driver().device_name(name.data(), name.size() - 1, device));
  require(driver().attribute(&major, kComputeCapabilityMajor, device));
  require(driver().attribute(&minor, kComputeCapabilityMinor, device));
  require(driver().attribute(&mode, kComputeMode, device));
  require(driver().retain_context(&context, device));  // For good: it takes seconds to make.
  require(driver().get_context(&previous_context_));
  require(driver().set_context(context));
  name_ = name.data();
  compute_capability_ = 10 * major + minor;
  is_exclusive_ = mode != kSharedComputeMode;
}

Gpu::~Gpu() {  // NOLINT(bugprone-exception-escape): the constructor has loaded the driver.
  if (previous_context_ != nullptr) driver().set_context(previous_context_);
}

int64_t Gpu::bytes_for_other_processes() const {
  size_t free = 0;
  size_t total = 0;
  check(driver().free_and_total_bytes(&free, &total));
  return is_exclusive_ ? 0 : static_cast<int64_t>(free);
}

std::shared_ptr<std::byte> Gpu::allocate(int64_t bytes, bool on_host) const {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  const int result = (on_host ? driver().allocate_host : driver().allocate)(&memory, bytes);
  if (result == kOutOfMemory)
    throw Unsupported(fmt::format("the GPU cannot allocate {} bytes", bytes));
  check(result);
  return {static_cast<std::byte*>(memory), on_host ? driver().free_host : driver().free};
}

void Gpu::copy(void* to, const void* from, int64_t bytes, void* stream) const {
  if (bytes > 0) check(driver().copy(to, from, bytes, stream));
}

void Gpu::clear(void* device_memory, int64_t bytes, void* stream) const {
  if (bytes > 0) check(driver().fill(device_memory, 0, bytes, stream));
}

std::shared_ptr<void> Gpu::create_stream() const {
  void* stream = nullptr;
  check(driver().create_stream(&stream, kNonBlockingStream));
  return {stream, driver().destroy_stream};
}

// The relaxed mode lets a framework's caching allocator work as it does outside a capture.
std::function<void()> Gpu::capture(void* stream, const std::function<void()>& launch) const {
  check(driver().begin_capture(stream, kRelaxedCapture));
  launch();
  void* graph = nullptr;
  if (driver().end_capture(stream, &graph) != 0) return {};
  void* executable = nullptr;
  const int result = driver().instantiate(&executable, graph, 0);
  driver().destroy_graph(graph);
  if (result != 0) return {};
  return [stream, kept = std::shared_ptr<void>(executable, driver().destroy_executable)] {
    check(driver().launch_graph(kept.get(), stream));
  };
}

void Gpu::wait_for(void* stream) const { check(driver().wait_for_stream(stream)); }
void Gpu::wait_for_all_streams() const { check(driver().wait_for_context()); }

}  // namespace kvassay::harness
