#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "harness/backends/gpu_driver.h"
#include "harness/memory/image.h"

namespace kvassay::harness {

// The copy of an image that a GPU works on, guard bands included. Its addresses never change, so a
// captured graph can keep them. A `stream` is a cudaStream_t.
class GpuImage {
 public:
  struct BlockMemory {
    std::shared_ptr<std::byte> memory;  // On the device, or pinned if the block lies on the host.
    // Pinned memory for the block's copies to pass through, since a copy from pageable memory waits
    // for the device. It may be null, and only a block that is not sparse may have it.
    std::byte* staging = nullptr;
  };
  using Allocate = std::function<BlockMemory(const Layout::Block&)>;

  // Gives each block an allocation of its own, unless `allocate` is given, and clears the sparse
  // ones. `gpu` and `image` must outlive this.
  GpuImage(const Gpu& gpu, const Image& image, void* stream, const Allocate& allocate = {});

  const Binding& binding() const { return binding_; }

  void upload() const;    // For the work that is put on the stream from now on.
  void download() const;  // Waits for the stream, and brings the image up to date.

 private:
  Binding place(const Allocate& allocate);
  void for_each_route(const auto& visit) const;

  const Gpu& gpu_;
  const Image& image_;
  void* stream_;
  std::vector<BlockMemory> blocks_;
  Binding binding_;
};

}  // namespace kvassay::harness
