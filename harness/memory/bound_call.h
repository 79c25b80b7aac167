#pragma once

#include <vector>

#include "core/named_call.h"
#include "harness/memory/binding.h"

namespace kvassay::harness {

// A case's arguments by name, with its tensors at a binding's addresses. The binding's layout must
// outlive this.
class BoundCall {
 public:
  explicit BoundCall(const Binding& binding);

  NamedCall named() const { return {.op = op_, .arguments = arguments_, .is_from_case = true}; }

 private:
  std::string_view op_;
  std::vector<NamedArgument> arguments_;
};

// The arguments of a call whose tensors are contiguous, as views of its own values.
std::vector<NamedArgument> arguments_over_values(const Case& call);

}  // namespace kvassay::harness
