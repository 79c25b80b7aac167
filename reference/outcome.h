#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/canary.h"
#include "core/tensor.h"

namespace kvassay::reference {

using Violation = std::array<int64_t, kViolationFields>;

// What a call found, beyond the tensors that it wrote.
struct Outcome {
  bool bad_data = false;
  std::vector<Violation> violations = {};  // All of them, whether or not the ring had room.
  // False if the counts or offsets are bad, which leaves open which entries the call has.
  bool entries_are_known = true;
};

inline Outcome finish(Outcome outcome, const std::optional<Tensor>& status) {
  if (outcome.bad_data && status) *status->as<int32_t>() = 1;
  return outcome;
}

}  // namespace kvassay::reference
