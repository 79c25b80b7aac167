// Calls an op by its name, with arguments by theirs: what the C and Python interfaces share.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string_view>
#include <variant>
#include <vector>

#include "core/tensor.h"

namespace kvassay::bindings {

struct NamedArgument {
  std::string_view name;
  std::variant<Tensor, int64_t, double, std::vector<int64_t>> value;
};

struct NamedCall {
  std::string_view op;
  std::span<const NamedArgument> arguments;
};

// There is no such op, or an argument is missing, unknown or of the wrong type.
class WrongCall : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

// These two need the kernels. A tensor called "workspace" is one more argument of any op.
void launch(const NamedCall& call, void* stream);
int64_t workspace_bytes(const NamedCall& call);

// For tensors that all lie on the host.
void run_reference(const NamedCall& call);
// Throws the Error of the first rule that the host can see is broken.
void check(const NamedCall& call);

}  // namespace kvassay::bindings
