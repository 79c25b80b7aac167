// The exception for work that cannot be done at all, such as for a wrong option or a missing file.
#pragma once

#include <stdexcept>

namespace kvassay::support {

// If nothing catches it, the command prints its message and exits with status 2.
class CannotRun : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kvassay::support
