// A GPU's memory, for running many cases one after another.
#include <fmt/format.h>

#include <optional>

#include "harness/backends/device_memory.h"
#include "harness/backends/gpu_image.h"
#include "harness/backends/kernel_call.h"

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
    uploaded_.emplace(gpu_, image, stream,
                      [&](const Layout::Block& block) { return allocate(image.layout(), block); });
    uploaded_->upload();
    return uploaded_->binding();
  }

  void download(const Image& /*image*/, void* /*stream*/) override {
    const GpuWait waiting;
    uploaded_->download();
    uploaded_.reset();
  }

  void wait_for_all_streams() override {
    const GpuWait waiting;
    gpu_.wait_for_all_streams();
  }

  // The image keeps its first values until the download.
  void restore(const Image& /*image*/, const Image& /*original*/) override { uploaded_->upload(); }

  void* side_stream() override {
    if (!side_stream_) side_stream_ = gpu_.create_stream();
    return side_stream_.get();
  }

  std::function<void()> capture(const std::function<void()>& launch) override {
    return gpu_.capture(side_stream(), launch);
  }

 private:
  static constexpr int64_t kStagingBytes = 16 << 20;

  // A guarded layout has one dense block on the device at most, so one staging buffer is enough.
  GpuImage::BlockMemory allocate(const Layout& layout, const Layout::Block& block) {
    if (layout.packing() != Packing::kGuarded || block.is_sparse)
      return {gpu_.allocate(block.bytes, block.on_host)};
    return {(block.on_host ? host_arena_ : device_arena_).take(block.bytes),
            block.bytes <= kStagingBytes ? staging_.get() : nullptr};
  }

  Gpu gpu_;
  std::shared_ptr<std::byte> staging_ = gpu_.allocate(kStagingBytes, /*on_host=*/true);
  Arena device_arena_{gpu_, false};
  Arena host_arena_{gpu_, true};
  std::optional<GpuImage> uploaded_;
  std::shared_ptr<void> side_stream_;
};

}  // namespace

std::unique_ptr<DeviceMemory> make_gpu_memory() { return std::make_unique<GpuMemory>(); }

}  // namespace kvassay::harness
