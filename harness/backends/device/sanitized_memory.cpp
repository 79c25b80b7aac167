// The emulator works on the image in place. For as long as it does, ASan forbids every byte that
// is no element of a tensor, so that stray reads show as well as stray writes.
#include <fmt/format.h>
#include <sanitizer/asan_interface.h>

#include <cstdio>
#include <cstring>

#include "emulator/runtime/emulator.h"
#include "emulator/runtime/pending_work.h"
#include "harness/backends/device/captured_graph.h"
#include "harness/backends/device_memory.h"
#include "optimized/runtime.h"

namespace kvassay::harness {
namespace {

const Image* image_in_use = nullptr;

void for_each_poisoned(const Image& image, void (*mark)(const volatile void*, size_t)) {
  for (size_t block = 0; block < image.layout().blocks().size(); ++block) {
    for (const Range& range : image.layout().blocks()[block].poisoned) {
      mark(image.binding().base(block) + range.begin, range.size());
    }
  }
}

void for_each_host_block(const Image& image, const auto& visit) {
  for (size_t index = 0; index < image.layout().blocks().size(); ++index) {
    const Layout::Block& block = image.layout().blocks()[index];
    if (block.on_host && block.bytes > 0) visit(image.binding().base(index), block.bytes);
  }
}

class EmulatorMemory : public DeviceMemory {
 public:
  explicit EmulatorMemory(bool is_for_gpu_code) : is_for_gpu_code_(is_for_gpu_code) {}

  std::string_view backend_name() const override {
    return is_for_gpu_code_ ? "emulator" : "sanitized host";
  }
  std::string device() const override { return "the kernels' source on the CPU, not on a GPU"; }

  Binding upload(const Image& image, void* /*stream*/) override {
    const Conditions& conditions = image.layout().call().conditions;
    // So many that a block's share of a giant call is small.
    constexpr int kSampledMultiprocessors = 1 << 26;
    const bool samples = conditions.sampled || image.layout().has_long_batch();
    emulator::configure(
        {conditions.schedule_seed,
         samples ? kSampledMultiprocessors : static_cast<int>(conditions.multiprocessors),
         samples});
    for_each_poisoned(image, __asan_poison_memory_region);
    for (const auto& [name, placement] : image.layout().placements()) {
      const std::byte* first = image.binding().first_element(placement);
      placement.tensor->for_each_run([&](const TensorData::Run& run) {
        __asan_unpoison_memory_region(first + run.offset, run.bytes);
      });
    }
    for_each_host_block(image, [](void* base, int64_t bytes) {
      check_cuda(cudaHostRegister(base, bytes, 0), "cudaHostRegister");
    });
    emulator::take_races();
    image_in_use = &image;
    return image.binding();
  }

  void download(const Image& image, void* stream) override {
    const cudaError_t error = cudaStreamSynchronize(static_cast<cudaStream_t>(stream));
    image_in_use = nullptr;
    for_each_host_block(image, [](void* base, int64_t) { cudaHostUnregister(base); });
    for_each_poisoned(image, __asan_unpoison_memory_region);
    check_cuda(error, "cudaStreamSynchronize");
  }

  void wait_for_all_streams() override { cudaDeviceSynchronize(); }

  void restore(const Image& image, const Image& original) override {
    download(image, nullptr);
    image.copy_from(original);
    upload(image, nullptr);
  }

  void* side_stream() override {
    if (side_stream_ == nullptr)
      check_cuda(cudaStreamCreateWithFlags(&side_stream_, cudaStreamNonBlocking),
                 "cudaStreamCreate");
    return side_stream_;
  }

  bool has_work_outside(void* stream) override {
    cudaStreamSynchronize(static_cast<cudaStream_t>(stream));
    return emulator::has_pending_work();
  }

  std::function<void()> capture(const std::function<void()>& launch) override {
    const auto stream = static_cast<cudaStream_t>(side_stream());
    try {
      return [stream, graph = std::make_shared<CapturedGraph>(stream, launch)] {
        graph->replay(stream);
      };
    } catch (const CudaError&) {
      cudaGetLastError();
      return {};
    }
  }

  std::string take_unfetched_error() override { return emulator::take_unfetched_error(); }

  Races take_races() override {
    const auto found = std::make_shared<std::vector<emulator::Race>>(emulator::take_races());
    Races races{.describe = [found](size_t index) { return found->at(index).describe(); }};
    for (const emulator::Race& race : *found) races.addresses.push_back(race.address);
    return races;
  }

 private:
  bool is_for_gpu_code_;
  cudaStream_t side_stream_ = nullptr;
};

std::string describe_address(const std::byte* address) {
  for (size_t block = 0; block < image_in_use->layout().blocks().size(); ++block) {
    const auto byte =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) -
                             reinterpret_cast<uintptr_t>(image_in_use->binding().base(block)));
    if (byte < 0 || byte >= image_in_use->layout().blocks()[block].bytes) continue;
    const Layout::Neighbour neighbour = image_in_use->layout().neighbour(block, byte);
    return fmt::format("{}, at byte {}", neighbour.side, neighbour.distance);
  }
  return "outside every tensor";
}

}  // namespace

std::unique_ptr<DeviceMemory> make_emulator_memory(bool is_for_gpu_code) {
  return std::make_unique<EmulatorMemory>(is_for_gpu_code);
}

}  // namespace kvassay::harness

// ASan calls this before its report, which knows neither tensors nor threads.
extern "C" void __asan_on_error() {
  using namespace kvassay;
  const std::string thread = emulator::running_thread();
  if (harness::image_in_use == nullptr) return;
  const auto* address = static_cast<const std::byte*>(__asan_get_report_address());
  if (address == nullptr) return;
  fmt::print(stderr, "access: {} {} bytes {}, by {}\n",
             __asan_get_report_access_type() != 0 ? "a write of" : "a read of",
             __asan_get_report_access_size(), harness::describe_address(address),
             thread.empty() ? "host code" : thread);
}
