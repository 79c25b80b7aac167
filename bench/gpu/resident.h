#pragma once

#include <cstring>

#include "bench/gpu/stopwatch.h"
#include "core/named_call.h"
#include "harness/backends/gpu_image.h"

namespace kvassay::bench {

// Keeps a benchmark call's tensors on the GPU. Its copies wait for all streams, since a peer may
// use a stream of its own.
class Resident {
 public:
  Resident(const harness::Image& image, const Stopwatch& stopwatch)
      : image_(image), stopwatch_(stopwatch), on_gpu_(stopwatch.gpu(), image, stopwatch.stream()) {}

  const harness::Binding& binding() const { return on_gpu_.binding(); }
  void upload() const {
    stopwatch_.gpu().wait_for_all_streams();
    on_gpu_.upload();
    stopwatch_.gpu().wait_for_all_streams();
  }
  void download() const {
    stopwatch_.gpu().wait_for_all_streams();
    on_gpu_.download();
  }

  // Throws BackendFault unless the GPU's outputs are still those that were last downloaded.
  void require_same_outputs() const {
    for (const auto& [name, place] : image_.layout().placements()) {
      const bool may_change = name == kWorkspace || name.ends_with("_counter");
      if (!place.traits.is_output || may_change || place.tensor->rows) continue;
      std::vector<std::byte> now(place.tensor->span().end - place.tensor->first_byte());
      stopwatch_.gpu().copy(now.data(), binding().first_element(place), std::ssize(now),
                            stopwatch_.stream());
      stopwatch_.gpu().wait_for_all_streams();
      if (std::memcmp(now.data(), image_.binding().first_element(place), now.size()) != 0)
        throw harness::BackendFault("repeating the call changes " + name);
    }
  }

 private:
  const harness::Image& image_;
  const Stopwatch& stopwatch_;
  harness::GpuImage on_gpu_;
};

}  // namespace kvassay::bench
