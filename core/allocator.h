#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <string_view>

#include "core/tensor.h"

namespace kvassay {

// Where the ops that return new tensors get their memory.
class Allocator {
 public:
  virtual ~Allocator() = default;

  // Returns 256-byte-aligned memory that is freed with its last owner, or null if there is not
  // enough.
  virtual std::shared_ptr<void> allocate(int64_t bytes) = 0;
  virtual Device device() const = 0;
};

// One of the tensors that an op has allocated and returns.
struct ReturnedTensor {
  std::string_view name;
  Tensor tensor;
  bool has_values;  // False if the op leaves the tensor's values unspecified.
};

// A struct of tensor views, with the memory behind them.
template <class Views>
struct Owned : Views {
  // Points `view` at a new 1-D tensor. Returns false if there is not enough memory.
  bool allocate(Tensor Views::* view, Allocator& allocator, DType dtype, int64_t length) {
    memory.push_back(allocator.allocate(length * element_bytes(dtype)));
    this->*view = Tensor::contiguous(memory.back().get(), dtype, {length}, allocator.device());
    return memory.back() != nullptr;
  }

  std::vector<std::shared_ptr<void>> memory;
};

}  // namespace kvassay
