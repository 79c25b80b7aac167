// Copies the image to a GPU and back, guard bands and all.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "harness/backends/backend.h"
#include "harness/backends/device/device_memory.h"
#include "optimized/runtime.h"

namespace kvassay::harness {
namespace {

constexpr int kOldestMajor = 8;

// Device memory, or pinned host memory that kernels can reach.
std::shared_ptr<std::byte> allocate(int64_t bytes, bool on_host) {
  void* memory = nullptr;
  const cudaError_t error = on_host ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes);
  if (error == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw Unsupported(fmt::format("the GPU cannot allocate {} bytes", bytes));
  }
  check_cuda(error, "cudaMalloc");
  return {static_cast<std::byte*>(memory), on_host ? cudaFreeHost : cudaFree};
}

// An allocation costs as much as many cases, so the arenas are kept from one case to the next.
class Arena {
 public:
  explicit Arena(bool on_host) : on_host_(on_host) {}

  std::shared_ptr<std::byte> take(int64_t bytes) {
    if (bytes > bytes_) {
      memory_.reset();
      bytes_ = 0;
      memory_ = allocate(bytes + bytes / 4, on_host_);
      bytes_ = bytes + bytes / 4;
    }
    return memory_;
  }

 private:
  bool on_host_;
  int64_t bytes_ = 0;
  std::shared_ptr<std::byte> memory_;
};

class CudaMemory : public DeviceMemory {
 public:
  CudaMemory() {
    const cudaError_t error = cudaGetDeviceProperties(&properties_, 0);
    if (error != cudaSuccess) {
      throw Unsupported(fmt::format("no GPU answers: {}", cudaGetErrorString(error)));
    }
    if (properties_.major < kOldestMajor) {
      throw Unsupported(fmt::format("the kernels need sm_80 or later, and this is {}", describe()));
    }
  }

  std::string_view backend_name() const override { return "cuda"; }
  std::string device() const override { return describe(); }

  Binding upload(const Image& image, cudaStream_t stream) override {
    const Layout& layout = image.layout();
    blocks_.clear();
    std::vector<std::byte*> bases;
    for (const Layout::Block& block : layout.blocks()) {
      const bool is_arena = layout.packing() == Packing::kGuarded && !block.is_sparse;
      blocks_.push_back(is_arena ? (block.on_host ? host_arena_ : device_arena_).take(block.bytes)
                                 : allocate(block.bytes, block.on_host));
      bases.push_back(blocks_.back().get());
      if (block.is_sparse && block.bytes > 0) {
        block.on_host
            ? void(std::memset(bases.back(), 0, block.bytes))
            : check_cuda(cudaMemsetAsync(bases.back(), 0, block.bytes, stream), "cudaMemsetAsync");
      }
    }
    for_each_range(image, [&](std::byte* host, std::byte* device, int64_t bytes) {
      check_cuda(cudaMemcpyAsync(device, host, bytes, cudaMemcpyDefault, stream), "the upload");
    });
    return {layout, std::move(bases)};
  }

  void download(const Image& image, cudaStream_t stream) override {
    check_cuda(cudaStreamSynchronize(stream), "the kernel");
    for_each_range(image, [&](std::byte* host, std::byte* device, int64_t bytes) {
      check_cuda(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDefault, stream), "the download");
    });
    check_cuda(cudaStreamSynchronize(stream), "the download");
    blocks_.clear();
  }

 private:
  std::string describe() const {
    return fmt::format("{}, sm_{}{}", +properties_.name, properties_.major, properties_.minor);
  }

  void for_each_range(const Image& image, const auto& visit) const {
    for (size_t block = 0; block < blocks_.size(); ++block) {
      for (const Range& range : image.layout().blocks()[block].backed) {
        if (range.size() == 0) continue;
        visit(image.binding().base(block) + range.begin, blocks_[block].get() + range.begin,
              range.size());
      }
    }
  }

  cudaDeviceProp properties_{};
  Arena device_arena_{false};
  Arena host_arena_{true};
  std::vector<std::shared_ptr<std::byte>> blocks_;
};

}  // namespace

std::unique_ptr<DeviceMemory> make_device_memory() { return std::make_unique<CudaMemory>(); }

}  // namespace kvassay::harness
