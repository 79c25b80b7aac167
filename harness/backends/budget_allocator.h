#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "core/allocator.h"
#include "harness/cases/case.h"

namespace kvassay::harness {

// Refuses what goes past a budget, so that every backend refuses the same sizes. Keeps all that it
// hands out until it is destroyed.
class BudgetAllocator : public Allocator {
 public:
  BudgetAllocator(Allocator& source, int64_t budget) : source_(source), left_(budget) {}

  std::shared_ptr<void> allocate(int64_t bytes) override;
  Device device() const override { return source_.device(); }

  // Copies out what an op returned. Throws BackendFault unless each tensor has an allocation of its
  // own that holds it.
  using Copy = std::function<void(void* to, const void* from, size_t bytes)>;
  ByName<TensorData> collect(const std::vector<ReturnedTensor>& returned, const Copy& copy) const;

 private:
  Allocator& source_;
  int64_t left_;
  std::vector<std::pair<std::shared_ptr<void>, int64_t>> given_;
};

}  // namespace kvassay::harness
