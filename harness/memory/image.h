#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "harness/memory/binding.h"

namespace kvassay::harness {

// Aligned to 256 bytes. Sparse memory is zero, and costs nothing until written. Throws bad_alloc.
std::shared_ptr<std::byte> allocate_host(int64_t bytes, bool is_sparse);

// One copy of a case's memory on the host: its tensors, and poison all round them.
class Image {
 public:
  explicit Image(const Layout& layout);
  Image(const Image& other);
  Image& operator=(const Image&) = delete;

  const Layout& layout() const { return binding_.layout(); }
  const Binding& binding() const { return binding_; }

  struct Place {
    size_t block;
    int64_t byte;
  };
  std::optional<Place> first_difference(const Image& other) const;

 private:
  Binding allocate(const Layout& layout);

  std::vector<std::shared_ptr<std::byte>> memory_;
  Binding binding_;
};

}  // namespace kvassay::harness
