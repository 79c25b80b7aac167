#include "harness/backends/gpu_image.h"

#include <cstring>
#include <utility>

namespace kvassay::harness {
namespace {

// The places that a run of bytes passes between the image and a kernel. `pinned` or `device` may be
// null.
struct Route {
  std::byte* near_end() const { return pinned != nullptr ? pinned : image; }

  std::byte* image;
  std::byte* pinned;
  std::byte* device;
  int64_t bytes;
};

}  // namespace

GpuImage::GpuImage(const Gpu& gpu, const Image& image, void* stream, const Allocate& allocate)
    : gpu_(gpu), image_(image), stream_(stream), binding_(place(allocate)) {}

Binding GpuImage::place(const Allocate& allocate) {
  std::vector<std::byte*> bases;
  for (const Layout::Block& block : image_.layout().blocks()) {
    blocks_.push_back(allocate ? allocate(block)
                               : BlockMemory{gpu_.allocate(block.bytes, block.on_host)});
    bases.push_back(blocks_.back().memory.get());
    if (!block.is_sparse || block.bytes == 0) continue;
    block.on_host ? void(std::memset(bases.back(), 0, block.bytes))
                  : gpu_.clear(bases.back(), block.bytes, stream_);
  }
  return {image_.layout(), std::move(bases)};
}

void GpuImage::for_each_route(const auto& visit) const {
  image_.layout().for_each_backed([&](size_t index, Range range) {
    std::byte* source = image_.binding().base(index) + range.begin;
    std::byte* target = binding_.base(index) + range.begin;
    visit(image_.layout().blocks()[index].on_host
              ? Route{source, target, nullptr, range.size()}
              : Route{source, blocks_[index].staging, target, range.size()});
  });
}

void GpuImage::upload() const {
  for_each_route([&](const Route& route) {
    if (route.pinned != nullptr) std::memcpy(route.pinned, route.image, route.bytes);
    if (route.device != nullptr) gpu_.copy(route.device, route.near_end(), route.bytes, stream_);
  });
}

void GpuImage::download() const {
  for_each_route([&](const Route& route) {
    if (route.device != nullptr) gpu_.copy(route.near_end(), route.device, route.bytes, stream_);
  });
  gpu_.wait_for(stream_);
  for_each_route([](const Route& route) {
    if (route.pinned != nullptr) std::memcpy(route.image, route.pinned, route.bytes);
  });
}

}  // namespace kvassay::harness
