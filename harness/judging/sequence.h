// Holds the memory that the calls of a sequence share. A tensor that states no values starts with
// the bytes that earlier calls left in its storage.
#pragma once

#include <cstddef>
#include <vector>

#include "harness/cases/case.h"
#include "harness/memory/binding.h"

namespace kvassay::harness {

class Storages {
 public:
  // Gives values to the call's tensors that have none. Bytes that no earlier call has used are
  // zeros.
  Case fill(Case call) const;
  void keep(const Binding& memory);

 private:
  ByName<std::vector<std::byte>> bytes_;
};

// Splits a sequence into independent calls. Each starts with the values that the reference would
// have left after the calls before it.
std::vector<Case> standalone_calls(const Case& sequence);

}  // namespace kvassay::harness
