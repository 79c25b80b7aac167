// The code that the C and Python interfaces share.
#pragma once

#include <cstdint>
#include <memory>

#include "core/allocator.h"
#include "core/named_call.h"

namespace kvassay::bindings {

// Only a program that links the kernels can call these two.
void launch(const NamedCall& call, void* stream);
int64_t workspace_bytes(const NamedCall& call);

// In the C and Python interfaces the caller owns all memory, so this allocator refuses every
// request.
class NoAllocator : public Allocator {
 public:
  std::shared_ptr<void> allocate(int64_t /*bytes*/) override {
    throw WrongCall("this op only allocates: make the plan's tensors yourself");
  }
  Device device() const override { return Device::cuda(); }
};

}  // namespace kvassay::bindings
