#include "harness/memory/binding.h"

#include <cstring>
#include <stdexcept>

namespace kvassay::harness {

const Layout::Placement& Binding::placement(std::string_view name) const {
  const auto found = layout_->placements().find(name);
  if (found == layout_->placements().end()) {
    throw std::out_of_range("the case has no tensor " + std::string(name));
  }
  return found->second;
}

std::byte* Binding::first_element(const Layout::Placement& placement) const {
  std::byte* base = bases_.empty() ? nullptr : bases_.at(placement.block);
  return base != nullptr ? base + placement.first_byte : nullptr;
}

Tensor Binding::tensor(std::string_view name) const {
  const Layout::Placement& place = placement(name);
  return place.tensor->view(first_element(place));
}

Tensor Binding::tensor_for_kernel(const Layout::Placement& placement) const {
  std::byte* first = first_element(placement);
  if (!placement.far_dim) return placement.tensor->view(first);
  Tensor whole =
      placement.tensor->view(first != nullptr ? first - placement.tensor->first_byte() : nullptr);
  whole.shape[*placement.far_dim] += call().conditions.far_lead;
  return whole;
}

TensorData Binding::load(std::string_view name) const {
  const Layout::Placement& place = placement(name);
  TensorData result = *place.tensor;
  result.has_values = true;
  result.bytes.resize(result.count() * element_bytes(result.dtype));
  place.tensor->for_each_run([&](const TensorData::Run& run) {
    std::memcpy(result.at(run.index), first_element(place) + run.offset, run.bytes);
  });
  return result;
}

void Binding::store(std::string_view name, const std::vector<std::byte>& values) const {
  const Layout::Placement& place = placement(name);
  std::byte* first = first_element(place);
  const int64_t size = element_bytes(place.tensor->dtype);
  place.tensor->for_each_run([&](const TensorData::Run& run) {
    std::memcpy(first + run.offset, &values.at(run.index * size), run.bytes);
  });
}

void Binding::copy_from(const Binding& other, std::string_view name) const {
  const Layout::Placement& place = placement(name);
  std::byte* to = first_element(place);
  const std::byte* from = other.first_element(place);
  place.tensor->for_each_run([&](const TensorData::Run& run) {
    std::memcpy(to + run.offset, from + run.offset, run.bytes);
  });
}

}  // namespace kvassay::harness
