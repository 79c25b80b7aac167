#include "harness/backends/budget_allocator.h"

#include <algorithm>

#include "harness/backends/backend.h"

namespace kvassay::harness {

std::shared_ptr<void> BudgetAllocator::allocate(int64_t bytes) {
  if (bytes > left_) return nullptr;
  std::shared_ptr<void> memory = source_.allocate(bytes);
  if (!memory) throw Unsupported("the device has less free memory than the case's budget");
  left_ -= bytes;
  return given_.emplace_back(std::move(memory), bytes).first;
}

ByName<TensorData> BudgetAllocator::collect(const std::vector<ReturnedTensor>& returned,
                                            const Copy& copy) const {
  ByName<TensorData> tensors;
  auto unclaimed = given_;
  for (const auto& [name, tensor, has_values] : returned) {
    const int64_t bytes = tensor.element_count() * element_bytes(tensor.dtype);
    const size_t claimed = std::erase_if(unclaimed, [&](const auto& allocation) {
      return allocation.first.get() == tensor.data && allocation.second >= bytes;
    });
    if (claimed != 1 || !tensor.is_contiguous()) {
      throw BackendFault("the returned " + std::string(name) + " has no memory of its own");
    }
    const Integers shape(tensor.extents().begin(), tensor.extents().end());
    TensorData& data = tensors[std::string(name)];
    data = has_values ? TensorData::filled(tensor.dtype, shape)
                      : TensorData::without_values(tensor.dtype, shape);
    if (!data.bytes.empty()) copy(data.bytes.data(), tensor.data, data.bytes.size());
  }
  return tensors;
}

}  // namespace kvassay::harness
