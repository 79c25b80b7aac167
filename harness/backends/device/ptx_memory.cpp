#include <algorithm>

#include "emulator/ptx/machine/global_memory.h"
#include "emulator/ptx/machine/launch.h"
#include "emulator/ptx/machine/reached_lines.h"
#include "emulator/runtime/device_address.h"
#include "harness/backends/device/emulated_memory.h"
#include "harness/specs/backend_abilities.h"

namespace kvassay::harness {
namespace {

namespace ptx = emulator::ptx;

class PtxMemory : public EmulatedMemory {
 public:
  explicit PtxMemory(std::string_view backend_name) : backend_name_(backend_name) {}

  std::string_view backend_name() const override { return backend_name_; }
  std::string device() const override { return "the kernels' PTX on the CPU, not on a GPU"; }

  std::string take_remark() override {
    const std::string of_runtime = EmulatedMemory::take_remark();
    const std::string of_kernels = ptx::take_remark();
    return of_runtime.empty() ? of_kernels : of_runtime;
  }

  std::string take_obstacle() override {
    const std::string reason = ptx::take_reason_for_giving_up();
    return reason.empty() ? "" : "the PTX machine does not support " + reason;
  }

  SourceLines take_news_of_lines() override { return ptx::take_news_of_lines(); }

 private:
  void guard(const Image& image) override {
    const auto addresses_of = [&](size_t block, Range range) {
      const auto base = reinterpret_cast<uintptr_t>(image.binding().base(block));
      return ptx::Interval{base + range.begin, base + range.end};
    };
    ptx::CallMemory memory{
        .describe = [&image](uintptr_t address) { return describe_address(image, address); }};
    for (const Layout::Block& block : image.layout().blocks())
      memory.blocks.push_back(addresses_of(memory.blocks.size(), {0, block.bytes}));
    for (const auto& [block, range] : image.layout().gaps())
      memory.gaps.push_back(addresses_of(block, range));
    std::ranges::sort(memory.gaps, {}, &ptx::Interval::begin);
    ptx::set_call_memory(std::move(memory));
  }

  void stop_guarding(const Image& /*image*/) override { ptx::set_call_memory({}); }

  Binding binding_for_kernels(const Image& image) const override {
    if (abilities_of(backend_name_).has_one_memory) return image.binding();
    std::vector<std::byte*> bases = image.binding().bases();
    for (size_t block = 0; block < bases.size(); ++block) {
      if (!image.layout().blocks()[block].on_host)
        bases[block] = emulator::device_address(bases[block]);
    }
    return {image.layout(), std::move(bases)};
  }

  std::string_view backend_name_;
};

}  // namespace

std::unique_ptr<DeviceMemory> make_ptx_memory(std::string_view backend_name) {
  return std::make_unique<PtxMemory>(backend_name);
}

}  // namespace kvassay::harness
