#pragma once

#include <cstring>

#include "bench/gpu/stopwatch.h"
#include "core/named_call.h"

namespace kvassay::bench {

// An image on the GPU, at addresses that a captured graph can keep.
class Resident {
 public:
  Resident(const harness::Image& image, const Stopwatch& stopwatch)
      : image_(image), stopwatch_(stopwatch), binding_(allocate()) {}

  const harness::Binding& binding() const { return binding_; }
  void upload() const { copy(binding_, image_.binding()); }
  void download() const { copy(image_.binding(), binding_); }

  // Throws BackendFault unless the GPU's outputs are still those that were last downloaded.
  void require_same_outputs() const {
    for (const auto& [name, place] : image_.layout().placements()) {
      const bool may_change = name == kWorkspace || name.ends_with("_counter");
      if (!place.traits.is_output || may_change || place.tensor->rows) continue;
      std::vector<std::byte> now(place.tensor->span().end - place.tensor->first_byte());
      stopwatch_.gpu().copy(now.data(), binding_.first_element(place), std::ssize(now),
                            stopwatch_.stream());
      stopwatch_.gpu().wait_for_all_streams();
      if (std::memcmp(now.data(), image_.binding().first_element(place), now.size()) != 0)
        throw harness::BackendFault("repeating the call changes " + name);
    }
  }

 private:
  harness::Binding allocate() {
    std::vector<std::byte*> bases;
    for (const harness::Layout::Block& block : image_.layout().blocks()) {
      blocks_.push_back(stopwatch_.gpu().allocate(block.bytes, block.on_host));
      bases.push_back(blocks_.back().get());
      if (!block.is_sparse) continue;
      block.on_host ? void(std::memset(bases.back(), 0, block.bytes))
                    : stopwatch_.gpu().clear(bases.back(), block.bytes, stopwatch_.stream());
    }
    return {image_.layout(), std::move(bases)};
  }

  void copy(const harness::Binding& to, const harness::Binding& from) const {
    const harness::Gpu& gpu = stopwatch_.gpu();
    gpu.wait_for_all_streams();
    image_.layout().for_each_backed([&](size_t block, harness::Range range) {
      std::byte* target = to.base(block) + range.begin;
      const std::byte* source = from.base(block) + range.begin;
      image_.layout().blocks()[block].on_host
          ? void(std::memcpy(target, source, range.size()))
          : gpu.copy(target, source, range.size(), stopwatch_.stream());
    });
    gpu.wait_for_all_streams();
  }

  const harness::Image& image_;
  const Stopwatch& stopwatch_;
  std::vector<std::shared_ptr<std::byte>> blocks_;
  harness::Binding binding_;
};

}  // namespace kvassay::bench
