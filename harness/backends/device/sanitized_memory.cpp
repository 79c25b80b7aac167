// For kernels that are compiled with ASan, which is told to forbid every byte that is no element of
// a tensor. So stray reads show as well as stray writes.
#include <fmt/format.h>
#include <sanitizer/asan_interface.h>

#include <cstdio>

#include "emulator/runtime/emulator.h"
#include "harness/backends/device/emulated_memory.h"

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

class SanitizedMemory : public EmulatedMemory {
 public:
  explicit SanitizedMemory(bool is_for_gpu_code) : is_for_gpu_code_(is_for_gpu_code) {}

  std::string_view backend_name() const override {
    return is_for_gpu_code_ ? "emulator" : "sanitized host";
  }
  std::string device() const override { return "the kernels' source on the CPU, not on a GPU"; }

 private:
  void guard(const Image& image) override {
    for_each_poisoned(image, __asan_poison_memory_region);
    for (const auto& [name, placement] : image.layout().placements()) {
      const std::byte* first = image.binding().first_element(placement);
      placement.tensor->for_each_run([&](const TensorData::Run& run) {
        __asan_unpoison_memory_region(first + run.offset, run.bytes);
      });
    }
    image_in_use = &image;
  }

  void stop_guarding(const Image& image) override {
    image_in_use = nullptr;
    for_each_poisoned(image, __asan_unpoison_memory_region);
  }

  bool is_for_gpu_code_;
};

}  // namespace

std::unique_ptr<DeviceMemory> make_emulator_memory(bool is_for_gpu_code) {
  return std::make_unique<SanitizedMemory>(is_for_gpu_code);
}

}  // namespace kvassay::harness

// ASan calls this before its report, which knows neither tensors nor threads.
extern "C" void __asan_on_error() {
  using namespace kvassay;
  const std::string thread = emulator::running_thread();
  if (harness::image_in_use == nullptr) return;
  const auto* address = static_cast<const std::byte*>(__asan_get_report_address());
  if (address == nullptr) return;
  const std::string where =
      harness::describe_address(*harness::image_in_use, reinterpret_cast<uintptr_t>(address));
  fmt::print(stderr, "access: {} {} bytes {}, by {}\n",
             __asan_get_report_access_type() != 0 ? "a write of" : "a read of",
             __asan_get_report_access_size(), where.empty() ? "outside every tensor" : where,
             thread.empty() ? "host code" : thread);
}
