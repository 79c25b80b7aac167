// A call whose op and arguments are given by name, as in a case or the C and Python interfaces.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string_view>
#include <variant>
#include <vector>

#include "core/tensor.h"

namespace kvassay {

// Any op may be given one more tensor, of this name, as its scratch memory.
inline constexpr std::string_view kWorkspace = "workspace";

struct NamedArgument {
  std::string_view name;
  std::variant<Tensor, int64_t, double, std::vector<int64_t>> value;
};

struct NamedCall {
  const NamedArgument* find(std::string_view name) const;  // Null if the call has none.

  std::string_view op;
  std::span<const NamedArgument> arguments;
  // The arguments of a test case are sorted by name, and their names have already been checked.
  bool is_from_case = false;
  // Makes host tensors claim to be on the device that the op requires. The reference needs that to
  // pass the rules.
  bool claims_gpu = false;
};

// There is no such op, or an argument is missing, unknown or of the wrong type.
class WrongCall : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

}  // namespace kvassay
