#include <sys/mman.h>

#include <cstring>
#include <new>

#include "harness/backends/device_memory.h"

namespace kvassay::harness {
namespace {

constexpr int64_t kFenceBytes = int64_t{1} << 30;

std::shared_ptr<std::byte> allocate_fenced(int64_t bytes) {
  const int64_t total = bytes + 2 * kFenceBytes;
  void* mapping =
      mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(mapping) + kFenceBytes,
                                    [=](std::byte*) { munmap(mapping, total); });
  if (mprotect(memory.get(), bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return memory;
}

class HostMemory : public DeviceMemory {
 public:
  std::string_view backend_name() const override { return "host"; }
  std::string device() const override { return "the CPU"; }

  Binding upload(const Image& image, void* /*stream*/) override {
    // A call with the shapes of the last one gets its addresses too, as it would in a server.
    const std::vector<Layout::Block>& wanted = image.layout().blocks();
    blocks_.resize(wanted.size());
    std::vector<std::byte*> bases;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i].is_sparse || blocks_[i].dense_bytes != wanted[i].bytes) {
        blocks_[i] = {};
        blocks_[i] = {allocate_fenced(wanted[i].bytes), wanted[i].is_sparse ? -1 : wanted[i].bytes};
      }
      bases.push_back(blocks_[i].memory.get());
    }
    image.layout().for_each_backed([&](size_t block, Range range) {
      std::memcpy(bases[block] + range.begin, image.binding().base(block) + range.begin,
                  range.size());
    });
    return {image.layout(), std::move(bases)};
  }

  void download(const Image& image, void* /*stream*/) override {
    image.layout().for_each_backed([&](size_t block, Range range) {
      std::memcpy(image.binding().base(block) + range.begin,
                  blocks_[block].memory.get() + range.begin, range.size());
    });
  }

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    int64_t dense_bytes = -1;
  };

  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<DeviceMemory> make_host_memory() { return std::make_unique<HostMemory>(); }

}  // namespace kvassay::harness
