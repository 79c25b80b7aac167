#pragma once

#include <vector>

#include "core/named_call.h"
#include "harness/memory/binding.h"

namespace kvassay::harness {

// A case's arguments by name, with its tensors at a binding's addresses. The binding's layout must
// outlive this object.
class BoundCall {
 public:
  enum class Reader : uint8_t { kReference, kKernel };  // Only a kernel sees a far lead.

  explicit BoundCall(const Binding& binding, Reader reader = Reader::kReference);

  NamedCall named() const { return {.op = op_, .arguments = arguments_, .is_from_case = true}; }

 private:
  std::string_view op_;
  std::vector<NamedArgument> arguments_;
};

// The arguments of a call whose tensors are contiguous, as views of its own values.
std::vector<NamedArgument> arguments_over_values(const Case& call);

}  // namespace kvassay::harness
