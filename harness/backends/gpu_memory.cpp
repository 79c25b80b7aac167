// Copies the image to a GPU and back, guard bands and all.
#include <fmt/format.h>

#include <cstring>

#include "harness/backends/device_memory.h"
#include "harness/backends/gpu_driver.h"

namespace kvassay::harness {
namespace {

// An allocation costs as much as many cases, so the arenas are kept from one case to the next.
class Arena {
 public:
  Arena(const Gpu& gpu, bool on_host) : gpu_(gpu), on_host_(on_host) {}

  std::shared_ptr<std::byte> take(int64_t bytes) {
    if (bytes > bytes_) {
      memory_.reset();
      bytes_ = 0;
      memory_ = gpu_.allocate(bytes + bytes / 4 + 2 * kMarginBytes, on_host_);
      bytes_ = bytes + bytes / 4;
    }
    return {memory_, memory_.get() + kMarginBytes};
  }

 private:
  // So that whether a near miss faults does not depend on which tensor happens to lie first.
  static constexpr int64_t kMarginBytes = 1 << 20;

  const Gpu& gpu_;
  bool on_host_;
  int64_t bytes_ = 0;
  std::shared_ptr<std::byte> memory_;
};

class GpuMemory : public DeviceMemory {
 public:
  std::string_view backend_name() const override { return "cuda"; }
  std::string device() const override {
    return fmt::format("{}, sm_{}", gpu_.name(), compute_capability());
  }
  int compute_capability() const override { return gpu_.compute_capability(); }

  Binding upload(const Image& image, void* stream) override {
    const Layout& layout = image.layout();
    blocks_.clear();
    std::vector<std::byte*> bases;
    for (const Layout::Block& block : layout.blocks()) {
      blocks_.push_back(is_arena(layout, block)
                            ? (block.on_host ? host_arena_ : device_arena_).take(block.bytes)
                            : gpu_.allocate(block.bytes, block.on_host));
      bases.push_back(blocks_.back().get());
      if (!block.is_sparse || block.bytes == 0) continue;
      block.on_host ? void(std::memset(bases.back(), 0, block.bytes))
                    : gpu_.clear(bases.back(), block.bytes, stream);
    }
    for_each_route(image, [&](const Route& route) {
      if (route.pinned != nullptr) std::memcpy(route.pinned, route.image, route.bytes);
      if (route.device != nullptr) gpu_.copy(route.device, route.near_end(), route.bytes, stream);
    });
    return {layout, std::move(bases)};
  }

  void download(const Image& image, void* stream) override {
    for_each_route(image, [&](const Route& route) {
      if (route.device != nullptr) gpu_.copy(route.near_end(), route.device, route.bytes, stream);
    });
    gpu_.wait_for(stream);
    for_each_route(image, [](const Route& route) {
      if (route.pinned != nullptr) std::memcpy(route.image, route.pinned, route.bytes);
    });
    blocks_.clear();
  }

  void wait_for_all_streams() override { gpu_.wait_for_all_streams(); }

 private:
  // A copy from pageable memory waits for the device, so small ones pass through pinned memory.
  struct Route {
    std::byte* near_end() const { return pinned != nullptr ? pinned : image; }

    std::byte* image;
    std::byte* pinned;
    std::byte* device;
    int64_t bytes;
  };
  static constexpr int64_t kStagingBytes = 16 << 20;

  static bool is_arena(const Layout& layout, const Layout::Block& block) {
    return layout.packing() == Packing::kGuarded && !block.is_sparse;
  }

  void for_each_route(const Image& image, const auto& visit) const {
    image.layout().for_each_backed([&](size_t index, Range range) {
      const Layout::Block& block = image.layout().blocks()[index];
      std::byte* source = image.binding().base(index) + range.begin;
      std::byte* target = blocks_[index].get() + range.begin;
      const bool is_staged = is_arena(image.layout(), block) && block.bytes <= kStagingBytes;
      visit(block.on_host
                ? Route{source, target, nullptr, range.size()}
                : Route{source, is_staged ? staging_.get() : nullptr, target, range.size()});
    });
  }

  Gpu gpu_;
  std::shared_ptr<std::byte> staging_ = gpu_.allocate(kStagingBytes, /*on_host=*/true);
  Arena device_arena_{gpu_, false};
  Arena host_arena_{gpu_, true};
  std::vector<std::shared_ptr<std::byte>> blocks_;
};

}  // namespace

std::unique_ptr<DeviceMemory> make_gpu_memory() { return std::make_unique<GpuMemory>(); }

}  // namespace kvassay::harness
