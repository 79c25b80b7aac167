#include "harness/judging/sequence.h"

#include <cstring>

#include "harness/backends/backend.h"

namespace kvassay::harness {

Case Storages::fill(Case call) const {
  for (auto& [name, value] : call.args) {
    auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr || tensor->has_values) continue;
    const auto found = bytes_.find(tensor->storage);
    std::vector<std::byte> held = found != bytes_.end() ? found->second : std::vector<std::byte>();
    held.resize(std::max(std::ssize(held), tensor->span().end));
    tensor->has_values = true;
    tensor->bytes.resize(tensor->count() * element_bytes(tensor->dtype));
    tensor->for_each_run([&](const TensorData::Run& run) {
      std::memcpy(tensor->at(run.index), &held[tensor->first_byte() + run.offset], run.bytes);
    });
  }
  return call;
}

void Storages::keep(const Binding& memory) {
  for (const auto& [name, placement] : memory.layout().placements()) {
    const TensorData& tensor = *placement.tensor;
    if (tensor.storage.empty()) continue;
    std::vector<std::byte>& held = bytes_[tensor.storage];
    held.resize(std::max(std::ssize(held), tensor.span().end));
    tensor.for_each_run([&](const TensorData::Run& run) {
      std::memcpy(&held[tensor.first_byte() + run.offset],
                  memory.first_element(placement) + run.offset, run.bytes);
    });
  }
}

std::vector<Case> standalone_calls(const Case& sequence) {
  Storages storages;
  std::vector<Case> calls;
  for (const Case& step : sequence.calls) {
    const Case& call = calls.emplace_back(storages.fill(step));
    const Layout layout(op_of(call), call, Packing::kGuarded);
    const Image image(layout);
    if (!layout.is_aliased()) make_reference_backend()->run(op_of(call), image);
    storages.keep(image.binding());
  }
  return calls;
}

}  // namespace kvassay::harness
