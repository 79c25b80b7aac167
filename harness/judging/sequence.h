// A sequence is calls over shared storage: a tensor without values starts with what earlier calls
// left in its storage.
#pragma once

#include <cstddef>
#include <vector>

#include "harness/cases/case.h"
#include "harness/memory/binding.h"

namespace kvassay::harness {

class Storages {
 public:
  Case fill(Case call) const;  // Bytes that no call has held yet are zeros.
  void keep(const Binding& memory);

 private:
  ByName<std::vector<std::byte>> bytes_;
};

// Each call by itself, with the values that it would start with on the reference.
std::vector<Case> standalone_calls(const Case& sequence);

}  // namespace kvassay::harness
