#pragma once

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/memory/layout.h"

namespace kvassay::harness {

// A layout with an address for each block, on the host or on a device.
class Binding {
 public:
  Binding(const Layout& layout, std::vector<std::byte*> bases)
      : layout_(&layout), bases_(std::move(bases)) {}
  // Makes a binding without addresses, which serves only for questions about sizes.
  explicit Binding(const Layout& layout) : layout_(&layout) {}

  const Layout& layout() const { return *layout_; }
  const Case& call() const { return layout_->call(); }
  const std::vector<std::byte*>& bases() const { return bases_; }
  std::byte* base(size_t block) const { return bases_.at(block); }

  bool has_tensor(std::string_view name) const { return layout_->placements().contains(name); }
  const Layout::Placement& placement(std::string_view name) const;
  std::byte* first_element(const Layout::Placement& placement) const;
  Tensor tensor(std::string_view name) const;
  // Unlike tensor(), this view includes any far lead.
  Tensor tensor_for_kernel(const Layout::Placement& placement) const;

  // These need the memory to be on the host.
  TensorData load(std::string_view name) const;
  void store(std::string_view name, const std::vector<std::byte>& values) const;
  void copy_from(const Binding& other, std::string_view name) const;

 private:
  const Layout* layout_;
  std::vector<std::byte*> bases_;
};

}  // namespace kvassay::harness
