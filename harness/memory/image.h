#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "harness/memory/binding.h"
#include "harness/memory/host_allocation.h"

namespace kvassay::harness {

// One copy of a case's memory on the host: its tensors, with poison bytes all around them.
class Image {
 public:
  explicit Image(const Layout& layout);
  using Memory = std::vector<std::shared_ptr<std::byte>>;

  Image(const Image& other) : Image(other, {}) {}
  // Copies `other` into `memory`, which comes from an earlier image with an equal layout. If
  // `memory` is empty, new memory is allocated.
  Image(const Image& other, Memory memory);
  Image& operator=(const Image&) = delete;

  const Layout& layout() const { return binding_.layout(); }
  const Memory& memory() const { return memory_; }
  const Binding& binding() const { return binding_; }

  void copy_from(const Image& other) const;  // `other` must have an equal layout.

  struct Place {
    size_t block;
    int64_t byte;
  };
  std::optional<Place> first_difference(const Image& other) const;

 private:
  Binding allocate(const Layout& layout);

  Memory memory_;
  Binding binding_;
};

// Keeps the memory of images, so that a later image whose blocks have the same sizes can reuse it.
class KeptMemory {
 public:
  // The memory is empty the first time that a layout is seen.
  Image::Memory& for_layout(const Layout& layout);

 private:
  std::map<std::vector<std::pair<int64_t, bool>>, Image::Memory> by_blocks_;
};

}  // namespace kvassay::harness
